"""Ops that are run for their effect: assertions, printing and calls into NumPy code."""

OPS = {
    "assertions": "Assert CheckNumerics",
    "callbacks": "PyFunc PyFuncStateless PyEffect",
    "printing": "PrintV2 Print",
}

GPU_KERNELS = ["gpu.numerics"]
