"""Hand-built graphs of Switch, Merge, Enter, Exit and NextIteration: sound ones and malformed."""

import numpy as np
import pytest

import weirflow as wf

v1, raw = wf.compat.v1, wf.raw_ops
Invalid = wf.errors.InvalidArgumentError


@pytest.fixture
def session(executor):
    with v1.Session(graph=wf.Graph()) as session:
        yield session
        assert session.run(wf.constant(1) + 1) == 2


def enter(x, frame, **options):
    return raw.Enter(data=x, frame_name=frame, **options)


def loop(frame, start, cond, body, **options):
    """The Exits of a loop. A Merge is first given its Enter twice, and then its back edge."""
    entered = [enter(x, frame, **options) for x in start]
    merged = [raw.Merge(inputs=[x, x]).output for x in entered]
    going = raw.LoopCond(input=cond(*merged))
    sides = [raw.Switch(data=x, pred=going) for x in merged]
    following = body(*[wf.identity(side.output_true) for side in sides])
    for x, y in zip(merged, following, strict=True):
        x.op.inputs[1] = raw.NextIteration(data=y)
    return [raw.Exit(data=side.output_false) for side in sides]


def test_only_the_selected_side_of_a_switch_runs(session):
    pred, ran = v1.placeholder(wf.bool, []), []
    sides = raw.Switch(data=2, pred=pred)
    noted = [
        wf.numpy_function(lambda x, k=k: ran.append(k) or x, [sides[k]], wf.int32) for k in (0, 1)
    ]
    merged = raw.Merge(inputs=[noted[0] * 10, noted[1] * 100])
    assert session.run(list(merged), {pred: True}) == [200, 1]
    assert session.run(list(merged), {pred: False}) == [20, 0]
    assert ran == [1, 0]


def test_a_dead_tensor_cannot_be_fetched(session):
    pred = v1.placeholder(wf.bool, [])
    result = wf.negative(raw.Switch(data=2, pred=pred).output_true, name="result")
    with pytest.raises(Invalid, match=r"'result'.*not taken"):
        session.run(result, {pred: False})
    assert session.run(result, {pred: True}) == -2


def test_death_follows_control_edges_but_stops_at_a_trigger(session):
    dead = wf.identity(raw.Switch(data=1, pred=False).output_true)
    with wf.control_dependencies([dead]):
        follower, trigger = wf.constant(5), raw.ControlTrigger()
    with wf.control_dependencies([trigger]):
        survivor = wf.constant(7)
    assert session.run(list(raw.Merge(inputs=[follower, survivor]))) == [7, 1]
    with pytest.raises(Invalid, match="dead"):
        session.run(raw.Merge(inputs=[follower, dead]).output)


def test_a_predicate_must_be_a_scalar(session):
    pred = v1.placeholder(wf.bool)
    sides = raw.Switch(data=1, pred=pred)
    merged = raw.Merge(inputs=[sides[0], -sides[1]]).output
    with pytest.raises(Invalid):
        session.run(merged, {pred: [True, False]})


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("trips", [0, 1, 6])
def test_nested_frames(session, width, trips):
    def outer_body(i, total):
        bound = enter(i, "inner", is_constant=True, parallel_iterations=width)
        start = [i * 0, total]
        sums = loop(
            "inner",
            start,
            lambda j, _: j < bound,
            lambda j, s: (j + 1, s + j),
            parallel_iterations=width,
        )
        return i + 1, sums[1]

    limit = v1.placeholder(wf.int32, [])
    bound = enter(limit, "outer", is_constant=True, parallel_iterations=width)
    _, total = loop("outer", [0, 0], lambda i, _: i < bound, outer_body, parallel_iterations=width)
    assert session.run(total, {limit: trips}) == sum(sum(range(i)) for i in range(trips))


def test_every_iteration_sees_a_constant_that_comes_late(session):
    (late,) = loop("slow", [0], lambda i: i < 200, lambda i: [i + 1])
    step = enter(late, "quick", is_constant=True)
    _, total = loop("quick", [0, 0], lambda i, _: i < 5, lambda i, s: (i + 1, s + step))
    assert session.run(total) == 1000


def test_a_loop_in_a_dead_branch_is_dead(session):
    pred = v1.placeholder(wf.bool, [])
    skipped, taken = raw.Switch(data=3, pred=pred)
    (doubled,) = loop("frame", [taken], lambda x: x < 100, lambda x: [x * 2])
    merged = raw.Merge(inputs=[skipped, doubled]).output
    assert [session.run(merged, {pred: flag}) for flag in (False, True)] == [3, 192]


def test_a_loop_variable_may_change_shape(session):
    (grown,) = loop("frame", [[1]], lambda x: wf.size(x) < 5, lambda x: [wf.concat([x, x], 0)])
    np.testing.assert_array_equal(session.run(grown), [1] * 8)


def exit_in_every_iteration():
    leaks = []

    def body(i):
        leaks.append(raw.Exit(data=i, name="culprit"))
        return [i + 1]

    loop("frame", [0], lambda i: i < 3, body)
    return leaks[0]


def cycle_that_nothing_enters():
    merged = raw.Merge(inputs=[wf.constant(0)], name="culprit").output
    merged.op.inputs[0] = raw.NextIteration(data=merged)
    return merged


def enter_that_waits_for_its_own_exit():
    inside = enter(1, "frame")
    again = enter(raw.Exit(data=raw.Switch(data=inside, pred=False).output_true), "frame")
    return raw.Exit(data=inside + again, name="culprit")


MALFORMED = {
    "exit without a frame": lambda: raw.Exit(data=1, name="culprit"),
    "next iteration without a frame": lambda: raw.NextIteration(data=1, name="culprit"),
    "fetch from a frame": lambda: enter(1, "frame", name="culprit"),
    "two frames meet": lambda: raw.Exit(data=wf.add(enter(1, "a"), enter(2, "b"), name="culprit")),
    "back edge to no merge": lambda: raw.Exit(
        data=-raw.NextIteration(data=enter(1, "a"), name="culprit")
    ),
    "exit in every iteration": exit_in_every_iteration,
    "cycle that nothing enters": cycle_that_nothing_enters,
    "enter that waits for its own exit": enter_that_waits_for_its_own_exit,
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_graph_is_refused_by_name(session, assert_no_leak, fault):
    fetch = MALFORMED[fault]()

    def fail():
        with pytest.raises(Invalid, match="'culprit'"):
            session.run(fetch)

    assert_no_leak(fail)


def test_frames_nest_only_so_deep(session):
    x = wf.constant(1)
    for _ in range(1001):
        x = enter(x, "frame")
    for _ in range(1001):
        x = raw.Exit(data=x)
    with pytest.raises(Invalid, match="1000 deep"):
        session.run(x)
