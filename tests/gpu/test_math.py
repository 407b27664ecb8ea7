"""Complex numbers and special functions on a GPU."""

import itertools

import numpy as np
import pytest

import weirflow as wf
from gpu.agreement import agrees, on_gpu, whole_numbers
from weirflow.extend import ops

pytestmark = [pytest.mark.usefixtures("cupy"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

SIZES = [0.0, 1e-25, 1e-4, 0.3, 1.0, 1.0001, 2.5, 30.0, 89.0, 1e20]
FUNCTIONS = "Exp Expm1 Log Sqrt Sign Sin Cos Tan Asin Acos Atan Asinh Acosh"


def plane(sizes, dtype):
    """Every pair of these, with either sign, so both sides of every branch cut."""
    parts = np.array([sign * size for size in sizes for sign in (1, -1)])
    z = np.empty((len(parts), len(parts)), dtype)
    z.real, z.imag = parts[:, None], parts
    return z.ravel()


def agrees_in_each_part(name, *inputs, ulps=16):
    """Within some units in the last place of the larger part."""
    (found,), wanted = on_gpu(name, *inputs), getattr(ops, name)(*inputs).numpy()
    parts, wanted_parts = (np.stack([z.real, z.imag], -1) for z in (found, wanted))
    scale = np.abs(np.nan_to_num(wanted_parts, posinf=0, neginf=0)).max(-1, keepdims=True)
    fits = np.isclose(parts, wanted_parts, 0, ulps * np.spacing(scale), equal_nan=True).all(-1)
    given = [np.broadcast_to(x, fits.shape)[~fits] for x in inputs]
    assert fits.all(), (name, given, found[~fits], wanted[~fits])


@pytest.mark.parametrize(
    ("name", "dtype"), list(zip(FUNCTIONS.split(), itertools.cycle(["complex64", "complex128"])))
)
def test_functions_over_the_plane(name, dtype):
    agrees_in_each_part(name, plane(SIZES, dtype))


def test_quotients_and_powers():
    z = plane([0, 1e-25, 0.3, 2, 1e25], "complex64")
    agrees_in_each_part("RealDiv", z[:, None], z)
    exponents = np.array([0, 1, 2, 3, 12, -1, -6, 0.5, 101, 1j, -0.3 + 2j])
    agrees_in_each_part("Pow", plane([0, 0.3, 1, 2], "complex128")[:, None], exponents, ulps=2000)


@pytest.mark.parametrize(
    "shapes",
    [
        [(700,), (), (700,)],
        [(1, 1), (), (1,)],
        [(30, 1), (1, 40), (30, 40)],
        [(2, 3, 4, 5), (2, 3, 1, 1), (4, 5)],
        [(3, 1, 5, 1, 7), (4, 1, 1, 7), (3, 4, 1, 1, 1)],
    ],
    ids=str,
)
def test_broadcasts(shapes):
    first, second, third = (whole_numbers(shape, "complex64") for shape in shapes)
    agrees("SelectV2", first.real > 0, second, third)


def test_casts():
    z = whole_numbers((300,), "complex64") * np.float32(0.75)
    for dtype in "bool", "int16", "float16", "float64", "complex128":
        agrees("Cast", z, DstT=dtype)
    for dtype in "bool", "int64", "float16":
        agrees("Cast", z.real.astype(dtype), DstT="complex64")
    agrees("Cast", np.complex64([1e9, -1e9, np.nan]), DstT="int16")


def test_a_complex_variable_is_updated_where_it_is():
    z = whole_numbers((40, 9), "complex64")
    with wf.device("/gpu:0"):
        variable = wf.Variable(z)
        variable.assign_add(variable * variable)
        variable.assign_sub(wf.add_n([z, z, z]))
        assert "GPU" in variable.read_value().device
    np.testing.assert_array_equal(variable.numpy(), z * z - 2 * z)


ARGUMENTS = np.array([np.nan, -np.inf, -3, -2.5, 0, 1e-9, 0.4, 1, 2, 3.5, 24, 26, 150, np.inf])


@pytest.mark.parametrize("name", ["Zeta", "Polygamma", "Igamma", "Igammac", "IgammaGradA"])
def test_special_functions(name):
    first = ARGUMENTS[: -2 if name == "Polygamma" else -1, None]
    margin = 1e-6 if name == "IgammaGradA" else 1e-14  # Terms of 1 / a cancel.
    agrees(name, first, np.r_[ARGUMENTS, 1e300], tolerance=1e-11, margin=margin)


def test_incomplete_beta():
    x = np.array([np.nan, -0.1, 0, 1e-9, 0.3, 0.5, 0.99, 1, 1.1])
    agrees("Betainc", ARGUMENTS[:-1, None, None], ARGUMENTS[:-1, None], x, tolerance=1e-11)


@pytest.mark.parametrize("name", ["BesselI0e", "BesselI1e"])
def test_bessel_functions(name):
    agrees(name, np.r_[ARGUMENTS, np.linspace(-60, 60, 601)], tolerance=1e-14, margin=0)
