"""Convolutions. Small whole numbers make every order of summation exact."""

import functools

import numpy as np
import pytest

import weirflow as wf
from weirflow.extend import ops
from weirflow_ops.dense.windows import Window

random = np.random.default_rng(0)


def whole(*shape, dtype=np.float32):
    return random.integers(-3, 4, shape).astype(dtype)


def check_three_kernels(x, w, is_depthwise=False, **attrs):
    """The native kernels against the NumPy ones."""
    ones, data_format = (1,) * x.ndim, "NHWC" if x.ndim == 4 else "NDHWC"
    attrs = {"strides": ones, "dilations": ones, "data_format": data_format} | attrs
    name = "DepthwiseConv2dNative" if is_depthwise else f"Conv{x.ndim - 2}D"
    forward, of_input, of_filter = (
        getattr(ops, name + (kind and f"Backprop{kind}{'V2' * (x.ndim == 5)}"))
        for kind in ("", "Input", "Filter")
    )
    window = Window(attrs, is_depthwise)
    y = window.convolve(x, w)
    dy, case = whole(*y.shape, dtype=x.dtype), (x.shape, w.shape, attrs)
    assert np.array_equal(forward(x, w, **attrs), y), case
    dx, dw = of_input(x.shape, w, dy, **attrs), of_filter(x, w.shape, dy, **attrs)
    assert np.array_equal(dx, window.input_gradient(x.shape, w, dy)), case
    assert np.array_equal(dw, window.filter_gradient(x, w.shape, dy)), case


def test_against_the_definition():
    x, w = whole(2, 7, 8, 3), whole(3, 2, 3, 5)
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ..., ::2]
    want = np.einsum("nhwcij,ijco->nhwo", windows, w)
    assert np.array_equal(wf.nn.conv2d(x, w, [2, 1], "SAME", dilations=[1, 2]), want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("spatial", "is_depthwise"), [(2, False), (2, True), (3, False)])
def test_random_geometries(dtype, spatial, is_depthwise):
    for _ in range(40):
        taps, dilations, strides = random.integers(1, 4, (3, spatial)).tolist()
        sizes = (np.array(taps) - 1) * dilations + random.integers(1, 14 - 3 * spatial, spatial)
        groups = 1 if is_depthwise else random.choice([1, 1, 2])
        depth = random.choice([1, 3, 10, 17])
        count = random.choice([1, 1, 2] if is_depthwise else [1, 4, 10, 24, 33])
        attrs = {"padding": ["SAME", "VALID", "EXPLICIT"][random.integers(5 - spatial)]}
        if attrs["padding"] == "EXPLICIT":
            attrs["explicit_paddings"] = [0, 0, *random.integers(0, 4, 4).tolist(), 0, 0]
        x = whole(2, *sizes, groups * depth, dtype=dtype)
        w = whole(*taps, depth, groups * count, dtype=dtype)
        steps = {"strides": (1, *strides, 1), "dilations": (1, *dilations, 1)}
        check_three_kernels(x, w, is_depthwise, **attrs, **steps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (1, 2), (1, 8), (2, 1), (3, 4), (4, 4)])
def test_narrow_groups_around_every_tile_edge(dtype, inputs, outputs):
    for groups in 2, 3, 4, 7, 8, 16, 17, 18, 33, 64, 83:
        taps, dilations, strides = random.integers(1, 4, (3, 2)).tolist()
        strides = strides if groups % 2 else [1, 1]
        sizes = (np.array(taps) - 1) * dilations + random.integers(1, [4, 14])
        x = whole(2, *sizes, groups * inputs, dtype=dtype)
        w = whole(*taps, inputs, groups * outputs, dtype=dtype)
        attrs = {"strides": (1, *strides, 1), "dilations": (1, *dilations, 1)}
        paddings = [0, 0, *random.integers(0, 5, 4).tolist(), 0, 0]
        check_three_kernels(x, w, padding="EXPLICIT", explicit_paddings=paddings, **attrs)


def test_filter_gradients_over_many_pixels():
    check_three_kernels(whole(3, 40, 41, 1), whole(3, 3, 1, 10), padding="SAME")
    check_three_kernels(whole(3, 40, 41, 11), whole(3, 3, 11, 1), True, padding="SAME")


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("depth", "count"), [(16, 32), (19, 43), (130, 70)])
def test_winograd(padding, depth, count):
    check_three_kernels(whole(2, 13, 14, depth), whole(3, 3, depth, count), padding=padding)


