"""Compiling CUDA source with NVRTC and for the host, and launching it there."""

import ctypes
import functools
import hashlib
import importlib
import os
import re
import subprocess
import tempfile
import types
from pathlib import Path

import numpy as np

from simulated_cupy import cuda
from simulated_cupy.arrays import ndarray

__all__ = ["Function", "Module", "nvrtc"]

HERE = Path(__file__).parent
CACHE = Path(tempfile.gettempdir(), f"weirflow-simulated-gpu-{os.getuid()}")
_STRICT = "-fsanitize=alignment,signed-integer-overflow,shift,integer-divide-by-zero,bounds"
_FLAGS = f"-x c++ -std=c++17 -w -nostdinc -nostdlib -fno-exceptions -ffp-contract=off {_STRICT}"
_BOUNDS = re.compile(r"__launch_bounds__\((\d+)\)")
_EXPORTS = """
extern "C" void call_entry(void **arguments) { invoke(wf_entry, arguments); }
extern "C" void entry_sizes(long long *sizes) { sizes_of(wf_entry, sizes); }
"""

try:
    real_nvrtc = importlib.import_module("cupy.cuda").nvrtc
    real_nvrtc.getVersion()
except Exception:
    real_nvrtc = None


def _built(source, flags):
    path = CACHE / f"{hashlib.sha256((flags + source).encode()).hexdigest()}.so"
    if not path.exists():
        CACHE.mkdir(mode=0o700, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        command = ["cc", "-shared", "-fPIC", "-pipe", *flags.split(), "-", "-o", draft]
        clean = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
        done = subprocess.run(command, input=source, text=True, capture_output=True, env=clean)
        assert not done.returncode, done.stderr
        draft.replace(path)
    return path


@functools.cache
def _grid():
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(_built((HERE / "grid.c").read_text(), "-x c -O2"), ctypes.RTLD_GLOBAL)


class _Program:
    def __init__(self, src, name, headers, include_names):
        self.source, self.real = src, real_nvrtc.createProgram(src, name, headers, include_names)


def _code_of(program):
    """NVRTC has made machine code of it. What runs here is its source."""
    assert real_nvrtc.getCUBIN(program.real).startswith(b"\x7fELF")
    return program.source.encode()


nvrtc = real_nvrtc and types.SimpleNamespace(
    NVRTCError=real_nvrtc.NVRTCError,
    getVersion=real_nvrtc.getVersion,
    getSupportedArchs=real_nvrtc.getSupportedArchs,
    createProgram=_Program,
    compileProgram=lambda program, options: real_nvrtc.compileProgram(program.real, options),
    getProgramLog=lambda program: real_nvrtc.getProgramLog(program.real),
    destroyProgram=lambda program: real_nvrtc.destroyProgram(program.real),
    getCUBIN=_code_of,
)


class Module:
    def load(self, cubin):
        self._source = cubin.decode()

    def get_function(self, name):
        return Function(self, name)


def _as_bytes(value):
    if isinstance(value, ndarray):
        assert value.flags.c_contiguous, "a kernel was given an array that is not contiguous"
        assert value.data.device_id == cuda.current.devices[-1], "the array is another device's"
        return np.int64(value.data.ptr).tobytes()
    assert isinstance(value, np.generic)
    return value.tobytes()


class Function:
    def __init__(self, module, funcname):
        assert funcname == "wf_entry"
        _grid()
        bounds = _BOUNDS.search(module._source)
        self._most_threads = int(bounds[1]) if bounds else 256  # Each may need 255 registers.
        source = (HERE / "host.h").read_text() + _BOUNDS.sub("", module._source) + _EXPORTS
        library = ctypes.CDLL(_built(source, f"{_FLAGS} -fsanitize-undefined-trap-on-error"))
        library.entry_sizes(sizes := (ctypes.c_longlong * 1024)())
        self._entry, self._sizes = library.call_entry, [size for size in sizes if size]
        self._device = cuda.current.devices[-1]
        symbols = Path(library._name).read_bytes()
        self._cooperates = bool(re.search(b"block_barrier|warp_exchange", symbols))
        assert sum(self._sizes) <= 4096, "a kernel's arguments may take 4 KiB"

    def __call__(self, grid, block, args):
        assert self._device == cuda.current.devices[-1], "the kernel was loaded on another device"
        assert type(grid) is type(block) is tuple and len(block) == 1
        sizes = (*grid, 1, 1)[:3] + block
        limits = (2**31 - 1, 65535, 65535, min(self._most_threads, 1024))
        assert all(0 < size <= most for size, most in zip(sizes, limits, strict=True)), sizes
        values = [np.frombuffer(bytearray(_as_bytes(value)), np.uint8) for value in args]
        assert [value.size for value in values] == self._sizes, "the arguments do not fit"
        cuda.counts["launches"] += 1

        def work():
            pointers = (ctypes.c_void_p * len(values))(*[value.ctypes.data for value in values])
            shape = (ctypes.c_uint * 4)(*sizes)
            is_stuck = _grid().run_grid(self._entry, pointers, shape, self._cooperates)
            assert not is_stuck, "some threads wait at a barrier that others never reach"

        cuda.get_current_stream().enqueue(work)
