"""What CUDA and CuPy do only on a real machine: threads that race, and memory that others hold."""

import ctypes
import importlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import weirflow as wf
from weirflow.devices.cuda import compiler, gpu, launching
from weirflow.extend import cuda
from weirflow_ops.array.gpu import words

VALUES = np.linspace(-2, 2, 2000, dtype=np.float32)
COUNTING = "WF_DEVICE void count(int64_t *y, int64_t size) { WF_EACH(i, size) y[i] = i; }"


def counted(module, size, **options):
    with gpu.gpu_at(0) as device:
        y = cuda.empty((size,), "int64")
        module.launch("count", size, y, int(size), **options)
        return device.download(y).tolist()


def test_cupy_passes_on_the_bytes_of_each_kind_of_argument():
    passed = pytest.importorskip("cupy._core._scalar").CScalar
    structs = [launching.as_struct(tuple(range(-2, length - 2))) for length in (0, 1, 3, 4, 480)]
    kinds = np.bool_, np.int8, np.uint64, np.float16, ml_dtypes.bfloat16, np.float64, np.complex128
    for value in [*structs, *[kind(3) for kind in kinds]]:
        argument = passed(value)
        assert ctypes.string_at(argument.ptr, value.nbytes) == value.tobytes()
    assert [x.nbytes for x in structs] == [8, 8, 24, 32, 3840]


@pytest.mark.usefixtures("cupy")
def test_a_kernel_is_given_few_enough_registers_for_a_large_block():
    for block in (256, 1024):
        assert counted(cuda.Module(COUNTING), np.int64(1500), block=block) == [*range(1500)]


@pytest.mark.usefixtures("cupy")
def test_a_kernel_that_two_threads_load_at_once_stays_loaded(monkeypatch):
    module, load, loaded = cuda.Module(f"{COUNTING} // Loaded twice."), compiler.load, []

    def overtaken(cupy, source):
        monkeypatch.setattr(compiler, "load", lambda *args: loaded.append(load(*args)) or loaded[0])
        counted(module, 3)
        return load(cupy, source)

    monkeypatch.setattr(compiler, "load", overtaken)
    assert counted(module, 3) == [0, 1, 2]
    assert loaded[0] in gpu.gpu_at(0).functions.values()


@pytest.mark.parametrize("status", ["CUDA_ERROR_OUT_OF_MEMORY: out of", "CUFFT_ALLOC_FAILED"])
def test_a_library_that_finds_no_memory_gets_what_the_pool_has_spare(counts, status):
    def fail(x):
        raise RuntimeError(status)

    op = wf.extend.op(f"Needs{status[:5]}(x: T) -> y: T")(lambda node: node.inputs[0].dims)
    op.kernel(device="GPU")(fail)
    for call in (op, wf.function(lambda x: op(x + 1))):
        pattern = rf"Needs.*test_driver.py.*{status}"
        with wf.device("/gpu:0"), pytest.raises(wf.errors.ResourceExhaustedError, match=pattern):
            call(wf.constant(VALUES))
    assert counts["purges"] == 2


@pytest.mark.usefixtures("counts")
@pytest.mark.parametrize(
    ("status", "kind"),
    [
        ("cudaErrorMemoryAllocation", wf.errors.ResourceExhaustedError),
        ("cudaErrorDevicesUnavailable", wf.errors.UnavailableError),
    ],
)
def test_a_gpu_that_another_process_has_taken_is_a_clear_error(monkeypatch, status, kind):
    def refuse(*args):
        raise RuntimeError(status)

    with wf.device("/gpu:0"):
        x = wf.constant(VALUES)
        with monkeypatch.context() as patch, pytest.raises(kind, match=f"GPU:0 cannot.*{status}"):
            patch.setattr(gpu, "_opened", refuse)
            x + 1
        np.testing.assert_array_equal(x + 1, VALUES + 1)


@pytest.mark.parametrize("is_large", [True, False])
def test_copies_do_without_pinned_memory_if_they_are_large_or_there_is_none(
    cupy, monkeypatch, is_large
):
    simulated = importlib.import_module("simulated_cupy.cuda")

    def refuse(size):
        assert not is_large
        raise simulated.CUDARuntimeError("cudaErrorMemoryAllocation: out of memory")

    monkeypatch.setattr(cupy.cuda, "alloc_pinned_memory", refuse)
    monkeypatch.setattr(cupy.cuda.runtime, "CUDARuntimeError", simulated.CUDARuntimeError)
    monkeypatch.setattr(gpu, "_MOST_KEPT", 0 if is_large else gpu._MOST_KEPT)
    with wf.device("/gpu:0"):
        found = [wf.constant(VALUES + number) * 2 for number in range(3)]
    np.testing.assert_array_equal(found, [(VALUES + number) * 2 for number in range(3)])


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("bits", [32, 64])
def test_a_divisor_is_exact_up_to_the_largest_index(bits):
    divisors = launching._text_of(Path(words.__file__).with_name("divisors.cuh"))
    module = cuda.Module(f"""{divisors}
        template <typename I> WF_DEVICE void divide(I *y, const I *x, int64_t size, Divisor by) {{
            WF_EACH(i, size) y[i] = by.quotient(x[i]);
        }}""")
    most, random = 2 ** (bits - 1) - 1, np.random.default_rng(0)
    for value in [1, 2, 3, 7, 641, 2**16, 2**30 + 1, most - 1, most, *random.integers(1, most, 9)]:
        last = most // value * value
        x = np.array([0, value - 1, value, last - 1, last, most], f"int{bits}")
        with gpu.gpu_at(0) as device:
            y = cuda.empty(x.shape, x.dtype)
            module.launch("divide", x.size, y, device.upload(x), x.size, words.divisor(int(value)))
            np.testing.assert_array_equal(device.download(y), x // value)
