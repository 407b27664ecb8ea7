"""The random family on a GPU, with the CPU's numbers.

A seed is never a `host` input, so a CUDA graph reads a fresh one each time that it is replayed.
"""
