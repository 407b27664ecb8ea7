"""What an op package gets from `elementwise`."""

import functools

import numpy as np
import pytest

import weirflow as wf
from weirflow.extend import FLOATS, INDICES, elementwise, scalar
from weirflow.testing import check_op


@elementwise("TestMish(x: T, *, beta: float = 1.0) -> y: T", types={"T": FLOATS})
def mish(x, *, beta):
    """x * tanh(softplus(beta * x))."""
    return x * scalar.tanh(scalar.log1p(scalar.exp(beta * x)))


@elementwise("TestPolar(x: T, y: T) -> radius: T, angle: T", types={"T": FLOATS}, domain=(0.5, 2))
def polar(x, y):
    """Polar coordinates."""
    return scalar.sqrt(scalar.fma(x, x, y**2)), scalar.copysign(scalar.atan2(abs(y), x), y)


@elementwise("TestShare(x: T, y: T) -> z: T", types={"T": INDICES}, domain=(0.5, 2))
def share(x, y):
    """x // y."""
    return x // y


@pytest.mark.parametrize("op", [mish, polar, share], ids=lambda op: op.name)
def test_the_derived_rules_pass_the_generic_check(op):
    check_op(op)


def test_attributes_reach_the_expression():
    x = np.linspace(-3, 3, 11)
    for beta in (1.0, 2.5):
        np.testing.assert_allclose(mish(x, beta=beta), x * np.tanh(np.log1p(np.exp(beta * x))))


def test_half_precision_rounds_once():
    x = np.linspace(-3, 3, 101).astype(np.float16)
    np.testing.assert_array_equal(mish(x), mish(np.float32(x)).numpy().astype(np.float16))


def test_an_op_that_can_fail_is_not_total():
    assert polar.traits.total and polar.traits.elementwise
    assert not share.traits.total
    with pytest.raises(wf.errors.InvalidArgumentError, match="division by zero"):
        share([1], [0])


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: x if x > 0 else -x, "scalar.select"),
        (lambda x: float(x), "weirflow.extend.scalar"),
        (lambda x: x > 0, "gives bool where its signature says float32"),
        (lambda x: x + scalar.cast(x, wf.int32), "float32 and int32"),
    ],
)
def test_mistakes_in_an_expression_are_explained(function, advice):
    mistaken = elementwise("TestMistake(x: T) -> y: T", types={"T": FLOATS})(function)
    with pytest.raises(TypeError, match=advice):
        mistaken(1.0)


def test_attributes_reach_decorated_functions_and_parameters_with_defaults():
    def decorated(function):
        return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))

    @elementwise("TestScaled(x: T, *, factor: float = 1.0) -> y: T", types={"T": FLOATS})
    @decorated
    def scaled(x, factor=1.0):
        return x * factor

    scaled.partials(lambda d, x, y, factor=1.0: d * factor)
    value, slope = wf.value_and_grad(lambda x: scaled(x, factor=3.0))(2.0)
    assert (float(value), float(slope)) == (6, 3)
