"""`cond`, `switch_case` and `while_loop`, eagerly and under each executor."""

import numpy as np
import pytest

import weirflow as wf


@pytest.fixture
def ways(executor):
    """The function as it is, and traced."""
    return lambda function: [function, wf.function(function, autograph=False)]


def test_only_the_selected_branch_has_effects_or_errors(ways):
    count = wf.Variable(0)

    def choose(flag, index):
        return wf.cond(flag, lambda: wf.gather([1, 2], index), lambda: count.assign_add(1))

    for run in ways(choose):
        count.assign(0)
        assert run(wf.constant(True), wf.constant(1)) == 2 and count == 0
        assert run(wf.constant(False), wf.constant(9)) == 1 == count


def test_branches_return_structures_of_any_shape(ways):
    def choose(flag):
        return wf.cond(
            flag,
            lambda: {"a": wf.ones([2]), "b": None},
            lambda: {"a": wf.zeros([1, 900]), "b": None},
        )

    for run in ways(choose):
        assert [run(wf.constant(flag))["a"].shape for flag in (1, 0)] == [[2], [1, 900]]
        assert run(wf.constant(1))["b"] is None


@pytest.mark.parametrize("dtype", [wf.int32, wf.int64])
def test_an_index_out_of_range_selects_the_default(ways, dtype):
    branches = {1: lambda: wf.constant(11), 0: lambda: wf.constant(10)}
    for run in ways(
        lambda i: [
            wf.switch_case(i, branches),
            wf.switch_case(i, branches, lambda: wf.constant(12)),
        ]
    ):
        found = [run(wf.constant(i, dtype)) for i in (0, 1, 2, -1, dtype.min)]
        assert np.array(found).tolist() == [[10, 10], [11, 11], *[[11, 12]] * 3]


@pytest.mark.parametrize(
    ("other", "error", "message"),
    [
        ({"a": wf.constant(1.0)}, TypeError, r"result\['a'\] is float32 in one branch and int32"),
        ({"b": 1}, ValueError, "same structure"),
        ({"a": None}, TypeError, "None in only some"),
    ],
)
def test_branches_that_disagree(other, error, message):
    with pytest.raises(error, match=rf"cond at test_control_flow.py:\d+: .*{message}"):
        wf.function(lambda flag: wf.cond(flag, lambda: {"a": wf.constant(1)}, lambda: other))(
            wf.constant(True)
        )


def test_a_predicate_must_be_one_value(executor):
    def choose(flag):
        return wf.cond(flag, lambda: 1, lambda: 2)

    with pytest.raises(ValueError, match="reduce_all"):
        choose([True, False])
    with pytest.raises(wf.errors.InvalidArgumentError):
        wf.function(choose, input_signature=[wf.TensorSpec(None, wf.bool)])([True, False])


def test_a_tensor_cannot_leave_its_branch():
    def leak(x):
        inner = []
        wf.cond(x > 0, lambda: inner.append(-x) or x, lambda: x)
        return inner[0] + 1

    with pytest.raises(TypeError, match="Return it from there"):
        wf.function(leak)(wf.constant(1))


@pytest.mark.parametrize("size", [1, 20, 900])
@pytest.mark.parametrize("trips", [0, 1, 4])
def test_loop_variables_are_assigned_all_at_once(ways, size, trips):
    def step(i, a, b, c, d, e, outer):
        return i + 1, b, c + a, a, a, e, outer

    def rotate(n, x):
        return wf.while_loop(
            lambda i, *_: i < n, lambda *now: step(*now[:-1], x), (0, x, x * 2, x * 3, x, x, -x)
        )

    x = np.arange(size)
    wanted = 0, x, x * 2, x * 3, x, x, -x
    for _ in range(trips):
        wanted = step(*wanted[:-1], x)
    for run in ways(rotate):
        np.testing.assert_array_equal(run(wf.constant(trips), wf.constant(x))[1:], wanted[1:])


def test_a_loop_variable_may_change_size_and_rank(ways):
    def grow(n):
        def body(i, longer, deeper):
            return i + 1, wf.concat([longer, longer], 0), deeper[None]

        return wf.while_loop(lambda i, *_: i < n, body, (0, wf.ones([1]), wf.ones([])))

    for run in ways(grow):
        assert [x.shape for x in run(wf.constant(10))] == [[], [1024], [1] * 10]


