"""Sharing a GPU's memory with CuPy, as with any library."""

import numpy as np
import pytest

import weirflow as wf

VALUES = np.arange(200, dtype=np.float32).reshape(10, 20)
from_dlpack = wf.experimental.dlpack.from_dlpack


class Wrapped:
    """Another library's array, with one of the two protocols."""

    def __init__(self, array, *names):
        self._array, self._names = array, names

    def __getattr__(self, name):
        if name in self._names:
            return getattr(self._array, name)
        raise AttributeError(name)


PROTOCOLS = [("__dlpack__", "__dlpack_device__"), ("__cuda_array_interface__",)]


@pytest.mark.parametrize("names", PROTOCOLS)
def test_a_result_is_exported_without_a_copy_once_it_is_ready(cupy, names):
    with wf.device("/gpu:0"):
        y = wf.constant(VALUES) * 2
    take = cupy.from_dlpack if len(names) == 2 else cupy.asarray
    with cupy.cuda.Stream(non_blocking=True):
        array = take(Wrapped(y, *names))
        assert array.data.ptr == y._remote.data.ptr
        doubled = array * 2
        del y, array
        overwriting = [
            wf.identity(wf.experimental.dlpack.from_dlpack(doubled)) + 1 for _ in range(2)
        ]
        np.testing.assert_array_equal(overwriting[1], 4 * VALUES + 1)


def test_exported_memory_is_not_reused_while_another_stream_reads_it(cupy):
    with wf.device("/gpu:0"):
        y = wf.constant(VALUES) * 2
        with cupy.cuda.Stream(non_blocking=True) as theirs:
            doubled = cupy.from_dlpack(y) * 2
        del y
        assert all((wf.constant(VALUES) * 0).numpy().max() == 0 for _ in range(3))
    with theirs:
        np.testing.assert_array_equal(doubled.get(), 4 * VALUES)


@pytest.mark.parametrize("names", [*PROTOCOLS, None])
def test_an_array_is_imported_without_a_copy_and_outlives_our_use_of_it(cupy, names):
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.asarray(VALUES) * 3
        x = from_dlpack(Wrapped(array, *names) if names else array)
        assert "GPU" in x.device and x._remote.data.ptr == array.data.ptr
        y = x + 1
        del x, array
        assert all((cupy.asarray(VALUES) * 0).get().max() == 0 for _ in range(3))
    np.testing.assert_array_equal(y, 3 * VALUES + 1)


def test_constant_copies_an_array_of_any_strides(cupy):
    array = cupy.asarray(VALUES)
    tensors = wf.constant(array), wf.convert_to_tensor(array.T), wf.constant(array, wf.float64)
    array[...] = 0
    for tensor, wanted in zip(tensors, (VALUES, VALUES.T, VALUES), strict=True):
        np.testing.assert_array_equal(tensor, wanted)


def test_a_function_takes_an_array_as_a_tensor(cupy):
    array, double = cupy.asarray(VALUES), wf.function(lambda x: wf.multiply(x, 2.0))
    np.testing.assert_array_equal(double(array), 2 * VALUES)
    array[...] = 1
    np.testing.assert_array_equal(double(array), np.full_like(VALUES, 2))


@pytest.mark.usefixtures("cupy")
def test_bfloat16_is_not_offered_as_bytes_of_no_type():
    with wf.device("/gpu:0"):
        assert not hasattr(wf.cast(VALUES, wf.bfloat16), "__cuda_array_interface__")


def test_a_capsule_holds_a_copy_and_the_host_may_ask_for_one(cupy):
    with wf.device("/gpu:0"):
        y = wf.constant(VALUES) + 1
    cupy.from_dlpack(wf.experimental.dlpack.to_dlpack(y))[...] = 0
    np.testing.assert_array_equal(np.from_dlpack(y, device="cpu"), VALUES + 1)


@pytest.mark.parametrize("names", [*PROTOCOLS, None])
def test_an_import_waits_for_the_stream_that_fills_the_array(cupy, names):
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.asarray(VALUES) * 3
        x = from_dlpack(Wrapped(array, *names) if names else array)
    np.testing.assert_array_equal(x, 3 * VALUES)


def test_the_stream_that_the_user_chose_stays_cupys_current_one(cupy):
    before = cupy.cuda.get_current_stream()
    theirs = cupy.cuda.Stream(non_blocking=True).use()
    try:
        with wf.device("/gpu:0"):
            wf.constant(VALUES) + 1
        assert cupy.cuda.get_current_stream() is theirs
    finally:
        before.use()


def test_an_array_of_another_gpu_than_cupys_current_one_stays_there(cupy):
    last = len(wf.config.list_physical_devices("GPU")) - 1
    with cupy.cuda.Device(last):
        array = cupy.asarray(VALUES)
    x = from_dlpack(array)
    assert x.device.endswith(f"GPU:{last}") and x._remote.data.ptr == array.data.ptr
    np.testing.assert_array_equal(x, VALUES)
