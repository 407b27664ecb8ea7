"""Every built-in op gives on a GPU what it gives on the CPU.

A simulated GPU compiles each kernel twice, so there an op is tried in its first dtype and one
more, which differs from op to op. With `--all-dtypes`, or on a real GPU, it is tried in all.
"""

import zlib

import pytest

import weirflow as wf
import weirflow_ops
from weirflow.checking.runner import _dtypes
from weirflow.devices.cuda.binding import has_gpu_form
from weirflow.registry import catalog

OPS = [
    pytest.param(name, id=f"{module.split('.')[1]}-{name}")
    for module, names in weirflow_ops.weirflow_manifest().ops.items()
    for name in names
    if module.split(".")[1] not in ("strings", "effects")
]


@pytest.mark.parametrize("name", OPS)
def test_op(name, cupy, request):
    op = catalog.lookup(name)
    dtypes = list(_dtypes(op))
    if not (request.config.getoption("--all-dtypes") or hasattr(cupy, "__file__")):
        dtypes = list({dtypes[0]: 0, dtypes[zlib.crc32(name.encode()) % len(dtypes)]: 0})
    report = wf.testing.check_op(op, checks=["gpu"], dtypes=dtypes)
    assert "gpu" in report.passed or op.traits.stateful or not has_gpu_form(op), str(report)
