"""Used from Cython alone: see interrupts.pxd."""
