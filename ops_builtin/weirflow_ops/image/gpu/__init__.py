"""The image family on a GPU."""
