import copy
import pickle

import numpy as np
import pytest

import weirflow as wf
from weirflow.ir import dtypes
from weirflow.runtime import allocator

Invalid = wf.errors.InvalidArgumentError


@pytest.fixture(params=["eager", "traced"])
def run(request, executor):
    return lambda function, *args: (
        wf.function(function) if request.param == "traced" else function
    )(*args)


@pytest.mark.parametrize("size", [1, 900])
def test_a_value_that_was_read_never_changes(run, size):
    start = wf.ones([size])
    state = wf.Variable(start)

    def updates():
        seen = [state.read_value()]
        for update in (state.assign_add, state.assign_add, state.assign_sub, state.assign):
            seen.append(update(start).read_value())
        return [*seen, state.scatter_nd_add([[0]], [5.0]).read_value()]

    assert [x[0] for x in run(updates)] == [1, 2, 3, 2, 1, 6]
    assert start[0] == 1


@pytest.mark.parametrize("dtype", dtypes.NUMBERS, ids=repr)
def test_every_kind_of_number_can_be_added_to(dtype):
    state = wf.Variable(wf.constant([3, 4], dtype))
    state.assign_add([2, 2]).assign_sub([1, 3]).scatter_nd_add([[0], [0]], [1, 1])
    assert state.numpy().tolist() == [6, 3]


def test_arguments_may_be_one_variable(executor):
    @wf.function
    def interleave(a, b):
        a.assign(1)
        b.assign_add(10)
        return a * 1

    a, b = wf.Variable(0), wf.Variable(0)
    assert (interleave(a, b), interleave(a, a), interleave(b, a)) == (1, 11, 1)


@pytest.mark.parametrize(
    ("how", "wanted"),
    [
        ("add", [14, 6]),
        ("sub", [2, 6]),
        ("mul", [64, 6]),
        ("div", [1, 6]),
        ("min", [2, 6]),
        ("max", [8, 6]),
        ("update", [4, 6]),
    ],
)
def test_scatters_combine_repeated_rows(run, how, wanted):
    state = wf.Variable([8.0, 6.0])
    run(
        lambda: getattr(state, f"scatter_{how}")(
            wf.IndexedSlices(wf.constant([2.0, 4.0]), wf.constant([0, 0]))
        )
    )
    assert state.numpy().tolist() == wanted


@pytest.mark.parametrize("shape", [[3, 4], [None, None], wf.TensorShape(None)], ids=str)
@pytest.mark.parametrize(
    "key", [1, -1, (2, -3), np.s_[1:], np.s_[:, 0], np.s_[..., ::-2], ()], ids=str
)
def test_a_slice_can_be_assigned(run, shape, key):
    wanted = np.zeros((3, 4))
    state = wf.Variable(wanted, shape=shape)
    wanted[key] = value = np.arange(wanted[key].size).reshape(wanted[key].shape) + 1.0
    run(lambda: state[key].assign(value))
    np.testing.assert_array_equal(state, wanted)


def test_assigning_one_element_does_not_copy_the_rest(executor):
    table = wf.Variable(wf.ones([1000, 1000]))

    @wf.function
    def fill(n):
        for i in wf.range(1, n):
            table[i, -i].assign(table[i - 1, 1 - i] * 2.0)

    fill(wf.constant(2))
    allocator.reset_peak()
    fill(wf.constant(5))
    assert allocator.peak_bytes() - allocator.live_bytes() < 1_000_000
    assert table[4, -4] == 16


@pytest.mark.parametrize(
    "update",
    [
        lambda state, x: state.assign(x),
        lambda state, x: state.assign_add(x),
        lambda state, x: state.scatter_nd_add([[0], [1], [2]], x),
        lambda state, x: state.scatter_nd_update([[0], [1], [-1]], x),
        lambda state, x: state.scatter_nd_update([[0]], x),
        lambda state, x: state[0].assign(x),
        lambda state, x: state[-x[0] - 2].assign(0),
        lambda state, x: state[x[0] + 1].assign(0),
    ],
)
def test_a_refused_update_changes_nothing(executor, update):
    state = wf.Variable([5, 6])
    traced = wf.function(
        lambda x: update(state, x), input_signature=[wf.TensorSpec(None, wf.int32)]
    )
    for call in (lambda x: update(state, x), traced):
        with pytest.raises(Invalid):
            call(wf.ones([3], wf.int32))
    assert state.numpy().tolist() == [5, 6]


def test_a_dtype_is_fixed_and_a_shape_may_be_left_open(run):
    state = wf.Variable([1], shape=[None])
    run(lambda: state.assign(wf.concat([state, state], 0)))
    assert state.numpy().tolist() == [1, 1]
    with pytest.raises(TypeError, match="int32"):
        state.assign([1.5])


def test_copies_have_their_own_state():
    state = wf.Variable([1.0], trainable=False, name="state")
    for twin in (copy.deepcopy(state), pickle.loads(pickle.dumps(state)), wf.Variable(state)):
        twin.assign([2.0])
        assert not twin.trainable and state[0] == 1
