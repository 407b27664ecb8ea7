"""Up to the limits that docs/limits.md states everything works, and past them it is refused."""

import sys

import numpy as np
import pytest

import weirflow as wf
from weirflow.formats.tensor_protos import TensorProto, write_array
from weirflow.lowering import tiers
from weirflow.lowering.settings import override
from weirflow.registry.catalog import ops

X = wf.constant([0.5])


@pytest.fixture(autouse=True)
def default_recursion_limit():
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    yield
    sys.setrecursionlimit(before)


def branches(depth, x):
    return wf.cond(x[0] > 0.0, lambda: branches(depth - 1, x), lambda: x) if depth else wf.sin(x)


def loops(depth, x):
    if not depth:
        return wf.sin(x)
    return wf.while_loop(lambda y: y[0] > 0.49, lambda y: loops(depth - 1, y), x)


def statements(depth, x):
    if not depth:
        return wf.sin(x)
    if x[0] > 0.0:
        x = statements(depth - 1, x)
    return x


def functions(depth, x):
    return wf.function(lambda y: functions(depth - 1, y))(x) if depth else wf.sin(x)


def nested(kind, depth):
    return wf.function(lambda x: kind(depth, x), [wf.TensorSpec([1])], autograph=kind is statements)


@pytest.mark.parametrize(
    ("kind", "depth", "executor"),
    [(branches, 500, "plan"), (loops, 150, "frames"), (statements, 150, "plan")],
)
def test_deep_nesting_needs_no_setting(kind, depth, executor):
    with override(executor=executor):
        np.testing.assert_allclose(nested(kind, depth)(X), np.sin([0.5]), 1e-6)


@pytest.mark.parametrize("kind", [branches, loops, statements, functions])
def test_endless_nesting_is_refused(kind):
    with pytest.raises(RecursionError, match=r"more than 500 deep at test_limits.py:\d+"):
        nested(kind, -1)(X)
    assert wf.executing_eagerly()


def test_shallow_nesting_leaves_the_recursion_limit_alone():
    nested(branches, 10)(X)
    assert sys.getrecursionlimit() == 1000


def test_what_is_saved_can_be_loaded(tmp_path):
    model = wf.Module()
    model.call = nested(branches, 100)
    wf.saved_model.save(model, tmp_path / "deep")
    sys.setrecursionlimit(1000)
    np.testing.assert_allclose(wf.saved_model.load(tmp_path / "deep").call(X), np.sin([0.5]), 1e-6)
    model.call = nested(branches, 101)
    with pytest.raises(ValueError, match=r"Cannot save.*over 100 deep"):
        wf.saved_model.save(model, tmp_path / "deeper")


def test_nested_loops_whose_shapes_change_are_not_traced_exponentially_often():
    traces = []

    def growing(depth, x):
        if not depth:
            traces.append(x)
            return x

        def body(i, rows):
            return i + 1, wf.concat([rows, growing(depth - 1, x)], 0)

        return wf.reduce_sum(wf.while_loop(lambda i, _: i < 1, body, (0, x))[1], keepdims=True)

    assert nested(growing, 20)(X) == 10.5
    assert len(traces) == 21


def test_loops_from_one_line_keep_their_own_shapes_when_traced_again():
    def repeat(step, x):
        return wf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, step(y)), (0, x))[1]

    def outer(rows):
        steps = [lambda y: wf.tile(y, [2]), wf.sin]
        longer, same = [repeat(step, wf.ones([3])) for step in steps]
        assert (longer.dims, same.dims) == ((None,), (3,))
        return wf.concat([rows, longer, same], 0)

    assert wf.function(lambda x: repeat(outer, x), autograph=False)(X).shape == [31]


@pytest.mark.skipif(not tiers.has_compiler(), reason="llvmlite is not installed")
def test_many_loops_are_compiled_a_few_at_a_time(monkeypatch):
    from weirflow.codegen.llvm import engine

    def doublings(x):
        for limit in range(1, 7):
            x = wf.while_loop(lambda y: y < 4**limit, lambda y: y * 2, x)
        return x

    batches, original = [], engine.Code
    monkeypatch.setattr(tiers, "_LARGEST_UNIT", 30)
    monkeypatch.setattr(engine, "Code", lambda units: batches.append(len(units)) or original(units))
    with override(executor="jit"):
        assert wf.function(doublings, autograph=False)(wf.constant(1)) == 4**6
    assert sum(batches) == 6 > max(batches)


@pytest.mark.parametrize(
    "make",
    [
        lambda: wf.zeros([1] * 32)[None],
        lambda: wf.constant(np.zeros([1] * 33)),
        lambda: wf.constant([np.zeros([1] * 64).tolist()]),
    ],
)
def test_too_many_axes_are_refused(make):
    with pytest.raises((ValueError, wf.errors.InvalidArgumentError), match="at most 32 axes"):
        make()


@pytest.mark.parametrize(
    "make",
    [
        lambda size: wf.linspace(0.0, 1.0, size),
        lambda size: wf.eye(size),
        lambda size: wf.eye(2, size),
        lambda size: wf.one_hot([0], size),
        lambda size: wf.TensorArray(wf.float32, size).size(),
        lambda size: wf.TensorArray(wf.float32, 0, dynamic_size=True).write(size, 1.0).size(),
    ],
)
@pytest.mark.parametrize("is_traced", [False, True])
def test_a_size_beyond_int32_does_not_wrap_round(make, is_traced):
    make = wf.function(make, autograph=False) if is_traced else make
    make(wf.constant(3, wf.int64))
    with pytest.raises((ValueError, wf.errors.OpError)):
        make(wf.constant(2**32 + 3, wf.int64))


def test_an_attribute_that_contains_itself_is_refused():
    axes = []
    axes.append(axes)
    with pytest.raises(TypeError, match="squeeze_dims"):
        ops.Squeeze(X, squeeze_dims=axes)


def test_a_constant_too_large_for_protobuf_is_refused():
    with pytest.raises(ValueError, match="limit of 2 GiB"):
        write_array(np.broadcast_to(np.float32(0), [2**29]), TensorProto())
