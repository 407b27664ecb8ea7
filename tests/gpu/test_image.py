"""Resizing, cropping and suppressing boxes on a GPU, over several blocks."""

import numpy as np
import pytest

import weirflow as wf
from gpu.agreement import agrees, is_refused, sprinkled

pytestmark = pytest.mark.usefixtures("cupy")

SIZES = [(40, 50), (3, 2), (23, 5), (1, 1)]
ALIGNMENTS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


def uniform(*shape, low=1.0, high=2.0):
    return np.random.default_rng(sum(shape)).uniform(low, high, shape).astype("float32")


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_resizing(size):
    images, grads = uniform(2, 17, 13, 3), uniform(2, *size, 3)
    for form in ALIGNMENTS:
        for kind in ["Bilinear", "Bicubic", "Area"][: 3 - ("half_pixel_centers" in form)]:
            agrees(f"Resize{kind}", images, size, tolerance=1e-5, **form)
            agrees(f"Resize{kind}Grad", grads, images, tolerance=1e-4, **form)
        for pixels in images, uniform(2, 17, 13, 4), (100 * images).astype("uint8"):
            agrees("ResizeNearestNeighbor", pixels, size, **form)
        agrees("ResizeNearestNeighborGrad", grads, [17, 13], **form)


@pytest.mark.parametrize("kernel_type", ["lanczos3", "triangle"])
def test_a_nan_spreads_no_further_than_the_filter(kernel_type):
    images, placement = sprinkled(uniform(2, 40, 30, 2), np.nan), np.float32([[0.4, 1.5], [3, -2]])
    agrees("ScaleAndTranslate", images, [22, 40], *placement, kernel_type=kernel_type)
    grads = sprinkled(uniform(2, 22, 40, 2), np.nan)
    agrees("ScaleAndTranslateGrad", grads, images, *placement, kernel_type=kernel_type)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(7, 5), (1, 1)], ids=str)
def test_cropping(method, size):
    images, boxes = uniform(3, 9, 11, 3), uniform(30, 4, low=-0.2, high=1.2)
    boxes[0], owners = (0, 0, 1, 1), np.arange(30, dtype="int32") % 3
    agrees("CropAndResize", images, boxes, owners, size, method=method, extrapolation_value=-1.0)
    given = uniform(30, *size, 3), boxes, owners, images.shape
    agrees("CropAndResizeGradImage", *given, T=wf.float32, method=method)


def test_bad_boxes():
    images, boxes, owners = uniform(3, 9, 11, 3), uniform(30, 4) - 1, np.zeros(30, "int32")
    for bad in -1, 3:
        is_refused("3 images", "CropAndResize", images, boxes, sprinkled(owners, bad), [2, 2])
    for bad in np.nan, np.inf:
        given = sprinkled(boxes, bad), owners
        is_refused("not finite", "CropAndResize", images, *given, [2, 2])
        grads = uniform(30, 2, 2, 3)
        is_refused(
            "not finite", "CropAndResizeGradImage", grads, *given, images.shape, T=wf.float32
        )


@pytest.mark.parametrize("count", [70, 1100])
def test_suppression(count):
    boxes = uniform(count, 4)
    scores = sprinkled(uniform(count, low=-1).round(1), np.nan, np.inf, -0.0)
    agrees("NonMaxSuppressionV3", boxes, scores, 30, 0.1, -0.5)
    agrees("NonMaxSuppressionV4", boxes, scores, 99, 0.0, 1.5, pad_to_max_output_size=True)
    agrees("NonMaxSuppressionV5", boxes, uniform(count), 12, 0.5, 0.2, 0.3, tolerance=1e-5)
    is_refused("iou_threshold", "NonMaxSuppressionV2", boxes, scores, 3, 1.5)
