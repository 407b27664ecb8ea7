"""Used from Cython alone: see calls.pxd."""
