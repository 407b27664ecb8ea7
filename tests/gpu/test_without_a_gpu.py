"""What happens where CuPy, a driver or a GPU is missing."""

import pytest

from op_packages import python

ASKING = """
import weirflow as wf
assert wf.config.list_physical_devices("GPU") == []
try:
    with wf.device("/gpu:0"):
        pass
except wf.errors.InvalidArgumentError as error:
    print(error)
wf.config.set_soft_device_placement(True)
with wf.device("/gpu:0"):
    print("goes on:", float(wf.function(lambda x: x + 1)(wf.constant(1.0)) * 2))
"""


@pytest.mark.parametrize(
    ("stand_in", "cause"),
    [
        ("raise ModuleNotFoundError('none', name='cupy')", "CuPy is not installed"),
        ("raise ImportError('libcudart.so is missing')", "CuPy failed to load (libcudart.so"),
        (None, "CuPy finds no GPU"),
    ],
)
def test_the_error_says_what_is_missing_and_the_process_goes_on(tmp_path, stand_in, cause):
    if stand_in:
        (tmp_path / "cupy.py").write_text(stand_in)
    else:
        pytest.importorskip("cupy")
    printed = python(tmp_path, "-c", ASKING, CUDA_VISIBLE_DEVICES="")
    assert cause in printed and "<string>:5" in printed and "goes on: 4.0" in printed


def test_cupy_loads_only_when_a_gpu_is_asked_about(tmp_path):
    program = """
import sys, weirflow as wf
with wf.device("/cpu:0"):
    wf.function(lambda x: wf.reduce_sum(x @ x))(wf.ones([2, 2]))
wf.config.list_logical_devices("CPU")
print([name for name in sys.modules if "cupy" in name or ".gpu" in name])
"""
    assert python(tmp_path, "-c", program) == "[]\n"
