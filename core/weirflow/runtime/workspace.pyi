"""Used from Cython alone: see workspace.pxd."""