def test_the_limit_on_rank_holds_wherever_a_rank_grows(ways):
    def deepen(n):
        return wf.while_loop(lambda i, _: i < n, lambda i, x: (i + 1, x[None]), (0, 1.0))

    def stack(n):
        return wf.TensorArray(wf.int32, 1).write(0, wf.fill([1] * 32, n)).stack()

    for run in (*ways(deepen), *ways(stack)):
        with pytest.raises(wf.errors.InvalidArgumentError, match="axes"):
            run(wf.constant(33))


def test_a_declared_invariant_is_enforced(ways):
    def grow(n):
        body = lambda i, x: (i + 1, wf.ones([1, i + 2]))  # noqa: E731
        return wf.while_loop(lambda i, x: i < n, body, (0, wf.ones([3, 2])), ([], [None, 2]))

    for run in ways(grow):
        assert run(wf.constant(1))[1].shape == [1, 2]
        with pytest.raises((ValueError, wf.errors.InvalidArgumentError), match=r"\[1, 3\]"):
            run(wf.constant(2))


def test_a_loop_variable_keeps_its_dtype_and_structure(ways):
    for run in ways(lambda: wf.while_loop(lambda total: True, lambda total: wf.ones([]), [0])):
        with pytest.raises(
            TypeError, match="`total` enters as int32 and leaves the body as float32"
        ):
            run()
    for run in ways(lambda: wf.while_loop(lambda a, b: True, lambda a, b: [a], [0, 1])):
        with pytest.raises(ValueError, match="structure of `loop_vars`"):
            run()


def test_maximum_iterations_and_nested_variables(ways):
    def double(limit):
        body = lambda state: [{"x": state["x"] * 2, "text": state["text"] + "a", "none": None}]  # noqa: E731
        return wf.while_loop(
            lambda _: True, body, [{"x": 1, "text": "", "none": None}], maximum_iterations=limit
        )

    for run in ways(double):
        assert run(wf.constant(3)) == [{"x": 8, "text": b"aaa", "none": None}]
        assert run(wf.constant(-1))[0]["x"] == 1


def test_effects_keep_program_order_through_conditions_and_bodies(ways):
    log = wf.Variable("")

    def note(text):
        log.assign(log + text)

    def cond(i):
        note("?")
        return i < 2

    def body(i):
        wf.cond(
            i == 0, lambda: note("a"), lambda: wf.py_function(lambda: note("b"), [], []) and None
        )
        return [i + 1]

    def run_all():
        log.assign("<")
        wf.while_loop(cond, body, [0])
        note(">")

    for run in ways(run_all):
        run()
        assert log.numpy() == b"<?a?b?>"


def test_an_error_names_the_iteration_of_each_loop(executor):
    @wf.function
    def divide(n):
        total = 0
        for i in wf.range(n):
            for j in wf.range(n):
                total += wf.math.floordiv(1, 10 * i + j - 23, name="share")
        return total

    message = r"FloorDiv 'share.*' at test_control_flow.py:\d+, in iteration 2 > 3: .*zero"
    with pytest.raises(wf.errors.InvalidArgumentError, match=message):
        divide(wf.constant(4))
    assert divide(wf.constant(2)) == -4


@pytest.mark.parametrize("form", ["cond", "loop"])
def test_deep_nesting(executor, form):
    def nested(x, depth):
        if not depth:
            return x + 1
        if form == "cond":
            return wf.cond(x < depth + 100, lambda: nested(x, depth - 1), lambda: x)
        return wf.while_loop(lambda y: y < 1, lambda y: [nested(y, depth - 1)], [x])[0]

    assert wf.function(nested, autograph=False)(wf.constant(0), 50) == 1


def test_a_case_with_hundreds_of_arms(ways):
    def first_above(x):
        return wf.case([(x < k, lambda k=k: wf.constant(k)) for k in range(300)], lambda: -x)

    for run in ways(first_above):
        assert [run(wf.constant(x)) for x in (-5, 250, 400)] == [0, 251, -400]
