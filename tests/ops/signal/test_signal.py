"""Signal functions against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import weirflow as wf

SIGNALS = np.random.default_rng(0).normal(size=(2, 3, 21))


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
@pytest.mark.parametrize("n", [None, 8, 30])
def test_cosine_transforms(kind, n):
    for norm in (None, "ortho")[: 1 if kind == 1 else 2]:
        want = scipy.fft.dct(SIGNALS, kind, n, norm=norm)
        assert_allclose(wf.signal.dct(SIGNALS, kind, n, norm=norm), want, atol=1e-11)


def test_real_transforms_cut_pad_and_invert():
    spectrum = wf.signal.rfft2d(SIGNALS, [2, 25])
    assert_allclose(spectrum, np.fft.rfft2(SIGNALS, [2, 25]))
    assert_allclose(wf.signal.irfft2d(spectrum, [2, 25])[..., :21], SIGNALS[:, :2])
    assert wf.signal.irfft(spectrum).shape == (2, 2, 24)


@pytest.mark.parametrize("axes", [None, -1, [0, 1]])
def test_shifts(axes):
    assert_array_equal(wf.signal.fftshift(SIGNALS, axes), np.fft.fftshift(SIGNALS, axes))
    assert_array_equal(wf.signal.ifftshift(SIGNALS, axes), np.fft.ifftshift(SIGNALS, axes))


@pytest.mark.parametrize("n", [1, 6, 7])
def test_windows_of_odd_length_are_symmetric(n):
    for name in ("hann", "hamming"):
        window = getattr(wf.signal, f"{name}_window")(n, dtype=wf.float64)
        assert_allclose(window, scipy.signal.get_window(name, n, n % 2 == 0), atol=1e-12)
    assert_allclose(wf.signal.kaiser_window(n, 5.0, wf.float64), np.kaiser(n, 5))


def test_frames_drop_or_pad_the_end():
    assert_array_equal(wf.signal.frame([1, 2, 3, 4, 5, 6], 3, 2), [[1, 2, 3], [3, 4, 5]])
    assert_array_equal(wf.signal.frame([1, 2, 3], 3, 2, True, 9), [[1, 2, 3], [3, 9, 9]])
    assert wf.signal.frame([1, 2], 5, 1).shape == (0, 5)
    assert_array_equal(wf.signal.overlap_and_add([[1, 2, 3], [3, 4, 5]], 2), [1, 2, 6, 4, 5])
    with pytest.raises(ValueError, match="frame_step must be positive"):
        wf.signal.frame([1, 2], 1, 0)


def test_the_inverse_window_undoes_a_spectrogram():
    window = wf.signal.inverse_stft_window_fn(3)
    restored = wf.signal.inverse_stft(wf.signal.stft(SIGNALS, 6, 3), 6, 3, window_fn=window)
    assert_allclose(restored[..., 3:-3], SIGNALS[..., 3:-3])


def test_neighbouring_mel_filters_share_each_frequency():
    weights = wf.signal.linear_to_mel_weight_matrix().numpy()
    assert weights.shape == (129, 20)
    assert_allclose(weights[10:100].sum(1), 1, atol=1e-5)
    assert not weights[:4].any()


def test_a_step_that_only_the_run_shows_must_be_positive():
    frame = wf.function(lambda step: wf.signal.frame(SIGNALS, 4, step))
    assert frame(wf.constant(2)).shape == (2, 3, 9, 4)
    with pytest.raises(wf.errors.InvalidArgumentError, match="frame_step must be positive"):
        frame(wf.constant(-2))
