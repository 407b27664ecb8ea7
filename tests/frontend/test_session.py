import collections

import numpy as np
import pytest

import weirflow as wf
from weirflow.frontend import session_runs

v1 = wf.compat.v1
Invalid = wf.errors.InvalidArgumentError


@pytest.fixture
def session(executor):
    with v1.Session(graph=wf.Graph()) as session:
        yield session
        assert session.run(wf.constant(1) + 1) == 2


def test_fetches_keep_their_structure(session):
    pair = collections.namedtuple("Pair", "left right")
    x, text = wf.constant(2, name="x"), wf.constant("a")
    fetches = {"a": [x, ("x:0", wf.no_op())], "b": pair(text, "x"), "c": []}
    assert session.run(fetches) == {"a": [2, (2, None)], "b": pair(b"a", None), "c": []}
    assert type(session.run(x)) is np.int32 and session.run([]) == []


def test_any_tensor_can_be_fed_by_any_of_its_names(session):
    x = v1.placeholder(wf.float32, [], name="x")
    low, high = wf.unstack(wf.stack([x, x + 1.0]))
    y = wf.multiply(low, high, name="y")
    assert session.run(y, {"x:0": 2}) == 6
    assert session.run(y, {x: 2, high: 10}) == 20
    assert session.run(y, {(low, high): (3, 4)}) == 12
    assert session.run([y, y + 1.0], {y: 5}) == [5, 6]
    assert session.make_callable(y, [x])(3) == y.eval({x: 3}) == 12


def test_a_feed_replaces_a_constant_everywhere(session):
    sizes, default = wf.constant([2, 3]), v1.placeholder_with_default(1.0, [])
    total = wf.reduce_sum(wf.fill(sizes, default))
    assert session.run(total) == 6
    assert session.run(total, {sizes: [4, 5], default: 2}) == 40


def test_only_what_the_fetches_need_runs_and_only_once(session):
    count = wf.Variable(0)
    session.run(count.initializer)
    step, _unused = count.assign_add(1), count.assign_add(100)
    v1.placeholder(wf.float32)
    with wf.control_dependencies([step]):
        after = count.read_value()
    assert session.run([after, step, step.op]) == [1, 1, None]
    assert session.run(count) == 1


def test_a_graph_may_grow_between_runs(session):
    for value in range(300):  # More than the session keeps plans for.
        x = wf.constant(value)
        assert session.run(x) == value


def test_feeds_and_fetches_are_compiled_once(session, monkeypatch):
    compiled, original = [], session_runs.compile_function
    monkeypatch.setattr(
        session_runs, "compile_function", lambda *args: compiled.append(1) or original(*args)
    )
    x = v1.placeholder(wf.float32, [2])
    y = -x
    for value in range(5):
        assert session.run({"y": y}, {x: [value, 0]})["y"][0] == -value
    assert len(compiled) == 1


def test_shapes_that_come_often_behave_like_any_others(session):
    x = v1.placeholder(wf.float32, [None])
    y = wf.cond(
        wf.equal(wf.size(x), 4), lambda: wf.reshape(x, [2, 2])[1, 1], lambda: wf.reduce_sum(x)
    )
    for size in [3] * 5 + [4] * 5 + list(range(12)) * 4:
        assert session.run(y, {x: np.ones(size)}) == (1 if size == 4 else size)


def test_missing_feeds_are_all_named(session):
    total = v1.placeholder(wf.float32, [2], name="a") + v1.placeholder(wf.float32, name="b")
    with pytest.raises(Invalid, match=r"'a' at test_session.py:\d+ \(float32, shape \[2\]\).*'b'"):
        session.run(total)


@pytest.mark.parametrize(
    "value",
    [
        [1, 2, 3],
        1,
        [[1, 2]],
        [1.5, 2],
        ["a", "b"],
        [2**40, 1],
        [1, [2]],
        None,
        np.zeros(3, np.int32),
    ],
    ids=str,
)
def test_a_feed_that_does_not_fit_is_named(session, value):
    x = v1.placeholder(wf.int32, [2], name="x")
    y = -x
    session.run(y, {x: [1, 2]})
    with pytest.raises(Invalid, match="'x:0'"):
        session.run(y, {x: value})


def test_what_cannot_be_fetched_or_fed(session):
    x, inner = wf.constant(1), []
    wf.cond(x > 0, lambda: inner.append(-x) or x, lambda: x)
    with wf.Graph().as_default():
        foreign = wf.constant(1)
    for fetch in ("missing:0", foreign, inner[0]):
        with pytest.raises(ValueError, match="Cannot fetch"):
            session.run(fetch)
    for fetch in (None, 3, wf.Variable(1).handle):
        with pytest.raises(TypeError, match="fetch"):
            session.run(fetch)
    for feeds in ({"missing:0": 1}, {x.op: 1}, {x: x}):
        with pytest.raises(Invalid, match="feed"):
            session.run(x, feeds)


def test_an_error_names_the_node_the_line_and_the_cause(session):
    index = v1.placeholder(wf.int32)
    row = wf.gather(wf.eye(3), index, name="row")
    with pytest.raises(Invalid, match=r"GatherV2 'row' at test_session.py:\d+: .*7"):
        session.run(row, {index: 7})
    assert session.run(row, {index: 2})[2] == 1


def test_a_shape_that_was_only_claimed_is_not_relied_on(session):
    x = v1.placeholder(wf.float32, [None])
    y = x + 1.0
    y.set_shape([2])
    assert session.run(y * 2.0, {x: np.ones(1000)}).shape == (1000,)


def test_each_session_has_its_own_variables(session):
    count, other = wf.Variable(1, name="count"), v1.Session()
    session.run(v1.global_variables_initializer())
    with pytest.raises(wf.errors.FailedPreconditionError, match="'count' is not initialised"):
        other.run(count)
    count.load(5, other)
    assert (count.eval(), other.run(count)) == (1, 5)
    other.close()
    with pytest.raises(RuntimeError, match="closed"):
        other.run(count)


def test_default_sessions_nest(session):
    with v1.Session().as_default() as other:
        with session.as_default():
            assert v1.get_default_session() is session
        assert v1.get_default_session() is other
    assert v1.get_default_session() is session


def test_a_device_that_does_not_exist(session):
    with wf.device("/gpu:7"):
        x = wf.negative(v1.placeholder_with_default(1, []), name="x")
    with pytest.raises(Invalid, match="GPU:7"):
        session.run(x)
    assert v1.Session(config=v1.ConfigProto(allow_soft_placement=True)).run(x) == -1


def test_a_graph_far_deeper_than_pythons_stack(session):
    y = x = v1.placeholder(wf.float64, [])
    for _ in range(600):
        y = wf.abs(y) + 1.0
    assert session.run([y, *wf.gradients(y, x)], {x: 1}) == [601, 1]
