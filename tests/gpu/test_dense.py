"""Products and convolutions on a GPU, at sizes that reach each way of computing them."""

import ml_dtypes
import numpy as np
import pytest

import weirflow as wf
from weirflow.extend import ops
from weirflow_ops.dense.gpu import convolutions, products


def whole_numbers(shape, dtype):
    """Their sums of products are exact, in any order."""
    real, imag = np.random.default_rng(sum(shape)).integers(-4, 5, (2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_as_on_the_cpu(op, *inputs, **attrs):
    with wf.device("/cpu:0"):
        expected = op(*inputs, **attrs).numpy()
    with wf.device("/gpu:0"):
        found = op(*inputs, **attrs)
    assert "GPU" in found.device
    np.testing.assert_array_equal(found.numpy(), expected, strict=True)
    return expected


@pytest.fixture
def limits(monkeypatch):
    """Lowers the limits between the ways, so that small inputs reach those for large ones."""

    def change(module, **values):
        for name, value in values.items():
            monkeypatch.setattr(module, name, value)

    caches = products.wants_cublas, products._launch_of, convolutions._planned
    for cache in caches:
        cache.cache_clear()
    yield change
    for cache in caches:
        cache.cache_clear()


def assert_products(a, b, dtype):
    a, b = whole_numbers(a, dtype), whole_numbers(b, dtype)
    for flip_a, flip_b in np.ndindex(2, 2):
        x, y = a.swapaxes(-1, -2) if flip_a else a, b.swapaxes(-1, -2) if flip_b else b
        assert_as_on_the_cpu(ops.BatchMatMulV2, x, y, adj_x=bool(flip_a), adj_y=bool(flip_b))
        if a.ndim == b.ndim == 2:
            flips = {"transpose_a": bool(flip_a), "transpose_b": bool(flip_b)}
            assert_as_on_the_cpu(ops.MatMul, x, y, **flips)


@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        ((37, 4, 4), (37, 4, 4), "float32"),
        ((2, 1, 3, 2, 5), (4, 1, 5, 3), "float32"),
        ((19, 300), (300, 1), "float32"),
        ((1, 70), (70, 41), "float32"),
        ((1, 17000), (17000, 1), "float32"),
        ((3, 33), (33, 5), "complex64"),
        ((3, 33), (33, 5), "float16"),
        ((65, 70), (70, 67), "float32"),
        ((17, 230), (230, 70), "complex128"),
        ((2, 1, 33, 100), (2, 100, 20), "float64"),
    ],
)
def test_products(cupy, a, b, dtype):
    assert_products(a, b, dtype)


@pytest.mark.parametrize(("dtype", "rows"), [("int8", 3), ("int32", 80), ("int64", 3)])
def test_integers_wrap(cupy, dtype, rows):
    info, random = np.iinfo(dtype), np.random.default_rng(0)
    a, b = random.integers(info.min, info.max, (2, rows, 50), dtype)
    assert_as_on_the_cpu(ops.MatMul, a, b, transpose_b=True)


@pytest.mark.parametrize(
    "dtype", ["float16", ml_dtypes.bfloat16, "float32", "float64", "complex64", "complex128"]
)
def test_large_products_go_to_cublas(cupy, limits, dtype):
    limits(products, MOST_TILED=0, _MOST_UNTILED=0)
    for a, b in ((17, 5), (5, 19)), ((3, 17, 5), (5, 19)), ((2, 1, 17, 5), (3, 5, 19)):
        assert products.wants_cublas(products.product_of(a, b))
        assert_products(a, b, dtype)


def assert_convolution(x, filter, dtype="float32", is_depthwise=False, **attrs):
    name, suffix = ("Conv2D", "") if len(x) == 4 else ("Conv3D", "V2")
    name = "DepthwiseConv2dNative" if is_depthwise else name
    attrs = {"strides": [1] * len(x), "padding": "SAME", **attrs}
    images, weights = whole_numbers(x, dtype), whole_numbers(filter, dtype)
    y = assert_as_on_the_cpu(getattr(ops, name), images, weights, **attrs)
    dy = whole_numbers(y.shape, dtype)
    assert_as_on_the_cpu(getattr(ops, f"{name}BackpropInput{suffix}"), x, weights, dy, **attrs)
    assert_as_on_the_cpu(getattr(ops, f"{name}BackpropFilter{suffix}"), images, filter, dy, **attrs)


UNEVEN = {"strides": [1, 2, 3, 1], "dilations": [1, 2, 1, 1]}
PADDED = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 4, 1, 0, 3, 0, 0]}
WIDE = [
    ((2, 9, 8, 5), (3, 3, 5, 20), {}),
    ((3, 11, 7, 6), (3, 2, 6, 17), UNEVEN | PADDED),
    ((2, 6, 5, 32), (2, 2, 16, 36), {"padding": "VALID"}),
    ((2, 5, 4, 40), (1, 1, 20, 34), {}),
    ((1, 9, 9, 20), (1, 1, 20, 18), {"strides": [1, 2, 2, 1]}),
    ((2, 5, 4, 6, 3), (2, 3, 2, 3, 19), {"strides": [1, 2, 1, 2, 1]}),
]


@pytest.mark.parametrize(
    ("x", "filter", "attrs"),
    [
        *WIDE,
        ((1, 7, 7, 9), (3, 3, 9, 70), {}),
        ((2, 5, 6, 7), (3, 3, 5, 20), {"data_format": "NCHW"}),
        ((3, 20, 20, 1), (3, 3, 1, 2), {}),
        ((2, 9, 8, 6), (3, 2, 2, 9), UNEVEN),
        ((2, 9, 8, 5), (3, 3, 5, 1), {"is_depthwise": True}),
        ((2, 9, 8, 3), (2, 3, 3, 2), {"is_depthwise": True} | UNEVEN | PADDED),
        ((1, 0, 2, 3), (2, 2, 3, 4), PADDED),
        ((1, 3, 3, 0), (2, 2, 0, 4), {}),
        ((1, 2, 2, 3), (3, 3, 3, 4), {"padding": "VALID"}),
    ],
)
def test_convolutions(cupy, x, filter, attrs):
    assert_convolution(x, filter, **attrs)


@pytest.mark.parametrize(("x", "filter", "attrs"), WIDE)
def test_large_convolutions_go_to_cublas_in_chunks(counts, limits, x, filter, attrs):
    limits(products, MOST_TILED=0, _MOST_UNTILED=0)
    limits(convolutions, _MOST_PATCHES=700, _LEAST_UNFOLDED_WIDTH=0)
    assert_convolution(x, filter, **attrs)
    assert counts["library calls"] >= 2


def test_convolutions_with_long_indices(cupy, limits):
    limits(convolutions, _SHORT_INDICES=0)
    assert_convolution((3, 11, 7, 6), (3, 2, 6, 17), **UNEVEN)
