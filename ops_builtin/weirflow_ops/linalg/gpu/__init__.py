"""GPU kernels for linear algebra."""
