"""GPU kernels for matrix products and convolutions."""
