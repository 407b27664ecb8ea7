"""Image functions against hand-worked answers, NumPy and `colorsys`."""

import colorsys

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

import weirflow as wf
from weirflow import image

IMAGES = np.random.default_rng(0).uniform(size=(2, 6, 8, 3)).astype(np.float32)
METHODS = ["bilinear", "nearest", "bicubic", "area", "lanczos3", "gaussian", "mitchellcubic"]


def test_where_pixels_lie():
    ramp, old = np.float32([0, 6]).reshape(1, 1, 2, 1), wf.compat.v1.image.resize_bilinear
    assert_allclose(np.ravel(image.resize(ramp, [1, 4])), [0, 1.5, 4.5, 6])
    assert_allclose(np.ravel(old(ramp, [1, 4])), [0, 3, 6, 6])
    assert_allclose(np.ravel(old(ramp, [1, 4], align_corners=True)), [0, 2, 4, 6])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("antialias", [False, True])
def test_resizing_is_symmetric_and_keeps_flat_images(method, antialias):
    def resize(x):
        return image.resize(x, [2, 16], method, antialias=antialias).numpy()

    assert_allclose(resize(np.full((6, 8, 1), 7.0)), np.full((2, 16, 1), 7), rtol=1e-6)
    assert_allclose(resize(IMAGES[:, ::-1, ::-1]), resize(IMAGES)[:, ::-1, ::-1], atol=1e-6)


def test_area_averages_blocks():
    blocks = IMAGES.reshape(2, 2, 3, 4, 2, 3).mean((2, 4))
    assert_allclose(image.resize(IMAGES, [2, 4], "area"), blocks, atol=1e-6)


def test_proportions_can_be_kept():
    assert image.resize(IMAGES, [3, 100], preserve_aspect_ratio=True).shape == (2, 3, 4, 3)
    padded = np.pad(IMAGES, [(0, 0), (0, 0), (1, 2), (0, 0)])
    assert_array_equal(image.resize_with_pad(IMAGES, 6, 11), padded)


def test_crops_can_flip_and_leave_the_image():
    crops = image.crop_and_resize(
        IMAGES, [[0, 1, 1, 0], [2, 2, 3, 3]], [1, 0], [6, 8], "bilinear", 5
    )
    assert_allclose(crops, [IMAGES[1, :, ::-1], np.full((6, 8, 3), 5)], atol=1e-6)


def test_suppression_prefers_high_scores_then_low_indices():
    boxes, scores = [[0, 0, 2, 2], [2, 2, 0, 0], [0, 1, 2, 3], [5, 5, 6, 6]], [0.5, 0.5, 0.4, 0.9]
    assert_array_equal(image.non_max_suppression(boxes, scores, 9), [3, 0, 2])
    assert_array_equal(image.non_max_suppression(boxes, scores, 9, 0.3), [3, 0])
    assert_array_equal(image.non_max_suppression(boxes, scores, 9, 1.0, 0.4), [3, 0, 1])
    _, lowered = image.non_max_suppression_with_scores(boxes, scores, 3, soft_nms_sigma=0.5)
    assert_allclose(lowered, [0.9, 0.5, 0.4 * np.exp(-1 / 9)], rtol=1e-6)


def test_turns_known_only_at_run_time():
    turn = wf.function(image.rot90)
    for k in range(-1, 4):
        assert_array_equal(turn(wf.constant(IMAGES), wf.constant(k)), np.rot90(IMAGES, k, (1, 2)))


def test_boxes_outside_the_image_are_refused():
    crop = wf.function(lambda top: image.crop_to_bounding_box(IMAGES, top, 1, 2, 3))
    assert_array_equal(crop(wf.constant(4)), IMAGES[:, 4:, 1:4])
    with pytest.raises(wf.errors.InvalidArgumentError, match="within the image"):
        crop(wf.constant(5))
    with pytest.raises(ValueError, match="within the target"):
        image.pad_to_bounding_box(IMAGES, 1, 0, 6, 8)


def test_patches_are_flattened_windows():
    patches = image.extract_patches(IMAGES, [1, 2, 3, 1], [1, 2, 2, 1], [1, 1, 2, 1], "VALID")
    assert_array_equal(patches[1, 2, 1], IMAGES[1, 4:6, 2:7:2].ravel())


def test_colors():
    hsv = image.rgb_to_hsv(IMAGES)
    assert_allclose(
        hsv, np.apply_along_axis(lambda p: colorsys.rgb_to_hsv(*p), 3, IMAGES), atol=1e-6
    )
    assert_allclose(image.hsv_to_rgb(hsv), IMAGES, atol=1e-5)
    assert_allclose(image.adjust_hue(IMAGES, 1 / 3), np.roll(IMAGES, 1, -1), atol=1e-5)
    assert_array_equal(image.adjust_brightness(np.uint8([0, 200]), 0.5), [127, 255])
    every = np.arange(256, dtype=np.uint8)
    for dtype in (wf.float32, wf.int32):
        wide = image.convert_image_dtype(every, dtype)
        assert_array_equal(image.convert_image_dtype(wide, wf.uint8), every)


def test_measures():
    assert_allclose(image.psnr(IMAGES, IMAGES + 0.1, 1.0), [20, 20], rtol=1e-5)
    assert_allclose(image.ssim(IMAGES, IMAGES, 1.0, filter_size=3), [1, 1], rtol=1e-5)
    assert image.total_variation([[[1], [3]], [[0], [0]]]) == 6
    want = scipy.ndimage.sobel(IMAGES[0, ..., 0], 1, mode="mirror")
    assert_allclose(image.sobel_edges(IMAGES)[0, ..., 0, 1], want, atol=1e-5)
    assert_allclose(np.std(image.per_image_standardization(IMAGES), (1, 2, 3)), 1, rtol=1e-5)


def test_random_choices_cover_their_range():
    pairs = np.tile(np.float32([1, 2]).reshape(1, 1, 2, 1), (40, 1, 1, 1))
    flipped = image.stateless_random_flip_left_right(pairs, [1, 2]).numpy().reshape(40, 2)
    assert set(map(tuple, flipped)) == {(1, 2), (2, 1)}
    crops = {tuple(image.stateless_random_crop([1, 2, 3], [2], [i, 0]).numpy()) for i in range(20)}
    assert crops == {(1, 2), (2, 3)}


def test_the_gradient_of_a_filter_is_its_transpose():
    x, dy = wf.constant(IMAGES), IMAGES[:, :4, :3]
    with wf.GradientTape() as tape:
        tape.watch(x)
        y = image.resize(x, [4, 3], "lanczos3", antialias=True)
    assert_allclose(np.vdot(tape.gradient(y, x, wf.constant(dy)), x), np.vdot(y, dy), rtol=1e-5)
