"""Comparing an op on a GPU with the same op on the CPU."""

import numpy as np
import pytest

import weirflow as wf
from weirflow.extend import ops


def whole_numbers(shape, dtype="float32", low=-4, high=5):
    """They have many ties, and their sums are exact in any order."""
    real, imag = np.random.default_rng(sum(shape)).integers(low, high, (2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def any_integers(shape, dtype):
    limits = np.iinfo(dtype)
    return np.random.default_rng(1).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def sprinkled(x, *values):
    """A copy of x with each of these values in a few places."""
    x, random = x.copy(), np.random.default_rng(2)
    for value in values:
        x.flat[random.integers(x.size, size=3)] = value
    return x


def _results(device, name, inputs, attrs):
    with wf.device(device):
        results = getattr(ops, name)(*inputs, **attrs)
    return [results] if isinstance(results, wf.Tensor) else list(results)


def on_gpu(name, *inputs, **attrs):
    results = _results("/gpu:0", name, inputs, attrs)
    assert all("GPU" in y.device for y in results)
    return [y.numpy() for y in results]


def agrees(name, *inputs, tolerance=0, margin=1e-8, **attrs):
    """Exactly, or within a relative `tolerance` and an absolute `margin`."""
    expected = _results("/cpu:0", name, inputs, attrs)
    for found, y in zip(on_gpu(name, *inputs, **attrs), expected, strict=True):
        if tolerance:
            np.testing.assert_allclose(found, y.numpy(), tolerance, margin, strict=True)
        else:
            np.testing.assert_array_equal(found, y.numpy(), strict=True)


def is_refused(message, name, /, *inputs, **attrs):
    for device in ("/cpu:0", "/gpu:0"):
        with pytest.raises(wf.errors.InvalidArgumentError, match=message):
            _results(device, name, inputs, attrs)[0].numpy()
