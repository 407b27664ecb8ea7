"""Raised graphs against the same programs run in Python, and their gradients."""

import collections
import random

import numpy as np
import pytest

import weirflow as wf
from v1_graphs import Builder, session_on
from weirflow.intrinsics.primitives import PRIMITIVES
from weirflow.transforms.raising import CannotRaise, raise_control_flow

v1 = wf.compat.v1


def tensor_name(name):
    return name if ":" in name else f"{name}:0"


def raised_ops(g, *outputs):
    with wf.Graph().as_default() as graph:
        graph.outputs = wf.import_graph_def(g.graph_def, None, map(tensor_name, outputs), "")
    return collections.Counter(node.type for node in raise_control_flow(graph).walk())


def run(g, output, x, slope=False):
    with session_on(g.graph_def) as session:
        y = session.graph.get_tensor_by_name(tensor_name(output))
        if slope:
            (y,) = wf.gradients(
                y, session.graph.get_tensor_by_name("x:0"), unconnected_gradients="zero"
            )
        return session.run(y, {"x:0": x})


class InPython:
    """Runs a program that is written for `Builder`."""

    def op(self, name, *inputs):
        rules = {"Sin": np.sin, "AddV2": np.add, "Mul": np.multiply}
        return inputs[0].real < inputs[1].real if name == "Less" else rules[name](*inputs)

    def const(self, value):
        return value

    def cond(self, pred, true_fn, false_fn):
        return true_fn() if pred else false_fn()

    def repeat(self, count, body, values):
        for i in range(count):
            values = body(i, *values)
        return values


def program(g, seed, values, tests=(), depth=3):
    """A random program. Tests are often used again, so that branches share predicates."""
    draw, values, tests = random.Random(seed), list(values), list(tests)
    for _ in range(3):
        a, b, kind, inner = draw.choice(values), values[-1], draw.random(), draw.getrandbits(32)
        if kind < 0.4 or not depth:
            values.append(g.op("Sin", g.op(draw.choice(["AddV2", "Mul"]), a, b)))
        elif kind < 0.8:
            if not tests or draw.random() < 0.5:
                tests.append(g.op("Less", a, g.const(draw.random())))
            values += g.cond(
                draw.choice(tests),
                lambda: [g.const(0.5), program(g, inner, values, tests, depth - 1)],
                lambda: [a, program(g, inner + 1, values, tests, depth - 1)],
            )
        else:
            values += g.repeat(
                g.const(draw.randrange(4)),
                lambda i, p, q: [q, program(g, inner, [*values, p, q], tests, depth - 1)],
                [a, b],
            )
    return g.op("AddV2", values[-1], values[-2])


@pytest.mark.parametrize("seed", range(20))
def test_random_programs(seed):
    g = Builder()
    y = program(g, seed, [g.placeholder("x")])
    assert not PRIMITIVES & raised_ops(g, y).keys()
    with session_on(g.graph_def) as session:
        found = [session.graph.get_tensor_by_name(name) for name in (f"{y}:0", "x:0")]
        fetches = [found[0], *wf.gradients(*found, unconnected_gradients="zero")]
        for x in (-0.7, 0.31, 1.3):
            expected = program(InPython(), seed, [complex(x, 1e-30)])  # A complex-step derivative.
            value, slope = session.run(fetches, {"x:0": x})
            assert value == pytest.approx(expected.real)
            assert slope == pytest.approx(expected.imag * 1e30)


def test_one_cond_is_one_if_and_a_chain_on_one_predicate_is_several():
    g = Builder()
    x = g.placeholder("x")
    test, y = g.op("Less", x, g.const(0.0)), x
    for _ in range(3):
        p, q = g.cond(test, lambda: [g.op("Neg", y), g.op("Abs", x)], lambda: [y, g.const(1.0)])
        y = g.op("AddV2", p, q)
    assert raised_ops(g, y)["If"] == 3
    assert [run(g, y, x) for x in (-1.0, 2.0)] == [2, 5]


def test_a_later_branch_uses_a_value_from_inside_an_earlier_one():
    g = Builder()
    x, top = g.placeholder("x"), g.scope
    test = g.op("Less", g.const(0.0), x)
    first = g.op("Switch", x, test)
    root = g.op("Sqrt", f"{first}:1")
    second = g.op("Switch", g.op("Merge", first, root), test)
    y = g.raw(top, "Merge", g.op("Mul", f"{second}:1", root), second)
    assert raised_ops(g, y)["If"] == 2
    assert [run(g, y, x) for x in (-3.0, 4.0)] == [-3, 4]
    assert [run(g, y, x, slope=True) for x in (-3.0, 4.0)] == [1, 1]


