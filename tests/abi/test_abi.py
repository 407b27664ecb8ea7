"""Native kernels built outside weirflow run on it."""

import re
import shutil
from pathlib import Path

import pytest

import weirflow as wf
from op_packages import compile_module, python

HERE = Path(__file__).parent


def test_a_version_1_package_still_passes_every_check(tmp_path):
    compile_module(HERE / "v1" / "kernels.c", tmp_path / "frozen_native")
    shutil.copy(HERE / "v1" / "frozen_ops.py", tmp_path)
    printed = python(tmp_path, "-m", "weirflow_tools", "check-op", "frozen_ops")
    assert printed.count("passed   values") == printed.count("passed   optimised") == 3


def test_the_pxd_declares_every_function():
    header, pxd = (Path(wf.get_include(), f"weirflow.{kind}").read_text() for kind in ("h", "pxd"))
    functions = set(re.findall(r"static inline [^(]*?(\w+)\(", header)) - {"wf_dims_text"}
    assert len(functions) > 20 and functions <= set(re.findall(r"(\w+)\(", pxd))


def test_a_kernel_in_cython(tmp_path):
    pytest.importorskip("Cython")
    python(
        tmp_path,
        "-m",
        "cython",
        "-I",
        wf.get_include(),
        HERE / "doubling.pyx",
        "-o",
        tmp_path / "out.c",
    )
    compile_module(tmp_path / "out.c", tmp_path / "doubling", wf.get_include())
    program = (
        "import doubling, sys; from weirflow.extend import op\n"
        "double = op('Double(x: float32) -> y: float32')(lambda node: node.inputs[0].dims)\n"
        "double.native(getattr(doubling, sys.argv[1])); print(double([1.0, 2.0]).numpy())"
    )
    assert python(tmp_path, "-c", program, "kernel") == "[2. 4.]\n"
    assert "Upgrade weirflow" in python(tmp_path, "-c", program, "too_new", status=1)
