"""GPU kernels for Fourier transforms."""