def test_value_index_of_a_merge_of_three():
    g = Builder()
    x = g.placeholder("x")
    outer = g.op("Switch", x, g.op("Less", x, g.const(0.0)))
    inner = g.op("Switch", outer, g.op("Less", x, g.const(5.0)))
    index = g.op("Merge", inner, f"{outer}:1", f"{inner}:1") + ":1"
    assert raised_ops(g, index)["If"] == 2
    assert [run(g, index, x) for x in (9.0, -1.0, 1.0)] == [0, 1, 2]


def test_a_loop_variable_may_change_shape():
    g = Builder()
    axis = g.const(0)
    (y,) = g.repeat(
        g.const(2), lambda i, y: [g.op("ConcatV2", y, y, axis)], [g.placeholder("x", shape=[1])]
    )
    assert raised_ops(g, y)["While"] == 1
    assert run(g, y, [3.0]).tolist() == [3] * 4


def test_a_long_chain_of_branches_needs_no_deep_stack():
    g = Builder()
    y = g.placeholder("x")
    for _ in range(1100):
        (y,) = g.cond(g.op("IsNan", y), lambda: [y], lambda: [g.op("Neg", y)])
    assert raised_ops(g, y)["If"] == 1100


def squares(g, x, count=3):
    """An array of the squares of x's elements, as `map_fn` builds it."""
    size, typed = g.const(count), {"dtype": wf.float64}
    rows = g.const(np.arange(count, dtype=np.int32))
    source, target = (g.op("TensorArrayV3", size, **typed) for _ in range(2))
    filled = g.op("TensorArrayScatterV3", source, rows, x, f"{source}:1")

    def body(i, flow):
        item = g.op("TensorArrayReadV3", source, i, filled, **typed)
        return [g.op("TensorArrayWriteV3", target, i, g.op("Square", item), flow)]

    (flow,) = g.repeat(size, body, [f"{target}:1"])
    return target, flow, g.op("TensorArrayGatherV3", target, rows, flow, **typed)


def test_tensor_arrays_become_lists_and_have_gradients():
    g = Builder()
    *_, y = squares(g, g.placeholder("x", shape=[3]))
    assert not raised_ops(g, y)["TensorArrayV3"]
    assert run(g, y, [1, 2, 3]).tolist() == [1, 4, 9]
    assert run(g, y, [1, 2, 3], slope=True).tolist() == [2, 4, 6]


def test_an_array_with_gradient_arrays_stays_a_resource():
    g, typed = Builder(), {"dtype": wf.float64}
    array, flow, _ = squares(g, g.placeholder("x", shape=[3]))
    one, rows = g.const(1), g.const(np.int32([0, 1]))
    for source in "aab":
        gradient = g.op("TensorArrayGradV3", array, flow, source=source)
        item = g.op("TensorArrayReadV3", array, one, flow, **typed)
        flow = g.op("TensorArrayWriteV3", gradient, one, item, f"{gradient}:1")
    gradient = g.op("TensorArrayGradV3", array, flow, source="a")
    y = g.op("TensorArrayGatherV3", gradient, rows, flow, **typed)
    assert raised_ops(g, y)["TensorArrayV3"] == 1
    assert run(g, y, [1, 2, 3]).tolist() == [0, 8]


def test_writes_that_only_control_edges_order_are_seen():
    g, typed = Builder(), {"dtype": wf.float64}
    array, zero = g.op("TensorArrayV3", g.const(1), **typed), g.const(0)
    write = g.op("TensorArrayWriteV3", array, zero, g.placeholder("x"), f"{array}:1")
    y = g.raw(g.scope, "TensorArrayReadV3", array, zero, f"{array}:1", f"^{write}", **typed)
    assert run(g, y, 7.0) == 7


def test_v1_arrays_and_stacks_check_what_they_are_given():
    raw = wf.raw_ops
    stack = raw.StackV2(max_size=2, elem_type=wf.int32)
    for value in (1, [2, 3]):
        raw.StackPushV2(handle=stack, elem=value)
    with pytest.raises(wf.errors.InvalidArgumentError, match="full"):
        raw.StackPushV2(handle=stack, elem=4)
    popped = [raw.StackPopV2(handle=stack, elem_type=wf.int32).numpy().tolist() for _ in range(2)]
    assert popped == [[2, 3], 1]
    with pytest.raises(wf.errors.InvalidArgumentError, match="empty"):
        raw.StackPopV2(handle=stack, elem_type=wf.int32)
    with pytest.raises(wf.errors.InvalidArgumentError, match="handle"):
        raw.StackPopV2(handle=wf.Variable(1).handle, elem_type=wf.int32)
    array, flow = raw.TensorArrayV3(size=2, dtype=wf.int32)
    raw.TensorArraySplitV3(handle=array, value=[1, 2, 3], lengths=[1, 2], flow_in=flow)
    with pytest.raises(wf.errors.InvalidArgumentError, match="out of range"):
        raw.TensorArrayWriteV3(handle=array, index=2, value=0, flow_in=flow)
    joined, lengths = raw.TensorArrayConcatV3(handle=array, flow_in=flow, dtype=wf.int32)
    assert (joined.numpy().tolist(), lengths.numpy().tolist()) == ([1, 2, 3], [1, 2])
    assert raw.TensorArraySizeV3(handle=array, flow_in=flow) == 2


