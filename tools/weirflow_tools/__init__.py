"""The `weirflow` command, the op-package template and the benchmarks."""
