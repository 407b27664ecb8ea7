"""The math family on a GPU: what element-wise expressions do not cover."""
