import numpy as np
import pytest

import weirflow as wf
from weirflow.runtime import allocator

Refusal = (wf.errors.InvalidArgumentError, wf.errors.OutOfRangeError, ValueError)


@pytest.fixture(params=["eager", "traced"])
def run(request, executor):
    def run(function, *args):
        function = wf.function(function, autograph=False) if request.param == "traced" else function
        return wf.nest.map_structure(
            lambda x: x.numpy().tolist(), function(*map(wf.constant, args))
        )

    return run


@pytest.mark.parametrize("size", [1, 900])
def test_a_write_leaves_the_old_array_as_it_was(run, size):
    def versions(x):
        base = wf.TensorArray(wf.int32, 2).write(0, x)
        left, right = base.write(1, x * 2), base.write(1, x * 3).write(0, -x)
        return [array.stack()[:, 0] for array in (left, base, right, left)]

    assert run(versions, [1] * size) == [[1, 2], [1, 0], [-1, 3], [1, 2]]


def test_an_array_grows_and_its_gaps_are_zeros(run):
    def spread(i):
        array = wf.TensorArray(wf.int32, 0, dynamic_size=True).write(i, [7, 8])
        return array.size(), array.read(1), array.gather([i, 0])

    assert run(spread, 40) == (41, [0, 0], [[7, 8], [0, 0]])


def test_elements_of_different_shapes(run):
    def pieces(x):
        array = wf.TensorArray(wf.int32, 3, infer_shape=False).split(x, [1, 0, 2])
        return array.read(1), array.write(1, x).concat()

    assert run(pieces, [1, 2, 3]) == ([], [1, 1, 2, 3, 2, 3])


def test_rows_go_in_and_out(run):
    def shuffle(x):
        array = wf.TensorArray(x.dtype, 3).unstack(x)
        return array.scatter([2, 0], array.gather([0, 1])).stack()

    assert run(shuffle, [1, 2, 3]) == [2, 2, 1]
    assert run(shuffle, [["a"], ["b"], ["c"]]) == [[b"b"], [b"b"], [b"a"]]


def test_an_empty_array_stacks(run):
    assert run(lambda: wf.shape(wf.TensorArray(wf.int32, 0, element_shape=[3]).stack())) == [0, 3]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda array, two: array.write(two, [1]).stack(), "out of range"),
        (lambda array, two: array.write(0, [1]).read(two), "out of range"),
        (lambda array, two: array.write(0, [1]).read(-two), "out of range"),
        (
            lambda array, two: array.write(0, [1]).read(wf.cast(two, wf.int64) * 2**31),
            "out of range",
        ),
        (lambda array, two: array.scatter([0, two], [1, 2]).stack(), "out of range"),
        (lambda array, two: array.scatter(wf.range(two), [1, 2, 3]).stack(), "each row"),
        (lambda array, two: array.read(two - 1), "element_shape"),
        (lambda array, two: array.write(0, [1]).write(1, wf.range(two)).stack(), "shape"),
        (lambda array, two: array.split([1, 2, 3], [two, two]).concat(), "add up"),
        (lambda array, two: wf.TensorArray(wf.int32, -two).size(), "size"),
    ],
)
def test_misuse_is_refused(run, misuse, message):
    with pytest.raises(Refusal, match=message):
        run(lambda two: misuse(wf.TensorArray(wf.int32, 2), two), 2)


def test_arrays_pass_to_and_from_functions(executor):
    push = wf.function(lambda array, x: array.write(array.size(), x))
    array = wf.TensorArray(wf.float32, 0, dynamic_size=True)
    for x in (1.0, 2.0, 3.0):
        array = push(array, wf.constant(x)).write(0, -x)
    np.testing.assert_array_equal(array.stack(), [-3, 2, 3])


def test_a_write_in_a_loop_or_a_branch_does_not_copy_the_array(executor):
    @wf.function
    def fill(n):
        array = wf.TensorArray(wf.float32, 1024).write(1023, wf.ones([256]))
        for i in wf.range(n):
            if i % 2 == 0:
                array = array.write(i, array.read(i - 1 if i > 0 else 1023) + 1.0)
            else:
                array = array.write(i, array.read(i - 1))
        return array.read(n - 1)[0]

    fill(wf.constant(1))
    allocator.reset_peak()
    assert fill(wf.constant(50)) == 26
    assert allocator.peak_bytes() - allocator.live_bytes() < 1.5 * 1024 * 256 * 4


