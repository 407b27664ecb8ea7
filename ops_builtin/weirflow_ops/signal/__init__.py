"""The signal family: Fourier and cosine transforms, windows, frames and spectrograms."""

OPS: dict[str, str] = {
    "fourier": """FFT FFT2D FFT3D IFFT IFFT2D IFFT3D RFFT RFFT2D RFFT3D IRFFT IRFFT2D IRFFT3D""",
}

GPU_KERNELS = ["gpu.fourier"]