def test_effects_and_draws_happen_once_beside_their_gradients():
    g = Builder()
    x, scalar = g.placeholder("x"), g.const(np.zeros(0, np.int32))
    count = g.op("VarHandleOp", dtype=wf.int32, shape=[], shared_name="count")
    start = g.op("AssignVariableOp", count, g.const(0))
    read = g.op("ReadVariableOp", count, dtype=wf.int32)

    def body(i, y, z):
        noise = g.op("RandomUniform", scalar, dtype=wf.float64)
        step = g.op("AssignAddVariableOp", count, g.const(1))
        return [g.raw(g.scope, "Mul", y, noise, f"^{step}"), g.op("Mul", z, noise)]

    y, z = g.repeat(g.const(3), body, [x, x])
    with session_on(g.graph_def) as session:
        x, y, z = (session.graph.get_tensor_by_name(f"{name}:0") for name in (x, y, z))
        fetches = [y, z, *wf.gradients(y, x), *wf.gradients(z, x)]
        session.run(start)
        _, first, *others = session.run([wf.group(y), *fetches], {x: 1.0})
        assert others == pytest.approx([first] * 3)
        assert session.run(f"{read}:0") == 3


def test_gradients_for_a_tensor_between_two_loops():
    g = Builder()
    (middle,) = g.repeat(g.const(2), lambda i, y: [g.op("AddV2", y, y)], [g.placeholder("x")])
    (y,) = g.repeat(g.const(1), lambda i, y: [g.op("Square", y)], [middle])
    with session_on(g.graph_def) as session:
        y, *xs = (session.graph.get_tensor_by_name(f"{name}:0") for name in (y, "x", middle))
        assert session.run(wf.gradients(y, xs), {"x:0": 1.0}) == [32, 8]
        assert session.run(wf.gradients(y, xs[1]), {xs[1]: 5.0}) == [10]


def test_what_cannot_be_raised_still_runs_and_its_gradient_names_the_node():
    g = Builder()
    x = g.placeholder("x")
    fork = g.op("Switch", x, g.op("Less", x, g.const(0.0)))
    y = g.op("Merge", f"{fork}:1", g.op("Identity", x), name="either")
    assert run(g, y, 2.0) == 2
    with pytest.raises(CannotRaise, match="either"):
        run(g, y, 2.0, slope=True)


def test_an_output_that_may_be_dead_is_not_raised():
    g = Builder()
    x = g.placeholder("x")
    with pytest.raises(CannotRaise, match="inside a loop or a branch"):
        raised_ops(g, g.op("Switch", x, g.op("IsNan", x)))


def powers(can_be_raised):
    """x to the fourth, by a loop."""
    g = Builder()
    x = g.placeholder("x")
    (y,) = g.repeat(g.const(3), lambda i, y: [g.op("Mul", y, x)], [x])
    if not can_be_raised:
        fork = g.op("Switch", y, g.op("Less", x, g.const(0.0)))
        y = g.op("Merge", f"{fork}:1", g.op("Identity", y), name="either")
    return g.graph_def, f"{y}:0"


def test_a_loop_that_cannot_be_raised_can_be_called_in_a_function():
    graph_def, y = powers(can_be_raised=False)
    power = v1.wrap_function(lambda: wf.import_graph_def(graph_def, name=""), []).prune("x:0", y)
    x = wf.constant([1.0, 2.0], wf.float64)
    twice = wf.function(lambda x: wf.map_fn(lambda e: power(power(e)), x))
    assert twice(x).numpy().tolist() == [1, 2**16]
    for slope in (wf.grad(power), wf.function(wf.grad(power))):
        with pytest.raises(LookupError, match="either"):
            slope(x[1])


def test_a_function_that_imports_a_whole_v1_loop_is_inlined_and_differentiated():
    graph_def, y = powers(can_be_raised=True)

    @wf.function
    def power(x):
        wf.import_graph_def(graph_def, {"x:0": x}, name="")
        return v1.get_default_graph().get_tensor_by_name(y)

    x = wf.constant(2.0, wf.float64)
    assert wf.function(lambda x: power(power(x)))(x) == 2**16
    assert wf.grad(power)(x) == wf.function(wf.grad(power))(x) == 32
