"""A stand-in for CuPy with two GPUs, for machines that have none.

It is as strict as a GPU may be. Its memory is its own, and poisoned when it is handed out. A
stream runs nothing until something waits for it, while freed blocks are reused at once. So a copy
or a wait that is missing gives a wrong result. CUDA source is compiled by the real NVRTC, and then
by the host's compiler, and runs on the host. test_names.py holds its names to the real CuPy's.
"""

import contextlib
import sys
import types

from simulated_cupy import arrays, cuda, kernels, library


def _module(name, **members):
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


def _public(source):
    return {name: getattr(source, name) for name in source.__all__}


_runtime = _module(
    "cupy.cuda.runtime", getDeviceCount=lambda: cuda.GPUS, CUDARuntimeError=cuda.CUDARuntimeError
)
_cuda = _module("cupy.cuda", runtime=_runtime, **_public(cuda), **_public(kernels))
MODULES = {
    module.__name__: module
    for module in [
        _runtime,
        _cuda,
        _module("cupy", cuda=_cuda, get_default_memory_pool=lambda: cuda.pool, **_public(arrays)),
    ]
}
library.add_to(MODULES)


@contextlib.contextmanager
def installed():
    """Inside, `import cupy` gives this."""
    hidden = {name: sys.modules.pop(name, None) for name in MODULES}
    sys.modules.update(MODULES)
    try:
        yield MODULES["cupy"]
    finally:
        cuda.drain_all()
        for name, module in hidden.items():
            sys.modules.pop(name, None)
            if module is not None:
                sys.modules[name] = module
