"""Used from Cython alone: see packs.pxd."""
