"""The GPU kernels that an op package can bring."""

import ctypes
import importlib
from pathlib import Path

import numpy as np
import pytest

import weirflow as wf
from op_packages import compile_module
from weirflow import extend
from weirflow.devices.cuda import copies

VALUES = np.linspace(-2, 2, 100, dtype=np.float32)
pytestmark = pytest.mark.usefixtures("cupy")


def unary(name, kernel, **options):
    op = extend.op(f"{name}(x: T) -> y: T")(lambda node: node.inputs[0].dims)
    op.kernel(lambda x: np.exp(x))
    op.kernel(device="GPU", **options)(kernel)
    op.samples(lambda draw: [extend.Sample(draw(3, 3))])
    return op


def twice(x):
    return x + x


def exp_by_cupy(x):
    import cupy

    return cupy.exp(x.T).T


def test_a_cupy_kernel_runs_in_a_loop_and_passes_its_check():
    exp = unary("ExpByCupy", exp_by_cupy)
    settle = wf.function(lambda x: wf.foldl(lambda x, _: exp(-x), wf.range(5), x))
    with wf.device("/gpu:0"):
        found = settle(wf.constant(VALUES))
    assert "GPU" in found.device
    np.testing.assert_allclose(found, settle(VALUES), rtol=1e-5)
    assert "gpu" in wf.testing.check_op(exp, checks=["gpu"], dtypes=[wf.float32]).passed


@pytest.mark.parametrize(
    ("kernel", "complaint"),
    [
        (lambda x: x * 2, "the GPU against the CPU"),
        (lambda x: np.zeros(x.shape, x.dtype), "returned ndarray as output 0, not a CuPy array"),
        (lambda x: x[:1], r"returned shape \[1, 3\] as output 0"),
        (lambda x: extend.cuda.Module("oops").launch("oops", 1), "does not compile"),
    ],
)
def test_the_check_finds_a_faulty_kernel(kernel, complaint):
    with pytest.raises(AssertionError, match=complaint):
        wf.testing.check_op(unary("Faulty", kernel), checks=["gpu"], dtypes=[wf.float32])


def test_a_function_prefers_a_gpu_kernel_to_the_composite():
    double = extend.op("DoubleByEither(x: T) -> y: T")(lambda node: node.inputs[0].dims)
    double.composite(lambda node: twice(node.inputs[0]))
    calls = []
    double.kernel(device="GPU")(lambda x: calls.append(x) or extend.cuda.elementwise(twice, x))
    for device, count in ("/cpu:0", 0), ("/gpu:0", 1):
        with wf.device(device):
            np.testing.assert_array_equal(wf.function(lambda x: double(x))(VALUES), 2 * VALUES)
        assert len(calls) == count


def test_an_op_with_only_a_gpu_kernel_follows_a_functions_argument():
    double = extend.op("DoubleOnAGpu(x: T) -> y: T")(lambda node: node.inputs[0].dims)
    double.kernel(device="GPU")(lambda x: extend.cuda.elementwise(twice, x))
    function = wf.function(lambda x: double(x))
    with wf.device("/gpu:0"):
        x = wf.constant(VALUES)
    np.testing.assert_array_equal(function(x), 2 * VALUES)
    with pytest.raises(wf.errors.UnimplementedError, match=r"only a GPU kernel.*wf\.device"):
        function(VALUES)


def test_the_launching_functions_work_only_in_a_kernel():
    with pytest.raises(wf.errors.FailedPreconditionError, match="only inside a GPU kernel"):
        extend.cuda.output()


def test_a_native_kernel_gets_device_memory_and_the_stream(cupy, tmp_path, monkeypatch):
    source = Path(__file__).with_name("native_kernel.c")
    compile_module(source, tmp_path / "native_kernel", wf.get_include())
    monkeypatch.syspath_prepend(tmp_path)
    streams = set()

    @ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)
    def copy(stream, target, source, size):
        streams.add(stream == cupy.cuda.get_current_stream().ptr != 0)
        copies.copy_all([target, source, size])

    @extend.op("RepeatOnAGpu(x: T, times: int32, *, copy: int) -> rows: T, same: T")
    def repeat(node):
        return None, node.inputs[0].dims

    repeat.native(importlib.import_module("native_kernel").repeat, device="GPU")
    address = ctypes.cast(copy, ctypes.c_void_p).value
    eager = lambda x, times: repeat(x + 1, times, copy=address)  # noqa: E731
    with wf.device("/gpu:0"):
        for call in (eager, wf.function(eager)):
            rows, same = call(wf.constant(VALUES), wf.constant(3))
            np.testing.assert_array_equal(rows, [VALUES + 1] * 3)
            np.testing.assert_array_equal(same, VALUES + 1)
            with pytest.raises(wf.errors.InvalidArgumentError, match=r"py:\d+: x must be a vector"):
                call(wf.constant([VALUES]), wf.constant(3))
    assert streams == {True}
