"""The GPU back end, on CuPy. Nothing here is imported until a GPU is asked about."""
