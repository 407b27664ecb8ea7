"""The graph optimiser."""
