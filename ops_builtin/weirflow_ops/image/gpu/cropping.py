"""Cropping by boxes that are on the GPU. The gradient is a scatter of each sample's shares."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from weirflow.extend import DType, cuda, ops
from weirflow_ops.array.gpu.grouping import Groups
from weirflow_ops.array.gpu.words import Array, divisors
from weirflow_ops.image.gpu.resizing import from_float32

_KERNELS = cuda.Module(Path(__file__).with_suffix(".cu"))


def _sampling(crops: Array, boxes: Array, owners: Array, images: Array, method: str) -> list[Any]:
    """What a `Sample` is made of."""
    sizes = divisors(*crops.shape[1:])
    no_image = cuda.fault("A box is of image {}, but there are {} images.")
    not_finite = cuda.fault("Box {} is not finite.")
    return [sizes, boxes, owners, images.shape[:3], method == "nearest", no_image, not_finite]


@ops.CropAndResize.kernel(device="GPU", host=["crop_size"], capturable=True, widen=True)
def _(
    images: Array, boxes: Array, owners: Array, size: Any, method: str, extrapolation_value: float
) -> Array:
    y = cuda.output()
    sampling = _sampling(y, boxes, owners, images, method)
    _KERNELS.launch("crop", y.size, y, y.size, images, np.float32(extrapolation_value), *sampling)
    return y


@ops.CropAndResizeGradImage.kernel(device="GPU", host=["image_size"], capturable=True, widen=True)
def _(grads: Array, boxes: Array, owners: Array, shape: np.ndarray, T: DType, method: str) -> Array:
    total, neighbours = cuda.zeros(shape.tolist(), "float32"), 1 if method == "nearest" else 4
    pixels = cuda.empty((neighbours, *grads.shape[:3]), "int64")
    shares = cuda.empty((neighbours, *grads.shape), "float32")
    sampling = _sampling(grads, boxes, owners, total, method)
    _KERNELS.launch("share_out", grads.size, pixels, shares, grads.size, grads, *sampling)
    groups = Groups(pixels, pixels.size, (math.prod(total.shape[:3]),))
    return from_float32(groups.combine(total, shares, "Add"), T)
