"""Used from Cython alone: see lists.pxd."""
