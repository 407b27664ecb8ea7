"""The math functions against NumPy and SciPy, where the ops' own samples do not reach."""

import numpy as np
import pytest
from scipy import special

import weirflow as wf

X = np.array([-7.3, -2.5, -0.5, -1e-9, 1e-300, 0.3, 1.5, 2.5, 26.0, 140.0])
POSITIVE = np.array([1e-3, 0.4, 1.0, 3.5, 30.0, 200.0])
CHANCES = np.array([0, 1e-300, 1e-20, 0.01, 0.24, 0.26, 0.5, 0.5 + 1e-9, 0.8, 1 - 1e-12, 1, 1.5])
SELU = 1.0507009873554805, 1.6732632423543772

CASES = {
    "math.erfinv": (special.erfinv, np.concatenate([CHANCES, -CHANCES])),
    "math.erfcinv": (special.erfcinv, CHANCES),
    "math.ndtri": (special.ndtri, CHANCES),
    "math.lgamma": (special.gammaln, X),
    "math.digamma": (special.digamma, X),
    "math.zeta": (special.zeta, POSITIVE[:5, None] + 1, POSITIVE),
    "math.polygamma": (special.polygamma, np.arange(4.0)[:, None], POSITIVE),
    "math.igamma": (special.gammainc, POSITIVE[:, None], POSITIVE),
    "math.igammac": (special.gammaincc, POSITIVE[:, None], POSITIVE),
    "math.betainc": (special.betainc, POSITIVE[:, None, None], POSITIVE[:, None], CHANCES[3:]),
    "math.bessel_i0": (special.i0, X),
    "math.bessel_i1": (special.i1, X),
    "math.lbeta": (lambda x: special.betaln(*x.T), POSITIVE.reshape(3, 2)),
    "math.log_sigmoid": (special.log_expit, X),
    "math.floor": (np.floor, X),
    "math.ceil": (np.ceil, X),
    "math.round": (np.round, X),
    "math.floordiv": (np.floor_divide, np.arange(-7, 8)[:, None], np.array([-3, -1, 2, 7])),
    "math.floormod": (np.mod, np.arange(-7, 8)[:, None], np.array([-3, -1, 2, 7])),
    "math.less": (np.less, X[:, None], X),
    "math.greater_equal": (np.greater_equal, X[:, None], X),
    "math.divide": (np.divide, np.arange(5), np.array(3)),
    "bitwise.left_shift": (np.left_shift, np.arange(-3, 3)[:, None], np.array([0, 5, 63])),
    "bitwise.right_shift": (np.right_shift, np.arange(-99, 99, 40)[:, None], np.array([0, 5, 99])),
    "nn.relu": (lambda x: np.maximum(x, 0), X),
    "nn.relu6": (lambda x: np.clip(x, 0, 6), X),
    "nn.leaky_relu": (lambda x: np.maximum(x, x * float(np.float32(0.2))), X),
    "nn.elu": (lambda x: np.where(x > 0, x, np.expm1(x)), X),
    "nn.selu": (lambda x: SELU[0] * np.where(x > 0, x, SELU[1] * np.expm1(x)), X),
    "nn.softplus": (lambda x: np.logaddexp(x, 0), X),
    "nn.softsign": (lambda x: x / (1 + abs(x)), X),
    "nn.gelu": (lambda x: x * special.ndtr(x), X),
    "nn.silu": (lambda x: x * special.expit(x), X),
    "nn.crelu": (lambda x: np.maximum(np.concatenate([x, -x]), 0), X),
}


@pytest.mark.parametrize("name", CASES)
def test_against_reference(name):
    namespace, function = name.split(".")
    reference, *inputs = CASES[name]
    got = getattr(getattr(wf, namespace), function)(*inputs)
    np.testing.assert_allclose(got.numpy(), reference(*inputs), rtol=1e-10, strict=True)


def test_strings_are_joined_and_compared():
    joined = wf.add(["a", "b"], "c")
    assert joined.numpy().tolist() == [b"ac", b"bc"]
    assert wf.equal(joined, "bc").numpy().tolist() == [False, True]
    assert wf.zeros_like(joined).numpy().tolist() == [b"", b""]


def test_add_n_takes_any_number_of_tensors():
    assert wf.add_n([wf.constant([1, 2])] * 1500).numpy().tolist() == [1500, 3000]


def test_saturate_cast():
    assert wf.saturate_cast([-300, 5, 300], wf.uint8).numpy().tolist() == [0, 5, 255]
    assert wf.saturate_cast(np.uint64([2**64 - 1]), wf.int64).numpy().tolist() == [2**63 - 1]
    assert wf.saturate_cast([1e9, -1e9], wf.float16).numpy().tolist() == [65504, -65504]


def test_clipping():
    np.testing.assert_allclose(wf.clip_by_norm([[3.0, 4], [0, 0]], 1.0, [1]), [[0.6, 0.8], [0, 0]])
    (a, nothing, b), norm = wf.clip_by_global_norm([[3.0, 4.0], None, 12.0], 6.5)
    assert nothing is None
    np.testing.assert_allclose([*a.numpy(), b, norm], [1.5, 2, 6, 13], rtol=1e-6)
    with pytest.raises(ValueError, match="broadcast to its own shape"):
        wf.clip_by_value(1.0, [0.0, 0.5], 2.0)


@pytest.mark.parametrize(
    ("name", "leading"), [("zeta", [2.5]), ("polygamma", [2.0]), ("betainc", [1.5, 0.7])]
)
def test_gradient_in_the_last_input(name, leading):
    def function(x):
        return getattr(wf.math, name)(*np.float64(leading), x)

    x = wf.constant([0.2, 0.6], wf.float64)
    with wf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    slope = (function(x + 1e-6) - function(x - 1e-6)) / 2e-6
    np.testing.assert_allclose(tape.gradient(y, x), slope, rtol=1e-6)


def test_order_predicates():
    assert wf.math.is_non_decreasing([[1, 1], [2, 3]]) and wf.math.is_strictly_increasing([])
    assert not wf.math.is_strictly_increasing([1, 1]) and not wf.math.is_non_decreasing([2, 1])


def test_an_overflow_inside_a_special_function_is_not_taken_for_plus_infinity():
    orders, exponents = np.array([200.0, 201.0]), np.array([1001.0, 1002.0])
    assert wf.math.polygamma(orders, 1.0).numpy().tolist() == [-np.inf, np.inf]
    assert wf.math.zeta(exponents, -0.01).numpy().tolist() == [-np.inf, np.inf]
    huge = np.float64(1e306)
    assert not np.isinf([wf.math.igamma(huge, 1.0), wf.math.betainc(huge, 1.0, 0.5)]).any()
