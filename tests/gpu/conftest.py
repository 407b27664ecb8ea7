"""These tests run on the machine's GPU if it has one, and otherwise on a simulated one."""

import contextlib
import functools

import pytest

from weirflow.devices.cuda import driver


@functools.cache
def has_real_gpu():
    return driver.find().gpus > 0


@contextlib.contextmanager
def simulation():
    has_real_gpu()  # Inside, it would find the simulated one.
    import simulated_cupy

    if simulated_cupy.kernels.nvrtc is None:
        pytest.skip("CuPy and NVRTC are not installed")
    with pytest.MonkeyPatch.context() as patch, simulated_cupy.installed() as cupy:
        patch.setenv("XDG_CACHE_HOME", str(simulated_cupy.kernels.CACHE))
        driver.find.cache_clear()
        try:
            yield cupy
        finally:
            driver.find.cache_clear()


@pytest.fixture
def cupy():
    """CuPy with a GPU, real or simulated."""
    if has_real_gpu():
        yield driver.find().cupy
    else:
        with simulation() as simulated:
            yield simulated


@pytest.fixture
def counts():
    """A simulated GPU's counts of waits, launches, replays, captures, uploads and downloads."""
    with simulation():
        from simulated_cupy.cuda import counts

        counts.clear()
        yield counts
