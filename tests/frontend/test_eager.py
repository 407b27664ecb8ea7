"""Conversion and operators, by TensorFlow's rules for dtypes."""

import operator

import numpy as np
import pytest

import weirflow as wf


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, wf.int32),
        (2**31, wf.int64),
        ([1, -(2**31) - 1], wf.int64),
        ([1, 2.5], wf.float32),
        ([], wf.float32),
        (1j, wf.complex128),
        ([True], wf.bool),
        ("text", wf.string),
        (np.float64(1), wf.float64),
        ([np.ones(2, np.int8)] * 2, wf.int32),
        (range(3), wf.int32),
        (wf.TensorShape([2, 3]), wf.int32),
    ],
    ids=str,
)
def test_the_dtype_of_a_python_value(value, dtype):
    assert wf.constant(value).dtype is wf.convert_to_tensor(value).dtype is dtype


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [
        (1.5, wf.int32, "int32"),
        (300, wf.uint8, "cannot hold"),
        (-1, wf.uint64, "cannot hold"),
        (2**64, None, "64 bits"),
        (1j, wf.float32, "float32"),
        ("1", wf.int32, "int32"),
        (1, wf.string, "string"),
        ([[1], [1, 2]], None, "differ in length"),
        ([1, None], None, "NoneType"),
        ([1, "a"], None, "all of one kind"),
        ({}, None, "dict"),
    ],
    ids=str,
)
def test_conversion_never_changes_a_value_silently(value, dtype, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wf.constant(value, dtype)


def test_a_constant_fills_or_takes_a_shape():
    assert wf.constant(7, shape=[1, 2]).numpy().tolist() == [[7, 7]]
    assert wf.constant([1, 2], shape=[2, 1]).numpy().tolist() == [[1], [2]]
    with pytest.raises(TypeError, match="do not fill"):
        wf.constant([1, 2], shape=[3])


def test_lists_may_hold_tensors_and_variables():
    mixed = wf.convert_to_tensor([[wf.constant(1, wf.int64), 2], [3, wf.Variable(np.int64(4))]])
    np.testing.assert_array_equal(mixed, np.array([[1, 2], [3, 4]], np.int64), strict=True)


ARITHMETIC = "add sub mul truediv floordiv mod pow lt le gt ge eq ne"


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *[(name, dtype) for name in ARITHMETIC.split() for dtype in (np.float64, np.int32)],
        *[(name, dtype) for name in ("and_", "or_", "xor") for dtype in (np.int32, np.bool_)],
    ],
)
def test_operators_take_anything_on_either_side(name, dtype):
    function, a, b = getattr(operator, name), np.array([7, 1], dtype), dtype(2)
    for x in (wf.constant(a), wf.Variable(a)):
        for y in (wf.constant(b), wf.Variable(b), b, b.item(), np.array([b]), [b.item()]):
            assert wf.is_tensor(function(x, y)) and wf.is_tensor(function(y, x))
            np.testing.assert_allclose(function(x, y), function(a, b), strict=True)
            np.testing.assert_allclose(function(y, x), function(b, a), strict=True)


def test_a_python_number_is_not_rounded_on_its_way():
    assert (wf.constant(0.0, wf.float64) + 0.1).numpy() == 0.1
    assert (wf.constant(0, wf.int64) + (2**60 + 1)).numpy() == 2**60 + 1


def test_dtypes_are_never_promoted():
    small = wf.constant(1, wf.uint8)
    assert small + 1 == 2  # What is remembered of this call must not let the next ones through.
    for other in (wf.constant(1), 1.5, 300):
        with pytest.raises(wf.errors.InvalidArgumentError, match=r"test_eager.py:\d+.*uint8"):
            small + other


def test_comparing_with_what_is_no_tensor():
    x = wf.constant(1)
    assert (x == None, x != "one", x == object()) == (False, True, False)  # noqa: E711


def test_tensors_have_a_length_and_unpack():
    first, second = wf.constant([[1, 2], [3, 4]])
    assert len(first) == 2 and 4 in second
    with pytest.raises(TypeError, match="scalar"):
        iter(first[0])


def test_raw_ops_take_keywords_and_name_their_outputs():
    result = wf.raw_ops.TopKV2(input=[1, 3, 2], k=1)
    assert (result.values[0], result.indices[0]) == (3, 1)


def test_integers_beyond_int64():
    assert wf.constant([2**64 - 1, 0], wf.uint64).numpy().tolist() == [2**64 - 1, 0]
    assert wf.constant(2.0, wf.float64) * 10**30 == 2e30
