"""CUDA source to a loaded kernel, by NVRTC and a cache on disk.

CuPy's own `RawKernel` flushes subnormal numbers to zero, whatever options it is given. With ours,
arithmetic rounds as on the CPU.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any

from weirflow.ir.errors import InternalError, UnavailableError

ENTRY = "wf_entry"
_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


def compile_source(nvrtc: Any, source: str, capability: int) -> bytes:
    """Machine code for a GPU of this compute capability; PTX if NVRTC does not know it."""
    known = [each for each in nvrtc.getSupportedArchs() if each <= capability]
    if not known:
        raise UnavailableError(
            f"This NVRTC no longer compiles for compute capability {capability / 10}. Install the "
            "`cuda12` extra in place of `cuda`."
        )
    is_exact = capability in known
    target = f"--gpu-architecture={'sm' if is_exact else 'compute'}_{max(known)}"
    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*_OPTIONS, target))
        return nvrtc.getCUBIN(program) if is_exact else nvrtc.getPTX(program)
    except nvrtc.NVRTCError:
        log = nvrtc.getProgramLog(program)
        raise InternalError(f"A CUDA kernel does not compile:\n{log}") from None
    finally:
        nvrtc.destroyProgram(program)


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "weirflow")


def _read(path: Path) -> bytes | None:
    """A file is the code's SHA-256 and then the code. Any other is as good as none."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    return content[32:] if hashlib.sha256(content[32:]).digest() == content[:32] else None


def _write(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):  # Then it is compiled again next time.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(code).digest() + code)
        os.replace(file.name, path)


def load(cupy: Any, source: str) -> Any:
    """The source's `ENTRY` as a `cupy.cuda.Function` of the current device."""
    nvrtc, capability = cupy.cuda.nvrtc, int(cupy.cuda.Device().compute_capability)
    try:
        version = nvrtc.getVersion()
    except Exception as error:
        raise UnavailableError(
            f"CuPy cannot load NVRTC, which compiles the GPU's kernels ({error}). The `cuda` "
            "extra installs it."
        ) from None
    key = hashlib.sha256(repr((version, capability, _OPTIONS, source)).encode()).hexdigest()
    path = _cache_folder() / "cuda-1" / key
    if (code := _read(path)) is None:
        _write(path, code := compile_source(nvrtc, source, capability))
    module = cupy.cuda.Module()
    module.load(code)
    return module.get_function(ENTRY)
