"""Eager tensors: who owns their memory, and their exchange with NumPy and DLPack."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import weirflow as wf
from weirflow.ir import dtypes
from weirflow.runtime import allocator

v1 = wf.compat.v1
dlpack = wf.experimental.dlpack
# In the tensor itself, in a plan's arena, and in a buffer that can be shared.
SIZES = pytest.mark.parametrize("size", [2, 100, 5000])


def address(tensor):
    return np.asarray(tensor).ctypes.data


@pytest.mark.parametrize("dtype", dtypes.PLAIN, ids=repr)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (1,) * 7 + (2,), (700,)], ids=str)
def test_arrays_come_back_as_they_went_in(dtype, shape):
    array = np.random.default_rng(0).integers(0, 3, shape).astype(dtype.as_numpy_dtype)
    tensor = wf.constant(array)
    assert (tensor.dtype, tensor.shape) == (dtype, shape)
    for twin in (tensor, copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor))):
        np.testing.assert_array_equal(twin.numpy(), array, strict=True)


def test_any_layout_of_an_array_is_read():
    plain = np.arange(24.0).reshape(4, 6)
    unaligned = np.frombuffer(b"\0" + plain.tobytes(), offset=1).reshape(4, 6)
    layouts = [
        plain.T,
        plain[::-1, ::2],
        plain.astype(">f8"),
        np.broadcast_to(1.5, (3, 3)),
        unaligned,
    ]
    for array in layouts * 2:  # The second time, the dtype is remembered.
        np.testing.assert_array_equal(wf.constant(array) + 0.0, array)


def test_strings_keep_every_byte():
    tensor = wf.constant([[b"a\0", "é"], [b"", b"\xff"]])
    assert tensor.numpy().tolist() == [[b"a\0", "é".encode()], [b"", b"\xff"]]
    assert pickle.loads(pickle.dumps(tensor))[0, 0].numpy() == b"a\0"


@SIZES
def test_a_tensor_never_changes(size):
    source = np.zeros(size)
    tensor = wf.constant(source)
    source += 1
    tensor.numpy()[:] = 2
    np.array(tensor)[:] = 3
    view = np.asarray(tensor)
    with pytest.raises(ValueError, match="read-only"):
        view[:] = 4
    with pytest.raises(ValueError, match="WRITEABLE"):
        view.flags.writeable = True
    assert not tensor.numpy().any()


def test_reshapes_and_leading_slices_share_memory():
    x = wf.constant(np.arange(40000.0).reshape(40, 1000))
    assert address(wf.reshape(x, [-1])) == address(x[None]) == address(x)
    assert address(x[10:30]) == address(x) + 10 * 1000 * 8


def test_a_view_keeps_its_memory():
    view = np.asarray(wf.range(5000)[1000:])
    wf.zeros([5000], wf.int32)  # It would take the same block.
    np.testing.assert_array_equal(view, np.arange(1000, 5000))


def test_memory_is_counted_freed_and_used_again():
    wf.ones([300, 1000])
    gc.collect()
    before = allocator.live_bytes()
    allocator.reset_peak()
    first = address(wf.ones([300, 1000]))
    assert allocator.live_bytes() == before
    assert 1_200_000 <= allocator.peak_bytes() - before < 1_600_000
    assert first % 64 == 0


@SIZES
def test_fetches_are_the_callers_own(executor, size):
    with v1.Session(graph=wf.Graph()) as session:
        x, state = v1.placeholder(wf.float64), wf.Variable(np.zeros(size))
        doubled = x * 2.0
        fetches = [x, wf.reshape(x, [-1]), wf.constant(np.zeros(size)), state, doubled, doubled]
        session.run(state.initializer)
        feed, earlier = np.zeros(size), []
        for _ in range(5):
            for result in session.run(fetches, {x: feed}):
                assert not result.any()
                result += 1
                earlier.append(result)
    assert not feed.any()
    assert all((result == 1).all() for result in earlier)


@SIZES
def test_a_feed_is_only_borrowed_for_the_run(executor, size):
    seen = []
    with v1.Session(graph=wf.Graph()) as session:
        x, state = v1.placeholder(wf.float64, [size]), wf.Variable(np.zeros(size))
        fetches = [state.assign(x).op, wf.py_function(seen.append, [x], []), -x + 1.0]
        session.run(fetches, {x: (feed := np.ones(size))})
        assert (feed == 1).all()
        feed[:] = 5
        assert (session.run(state) == 1).all() and (seen[0].numpy() == 1).all()
        watched = weakref.ref(feed)
        del feed
        assert watched() is None


@SIZES
def test_dlpack_gives_a_read_only_view(size):
    tensor = wf.range(size)
    array = np.from_dlpack(tensor)
    assert array.ctypes.data == address(tensor) and not array.flags.writeable
    del tensor
    np.testing.assert_array_equal(array, np.arange(size))


def test_dlpack_takes_an_array_without_copying_and_never_writes_to_it(executor):
    source = np.ones(5000)
    tensor = dlpack.from_dlpack(source)
    assert address(tensor) == source.ctypes.data
    state = wf.Variable(tensor)
    state.assign_add(tensor)
    assert wf.function(lambda x: x + 1.0)(tensor)[0] == state[0] == 2
    assert (source == 1).all()


@SIZES
def test_capsules_go_both_ways_and_are_used_once(size):
    capsule = dlpack.to_dlpack(wf.range(size))
    assert type(capsule).__name__ == "PyCapsule"
    np.testing.assert_array_equal(dlpack.from_dlpack(capsule), np.arange(size))
    with pytest.raises(wf.errors.InvalidArgumentError, match="only once"):
        dlpack.from_dlpack(capsule)
    strided = np.arange(2.0 * size)[::2]
    np.testing.assert_array_equal(dlpack.from_dlpack(strided.__dlpack__()), strided)


def test_dlpack_refuses_what_it_cannot_hold():
    with pytest.raises(wf.errors.InvalidArgumentError, match="string"):
        dlpack.to_dlpack(wf.constant("text"))
    with pytest.raises(wf.errors.InvalidArgumentError, match="capsule"):
        dlpack.from_dlpack([1, 2])
    with pytest.raises(TypeError, match="graph tensor"):
        wf.function(dlpack.to_dlpack)(wf.ones([2]))


def test_conversion_to_python():
    assert (int(wf.constant(2.5)), float(wf.constant([2])), bool(wf.constant(0))) == (2, 2.0, False)
    assert "abc"[wf.constant(1)] == "b"
    assert f"{wf.constant(0.5):.2f} {wf.constant(3)}" == "0.50 3"
    assert str(wf.constant([1, 2])) == "wf.Tensor([1 2], shape=(2,), dtype=int32)"
    with pytest.raises(ValueError, match="reduce_all"):
        bool(wf.constant([True, True]))
    with pytest.raises(TypeError, match="scalar integer"):
        range(wf.constant(1.0))
    with pytest.raises(TypeError, match=r"ref\(\)"):
        hash(wf.constant(1))
