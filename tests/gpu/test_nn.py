"""Softmax and pooling on a GPU, at sizes that reach each of their paths."""

import numpy as np
import pytest

from gpu.agreement import agrees, is_refused, on_gpu, sprinkled, whole_numbers

pytestmark = pytest.mark.usefixtures("cupy")


@pytest.mark.parametrize("shape", [(300, 3), (70, 10), (9, 127), (6, 700), (6, 16500)], ids=str)
def test_softmax(shape):
    x, labels = whole_numbers(shape, low=-90, high=90) / 8, whole_numbers(shape[:1], "int32", 0, 3)
    x[0, :-1], x[1], x[2, -1], x[3, 1], x[4] = -np.inf, -np.inf, np.nan, np.inf, x[4] + 1000
    labels[-1] = shape[1] - 1
    agrees("Softmax", x, tolerance=1e-5)
    agrees("LogSoftmax", x, tolerance=1e-5, margin=1e-6)
    agrees("SparseSoftmaxCrossEntropyWithLogits", x, labels, tolerance=1e-5, margin=1e-6)


@pytest.mark.parametrize("shape", [(3, 9, 37), (2, 600, 17)], ids=str)
def test_softmax_of_columns(shape):
    x = sprinkled(whole_numbers(shape), np.nan, -np.inf)
    agrees("_SoftmaxAlong", x, axis=1, tolerance=1e-5)


@pytest.mark.parametrize(("classes", "label"), [(5, 5), (5, -1), (0, 0), (17000, 2**31 - 1)])
def test_a_bad_label(classes, label):
    message = f"Label {label} is out of range for {classes} classes"
    logits, labels = np.zeros((2, classes), np.float32), np.array([0, label], np.int32)
    is_refused(message, "SparseSoftmaxCrossEntropyWithLogits", logits, labels)


WINDOWS = [
    ("NHWC", (2, 11, 9, 5), (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
    ("NHWC", (2, 11, 9, 5), (1, 2, 1, 1), (1, 3, 4, 1), "VALID"),
    ("NCHW", (2, 5, 11, 9), (1, 1, 4, 3), (1, 1, 1, 2), "SAME"),
    ("NHWC", (2, 5, 4, 12), (1, 1, 1, 3), (1, 1, 1, 3), "VALID"),
    ("NHWC", (2, 5, 4, 3), (1, 1, 1, 1), (1, 1, 1, 1), "VALID"),
    ("NHWC", (2, 2, 4, 3), (1, 3, 2, 1), (1, 1, 1, 1), "VALID"),
    ("NCHW", (3, 5, 7, 7), (1, 1, 7, 7), (1, 1, 1, 1), "VALID"),
    ("NHWC", (3, 7, 7, 5), (1, 6, 9, 1), (1, 7, 7, 1), "SAME"),
    ("NHWC", (2, 3, 4, 5), (1, 2**30, 2, 1), (1, 1, 2**30, 1), "SAME"),
    ("NDHWC", (2, 5, 6, 7, 3), (1, 2, 3, 2, 1), (1, 1, 2, 3, 1), "SAME"),
    ("NCDHW", (2, 3, 5, 6, 7), (1, 1, 3, 1, 2), (1, 1, 2, 1, 1), "VALID"),
]


@pytest.mark.parametrize(("order", "shape", "ksize", "strides", "padding"), WINDOWS, ids=str)
def test_pools(order, shape, ksize, strides, padding):
    window = {"ksize": ksize, "strides": strides, "padding": padding}
    attrs, suffix = {**window, "data_format": order}, "3D" if "D" in order else ""
    x = sprinkled(whole_numbers(shape), np.nan, np.nan, -np.inf)
    y = assert_max_pools(suffix, x, attrs)
    agrees(f"AvgPool{suffix}", x, **attrs, tolerance=1e-6)
    agrees(f"AvgPool{suffix}Grad", shape, whole_numbers(y.shape, low=0), **attrs, tolerance=1e-6)
    for is_counted in (False, True) if order == "NHWC" else ():
        agrees("MaxPoolWithArgmax", x, **window, include_batch_in_index=is_counted)


def test_explicit_padding():
    steps = {"ksize": (1, 3, 4, 1), "strides": (1, 2, 1, 1)}
    padding = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, 2, 1, 0, 3, 0, 0)}
    assert_max_pools("", whole_numbers((2, 6, 5, 3)), steps | padding)


def assert_max_pools(suffix, x, attrs):
    (y,) = on_gpu(f"MaxPool{suffix}", x, **attrs)
    agrees(f"MaxPool{suffix}", x, **attrs)
    agrees(f"MaxPool{suffix}Grad", x, y, whole_numbers(y.shape), **attrs)
    agrees(f"MaxPool{suffix}GradGrad", x, y, whole_numbers(x.shape, high=999), **attrs)
    return y