def test_gradients_pass_through_eager_writes_reads_and_overwrites():
    x = wf.constant([1.0, 2.0])
    with wf.GradientTape() as tape:
        tape.watch(x)
        array = wf.TensorArray(wf.float32, 2).unstack(x).write(0, x[1] * 3.0)
        y = wf.reduce_sum(array.write(1, array.read(1) ** 2).stack())
    np.testing.assert_array_equal(tape.gradient(y, x), [0, 7])


def test_a_look_that_is_not_recorded_does_not_cut_the_gradient():
    x = wf.constant(2.0)
    with wf.GradientTape() as tape:
        tape.watch(x)
        array = wf.TensorArray(wf.float32, 1).write(0, x)
        with tape.stop_recording():
            array.stack()
        y = array.stack()
    assert tape.gradient(y, x) == 1


def test_an_eager_loop_does_not_copy_its_arrays():
    rows = wf.TensorArray(wf.float32, 1000).unstack(wf.ones([1000, 256]))
    allocator.reset_peak()
    _, rows = wf.while_loop(
        lambda i, _: i < 5, lambda i, a: (i + 1, a.write(i, -a.read(i))), (0, rows)
    )
    assert allocator.peak_bytes() - allocator.live_bytes() < 100_000
    assert rows.stack()[3:6, 0].numpy().tolist() == [-1, -1, 1]
    with pytest.raises(TypeError, match="`a` must stay a TensorArray"):
        wf.while_loop(lambda i, a: True, lambda i, a: (i, i), (0, rows))


def test_gradient_of_a_write_at_an_index_of_unknown_rank():
    @wf.function(input_signature=[wf.TensorSpec(None, wf.int32), wf.TensorSpec([3])])
    def slope(index, x):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = wf.TensorArray(wf.float32, 2, element_shape=[3]).write(index, x).read(0)
        return tape.gradient(y, x)

    assert slope(0, wf.ones([3])).numpy().tolist() == [1, 1, 1]
    assert slope(1, wf.ones([3])).numpy().tolist() == [0, 0, 0]


def test_an_eager_write_that_is_not_kept_changes_the_array():
    array = wf.TensorArray(wf.int32, 3)
    array.unstack([1, 2, 3])
    array.write(0, 4)
    stale = array.write(2, 9)
    array.scatter([1], [5]).mark_used()
    stale.mark_used()
    assert array.stack().numpy().tolist() == [4, 5, 3]
    array = wf.TensorArray(wf.int32, 3)
    array.split([1, 2, 3], [1, 1, 1])
    assert array.stack().numpy().tolist() == [[1], [2], [3]]


@pytest.mark.parametrize("autograph", [False, True])
def test_a_traced_write_that_is_not_kept_is_warned_of(autograph):
    def lose(x):
        array = wf.TensorArray(x.dtype, 1, element_shape=[])
        array.write(0, x).mark_used()
        array.write(0, x)
        return -array.stack() if autograph and x < 0 else array.stack()

    with pytest.warns(RuntimeWarning, match="is lost") as caught:
        assert wf.function(lose, autograph=autograph)(wf.constant(1)).numpy().tolist() == [0]
    line = lose.__code__.co_firstlineno + 3
    assert {(warning.filename, warning.lineno) for warning in caught} == {(__file__, line)}


def test_a_row_that_is_overwritten_has_no_derivative(run):
    def derivatives(indices, x):
        def scatter(x):
            return wf.TensorArray(x.dtype, 2).scatter(indices, x).stack()

        return wf.grad(lambda x: wf.reduce_sum(scatter(x) ** 2))(x), wf.jvp(scatter, [x], [x])[1]

    found = run(derivatives, [1, 0, 1], [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    assert found == ([[0, 0], [6, 8], [10, 12]], [[3, 4], [5, 6]])
