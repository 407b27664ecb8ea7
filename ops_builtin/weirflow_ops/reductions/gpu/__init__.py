"""The GPU kernels of reductions, scans, segments, sorting and searching."""
