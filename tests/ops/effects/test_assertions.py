import numpy as np
import pytest

import weirflow as wf

debugging, Invalid = wf.debugging, wf.errors.InvalidArgumentError


def blind(function, dtype=wf.float32):
    """The function, traced without knowing even the rank of its argument."""

    def body(x):
        function(x)

    return wf.function(body, input_signature=[wf.TensorSpec(None, dtype)], autograph=False)


@pytest.mark.parametrize(
    ("name", "others", "good", "bad"),
    [
        ("equal", [1.0], 1.0, 2.0),
        ("none_equal", [1.0], 2.0, 1.0),
        ("less", [1.0], 0.0, 1.0),
        ("less_equal", [1.0], 1.0, np.nan),
        ("greater", [1.0], 2.0, 1.0),
        ("greater_equal", [1.0], 1.0, 0.0),
        ("near", [1.0], 1.0000001, 1.001),
        ("positive", [], 1.0, 0.0),
        ("negative", [], -1.0, 0.0),
        ("non_negative", [], 0.0, -1.0),
        ("non_positive", [], 0.0, 1.0),
    ],
)
@pytest.mark.parametrize("namespace", [debugging, wf.compat.v1])
def test_comparisons(namespace, name, others, good, bad):
    def check(x):
        getattr(namespace, f"assert_{name}")(x, *others, message="my words")

    for run in (check, blind(check)):
        run(wf.constant([good, good]))
        with pytest.raises(Invalid, match="my words"):
            run(wf.constant([good, bad]))


def test_a_failure_that_is_known_raises_while_tracing():
    with pytest.raises(Invalid, match=r"fails first at \[\[1\]\]"):
        wf.function(lambda: debugging.assert_equal([1, 2], [1, 3])).get_concrete_function()


def test_assert_shows_its_data():
    data = ["note", wf.range(9), np.float16(1.5), wf.constant(-2.5, wf.bfloat16), True, None]
    with pytest.raises(
        Invalid, match=r"\[note\] \[0 1 2\.\.\.\] \[1.5\] \[-2.5\] \[True\] \[None\]"
    ):
        debugging.Assert(False, data)
    with pytest.raises(Invalid, match="xxx"):
        debugging.Assert(False, ["x" * 10_000, wf.range(10_000)], summarize=-1)


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        (lambda x: debugging.assert_rank(x, 2), (1, 1), (1,)),
        (lambda x: debugging.assert_rank_at_least(x, 1), (1, 1), ()),
        (lambda x: debugging.assert_rank_in(x, (0, 2)), (), (1,)),
        (lambda x: debugging.assert_shapes([(x, ("N", "N"))]), (2, 2), (2, 3)),
        (lambda x: debugging.assert_shapes([(x, ("N", None))]), (2, 3), (2,)),
        (lambda x: debugging.assert_shapes([(x, (..., 3))]), (4, 2, 3), (3, 2)),
        (lambda x: debugging.assert_shapes([(x, ())]), (), (2,)),
        (lambda x: debugging.assert_shapes([([1, 2], "N"), (x, "N")]), (2,), ()),
    ],
)
def test_shapes(check, good, bad):
    for run, error in ((check, ValueError), (blind(check), Invalid)):
        run(wf.zeros(good))
        with pytest.raises(error):
            run(wf.zeros(bad))


def test_dtypes():
    assert debugging.assert_same_float_dtype([wf.constant(1.0)]) is wf.float32
    with pytest.raises(TypeError, match="int32"):
        debugging.assert_type(1, wf.float32)
    with pytest.raises(TypeError, match="integers"):
        debugging.assert_integer(1.0)


def test_check_numerics_checks_the_gradient_too():
    x = wf.constant(0.0)
    with wf.GradientTape() as tape:
        tape.watch(x)
        y = wf.sqrt(debugging.check_numerics(x, "the root"))
    with pytest.raises(Invalid, match="gradient of: the root : Tensor had Inf"):
        tape.gradient(y, x)


def test_assert_shapes_takes_a_constant_shape_in_a_function():
    check = wf.function(lambda x: wf.debugging.assert_shapes([(x, wf.constant([2, 3]))]))
    check(wf.ones([2, 3]))
    with pytest.raises(ValueError, match="must have size 3"):
        check(wf.ones([2, 4]))
