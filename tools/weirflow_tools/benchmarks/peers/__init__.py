"""weirflow beside TensorFlow, XLA, JAX and PyTorch, on the same work."""
