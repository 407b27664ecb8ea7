"""MatMul as a share of the processor's peak, and beside NumPy.

    python -m weirflow_tools.benchmarks.matmul 1024 128x384x1536 --threads 1

The peak is measured, on as many threads, by a loop of nothing but fused multiply-adds, which
needs the `jit` extra. NumPy's threads are its BLAS's own (OPENBLAS_NUM_THREADS). It is timed
last, since they go on spinning after its work.
"""

from __future__ import annotations

import argparse
import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np

import weirflow as wf
from weirflow_tools.benchmarks.timing import fastest

_SIZES = ("64", "256", "1024", "1x1024x1024", "32x192x512", "128x384x1536")
_CHAINS, _ROUNDS = 12, 1_000_000  # Enough independent sums to hide an FMA's latency.


def _peak_source(lanes: int, bits: int) -> str:
    vector = f"<{lanes} x {'float' if bits == 32 else 'double'}>"
    fma, chains = f"@llvm.fma.v{lanes}f{bits}", range(_CHAINS)
    return "\n".join([
        f"declare {vector} {fma}({vector}, {vector}, {vector})",
        "define void @peak(ptr %data) {\nentry:",
        *[f"%{x} = load volatile {vector}, ptr %data, align 1" for x in "ab"],
        *[f"%first{k} = load volatile {vector}, ptr %data, align 1" for k in chains],
        "br label %loop\nloop:\n%i = phi i64 [0, %entry], [%j, %loop]",
        *[f"%old{k} = phi {vector} [%first{k}, %entry], [%new{k}, %loop]" for k in chains],
        *[f"%new{k} = call {vector} {fma}({vector} %a, {vector} %b, {vector} %old{k})"
          for k in chains],
        f"%j = add i64 %i, 1\n%more = icmp slt i64 %j, {_ROUNDS}",
        "br i1 %more, label %loop, label %done\ndone:",
        *[f"store volatile {vector} %new{k}, ptr %data, align 1" for k in chains],
        "ret void\n}",
    ])  # fmt: skip


class Peak:
    """Calling it does `operations` floating-point operations, as fast as the processor can."""

    def __init__(self, dtype: np.dtype, threads: int) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features()
        width = 64 if features.get("avx512f") else 32 if features.get("avx2") else 16
        lanes = width // dtype.itemsize
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=features.flatten(), jit=True
        )
        module = llvm.parse_assembly(_peak_source(lanes, 8 * dtype.itemsize))
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        address = self._engine.get_function_address("peak")
        self._loop = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
        self._zeros = [ctypes.create_string_buffer(width) for _ in range(threads)]
        self._pool = ThreadPoolExecutor(threads)
        self.operations = 2 * lanes * _CHAINS * _ROUNDS * threads

    def __call__(self) -> None:
        list(self._pool.map(self._loop, self._zeros))


def _sizes(text: str) -> tuple[int, ...]:
    sizes = tuple(map(int, text.split("x")))
    if len(sizes) not in (1, 3) or min(sizes) < 1:
        raise argparse.ArgumentTypeError(f"{text} is neither N nor ROWSxDEPTHxCOLUMNS.")
    return sizes * (3 // len(sizes))


def _contenders(sizes: tuple[int, ...], dtype: np.dtype) -> list[Callable[[], object]]:
    """With both factors as arguments, with constant weights, and in NumPy."""
    random = np.random.default_rng(0)
    a, b = (random.normal(size=dims).astype(dtype) for dims in (sizes[:2], sizes[1:]))
    x, y = wf.constant(a), wf.constant(b)
    plain, packed = wf.function(lambda x, y: x @ y), wf.function(lambda x: x @ y)
    for result in (plain(x, y), packed(x)):
        np.testing.assert_allclose(result, np.einsum("ik,kj", a, b), atol=1e-5 * sizes[1])
    return [lambda: plain(x, y), lambda: packed(x), lambda: a @ b]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sizes", nargs="*", type=_sizes, default=list(map(_sizes, _SIZES)))
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--threads", type=int, default=os.cpu_count() or 1)
    arguments = parser.parse_args()
    wf.config.threading.set_intra_op_parallelism_threads(arguments.threads)
    dtype = np.dtype(arguments.dtype)
    peak = Peak(dtype, arguments.threads)
    contenders = [_contenders(sizes, dtype) for sizes in arguments.sizes]
    ours = [[*fastest(peak), *fastest(plain), *fastest(packed)] for plain, packed, _ in contenders]
    ceiling = peak.operations / min(times[0] for times in ours)
    print(f"Peak: {ceiling / 1e9:.0f} GFLOP/s in {dtype} on {arguments.threads} thread(s)")
    print(f"{'':16} {'GFLOP/s':>8} {'of peak':>8} {'x NumPy':>8} {'of peak, constant weights':>26}")
    for sizes, (_, plain, packed), calls in zip(arguments.sizes, ours, contenders, strict=True):
        operations, (theirs,) = 2 * np.prod(sizes), fastest(calls[-1])
        print(
            f"{'x'.join(map(str, sizes)):16} {operations / plain / 1e9:8.1f}",
            f"{operations / plain / ceiling:8.0%} {theirs / plain:8.2f}",
            f"{operations / packed / ceiling:26.0%}",
        )


if __name__ == "__main__":
    main()
