"""Folding, sharing, control edges, branches and loops."""

import pytest

import weirflow as wf
from optimising import optimised, ramp, repeat, run

X = ramp(2, 3)


def gradient_of(function):
    def program(*inputs):
        with wf.GradientTape() as tape:
            tape.watch(inputs)
            y = function(*inputs)
        return tape.gradient(y, inputs)

    return program


def test_constants_are_folded_up_to_a_size():
    outcome = optimised(lambda x: (x + wf.exp(wf.range(3.0)), wf.range(1e6)), X)
    assert sorted(outcome.ops) == ["AddV2", "Range"]


def test_failing_constant_fails_only_if_it_is_reached():
    def program(flag):
        return wf.cond(flag, lambda: wf.constant(1) // 0, lambda: 7)

    assert optimised(program, False).count("FloorDiv") == 1
    with pytest.raises(wf.errors.InvalidArgumentError, match="FloorDiv"):
        run(program, True, optimize=True)


def test_twins_are_shared_but_not_across_the_sign_of_zero():
    assert optimised(lambda x: (wf.exp(x), wf.exp(x)), X).ops == ["Exp"]
    optimised(lambda x: [x / 0.0, x / -0.0, *[wf.nn.leaky_relu(x, a) for a in (0.0, -0.0)]], X)


def test_reads_are_shared_until_an_effect():
    v = wf.Variable(X)

    def program(x):
        v.assign(x)
        before = v * v
        v.assign_add(x)
        return before, v + v

    assert optimised(program, X).count("ReadVariableOp") == 2


def test_implied_control_edges_are_dropped():
    def program(x):
        check = wf.debugging.Assert(x[0, 0] < 100, [x])
        with wf.control_dependencies([wf.group(check)]):
            return wf.exp(wf.sin(wf.identity(x)))

    outcome = optimised(program, X)
    waiting = [node for node in outcome.graph.nodes if node.control_inputs]
    assert [(n.type, n.control_inputs[0].type) for n in waiting] == [("Identity", "Assert")]
    assert not outcome.count("NoOp")


def test_node_that_is_only_waited_for_still_runs():
    def program(n):
        with wf.control_dependencies([wf.identity(1 // n)]):
            return n + 1

    with pytest.raises(wf.errors.InvalidArgumentError, match="FloorDiv"):
        run(program, 0, optimize=True)


def test_known_predicate_leaves_one_branch():
    def program(x):
        return wf.cond(wf.size(x) > 2, lambda: repeat(2, lambda _, y: y * x, x), lambda: wf.exp(x))

    assert sorted(optimised(program, X).ops) == ["AddV2", "Less", "Mul", "While"]


def test_cheap_small_branches_become_selects():
    def program(x, flag):
        return wf.cond(flag, lambda: x + 1, lambda: x)

    assert not optimised(program, X, True).count("If")
    assert optimised(program, ramp(1000), True).count("If")
    assert optimised(lambda n: wf.cond(n != 0, lambda: 6 // n, lambda: n), 0).count("If")


def test_branch_results_that_are_unused_or_from_outside_go():
    def program(x, flag):
        a, b, _ = wf.cond(flag, lambda: (x, wf.exp(x), wf.sin(x)), lambda: (x, -x, x))
        return a, b

    outcome = optimised(program, X, True)
    (branch,) = (node for node in outcome.graph.nodes if node.type == "If")
    assert len(branch.outputs) == 1
    assert not outcome.count("Sin")


def test_invariants_leave_nested_loops():
    def program(x):
        return repeat(2, lambda _, y: repeat(3, lambda _, z: z * wf.exp(x[0]), y), x)

    outcome = optimised(program, X)
    assert [n.type for n in outcome.graph.nodes[-3:]] == ["StridedSlice", "Exp", "While"]


@pytest.mark.parametrize(
    "invariant",
    [
        lambda n: 10 // n,
        lambda n: wf.gather([1, 2], n + 5),
        lambda n: wf.reduce_sum(wf.reshape([1, 2], [n])),
        lambda n: wf.reduce_sum(wf.fill([1 << 20, 1 << 20], n)),
    ],
)
def test_invariant_that_may_fail_stays_in_an_empty_loop(invariant):
    optimised(lambda n: repeat(n, lambda _, y: y + invariant(n), 0), 0)


def test_variable_is_read_once_unless_the_loop_writes_it():
    weights, total = wf.Variable(X), wf.Variable(X)

    def program(x):
        total.assign(x)
        return repeat(3, lambda _, y: y * weights + total.assign_add(y), x)

    outcome = optimised(program, X)
    assert outcome.count("ReadVariableOp") == 2
    assert outcome.count("ReadVariableOp", outcome.loops[0].attrs["body"]) == 1


def test_unused_and_unchanged_loop_variables_go():
    def program(x):
        def step(i, y, same, unused):
            return i + 1, y * wf.exp(same), wf.identity(same), wf.sin(unused)

        return wf.while_loop(lambda i, *_: i < 3, step, (0, x, x, x))[1:3]

    outcome = optimised(program, X)
    assert len(outcome.loops[0].attrs["body"].outputs) == 2
    assert not outcome.count("Exp", outcome.loops[0].attrs["body"])
    assert len(optimised(program, X, off=["pruning"]).loops[0].attrs["body"].outputs) == 4


def test_loop_shapes_settle_again_after_folding():
    def program(x):
        first = wf.cond(wf.size(x) > 2, lambda: x, lambda: x[:1])
        return repeat(3, lambda _, y: wf.exp(-y * y), first)

    assert optimised(program, X).loops[0].outputs[1].dims == (2, 3)


def test_gradient_saves_each_value_once_and_no_counter():
    def function(x, rows):
        return repeat(2, lambda i, y: wf.tanh(y) * wf.tanh(y) + rows[i], x)

    assert optimised(gradient_of(function), ramp(3), X).count("_ListWrite") == 1


def test_weight_gradient_accumulates_in_the_product():
    function = gradient_of(lambda x, w: repeat(3, lambda _, y: wf.tanh(y @ w), x))
    body = optimised(function, X, ramp(3, 3), tolerance=1e-5).loops[-1].attrs["body"]
    total = body.outputs[-1].op
    assert total.type == "_MatMulAdd"
    assert total.inputs[2] is body.inputs[-1]


def test_second_derivative_of_nested_loops():
    def function(x):
        return repeat(2, lambda i, y: repeat(i + 1, lambda _, z: wf.sin(z) * x, y), x)

    optimised(gradient_of(gradient_of(function)), X)
