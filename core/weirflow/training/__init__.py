"""Optimisers, learning rates and checkpoints."""
