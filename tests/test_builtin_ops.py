"""Every built-in op passes `check_op`. WEIRFLOW_CHECKS=values,shapes picks some checks."""

import pytest

import weirflow as wf
import weirflow_ops

OPS = [
    pytest.param(name, id=f"{module.split('.')[1]}-{name}")
    for module, names in weirflow_ops.weirflow_manifest().ops.items()
    for name in names
]


@pytest.mark.parametrize("name", OPS)
def test_op(name):
    report = wf.testing.check_op(name)
    assert "runs" in report.passed