def test_winograd_makes_no_nan_of_an_infinity():
    x, w = np.ones((1, 16, 16, 16), np.float32), np.ones((3, 3, 16, 16), np.float32)
    x[0, 5, 6, 0] = np.inf
    want = np.full((1, 14, 14, 16), 144, np.float32)
    want[0, 3:6, 4:7] = np.inf
    assert np.array_equal(wf.nn.conv2d(x, w, 1, "VALID"), want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_constant", [False, True])
def test_winograd_is_finite_exactly_where_the_direct_sum_is(dtype, is_constant):
    """A few columns of the filter are too few for Winograd's method, and are summed directly."""
    most = np.finfo(dtype).max
    x, w = whole(1, 14, 16, 19, dtype=dtype), whole(3, 3, 19, 21, dtype=dtype)
    level, edge = np.ones_like(x), np.zeros_like(w)
    edge[:, 0], edge[:, 2] = 1, -1  # Its products overflow, but its transforms cancel.
    cases = [(level * most**part, edge * most ** (1.02 - part)) for part in (0.1, 0.51, 0.9)]
    cases += [(x * (most / 3.5), w / most), (x / most, w * (most / 3.5))]  # The other way round.
    for odd in np.inf, -np.inf, np.nan, most:
        for at in (0, 0, 0, 0), (-1, -1, -1, -1), (0, 1, 2, 17):
            cases += [(x.copy(), w), (x, w.copy())]
            cases[-2][0][at] = cases[-1][1][at] = odd
    for x, w in cases:
        convolve = functools.partial(wf.nn.conv2d, filters=w, strides=1, padding="VALID")
        got = (wf.function(convolve, autograph=False) if is_constant else convolve)(x).numpy()
        want = np.concatenate([convolve(x, filters=part) for part in np.split(w, 3, 3)], 3)
        assert np.array_equal(np.isfinite(got), np.isfinite(want))


@pytest.mark.parametrize("depth", [3, 16])
def test_constant_filters_with_a_bias_give_the_same_bits(depth):
    x, w, bias = (
        random.standard_normal(shape, np.float32)
        for shape in [(1, 15, 14, depth), (3, 3, depth, 28), 28]
    )

    def fused(x):
        return ops._Conv2DAdd(x, w, bias, strides=[1] * 4, padding="SAME", activation="relu")

    assert np.array_equal(fused(x), np.maximum(wf.nn.conv2d(x, w, 1, "SAME").numpy() + bias, 0))
    assert np.array_equal(wf.function(fused)(x), fused(x))


@pytest.mark.parametrize("spatial", [1, 2, 3])
def test_transposed_convolutions_are_adjoint(spatial):
    x, w = whole(2, *[5] * spatial, 3), whole(*[2] * spatial, 3, 4)
    y = wf.nn.convolution(x, w, 2, "SAME").numpy()
    dy = whole(*y.shape)
    dx = wf.nn.conv_transpose(dy, w, x.shape, 2).numpy()
    assert np.vdot(y, dy) == np.vdot(x, dx)

    data_format = "NC" + "DHW"[-spatial:]
    x, y, dx, dy = (np.moveaxis(array, -1, 1) for array in (x, y, dx, dy))
    assert np.array_equal(wf.nn.convolution(x, w, 2, "SAME", data_format), y)
    assert np.array_equal(wf.nn.conv_transpose(dy, w, x.shape, 2, "SAME", data_format), dx)


def test_several_batch_axes():
    x, w = whole(2, 3, 6, 2), whole(3, 2, 4)
    want = [wf.nn.conv1d(images, w, 2, "VALID").numpy() for images in x]
    assert np.array_equal(wf.nn.conv1d(x, w, 2, "VALID"), want)


def test_separable_and_atrous_convolutions_are_plain_ones():
    x, depthwise, pointwise = whole(1, 6, 6, 2), whole(2, 2, 2, 3), whole(1, 1, 6, 4)
    w = np.einsum("hwcm,cmo->hwco", depthwise, pointwise.reshape(2, 3, 4))
    got = wf.compat.v1.nn.separable_conv2d(x, depthwise, pointwise, [1] * 4, "SAME", rate=[2, 2])
    assert np.array_equal(got, wf.nn.atrous_conv2d(x, w, 2, "SAME"))


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, 2, 2, 1), {}, "channels"),
        ((6, 6, 3, 1), {}, "too large"),
        ((0, 2, 3, 1), {}, "Cannot slide"),
        ((2, 2, 3), {}, "rank 4"),
        ((2, 2, 3, 1), {"strides": [2, 1, 1, 1]}, "strides"),
        ((2, 2, 3, 1), {"dilations": 2**40}, "dilations"),
        ((2, 2, 3, 1), {"padding": "same"}, "padding"),
        ((2, 2, 3, 1), {"padding": [[0, 0], [-1, 0], [0, 0], [0, 0]]}, "explicit_paddings"),
        ((2, 2, 3, 1), {"data_format": "NWC"}, "data_format"),
    ],
)
def test_bad_arguments_are_named(shape, options, message):
    options = {"strides": 1, "padding": "VALID"} | options
    with pytest.raises((ValueError, wf.errors.InvalidArgumentError), match=message):
        wf.nn.conv2d(whole(1, 4, 4, 3), whole(*shape), **options)
