"""The built-in rewrites. They are written as an op package's would be."""
