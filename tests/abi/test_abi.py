"""Native kernels built outside weirflow run on it."""

import re
import shutil
from pathlib import Path

import pytest

import weirflow as wf
from op_packages import compile_module, python, register

HERE = Path(__file__).parent
MANIFEST = """
from weirflow.extend import Manifest, hookimpl
@hookimpl
def weirflow_manifest():
    return Manifest(ops={"double": ["Double"]})
"""
DOUBLE = """
import doubling, sys
from weirflow.extend import op
double = op("Double(x: float32) -> y: float32")(lambda node: [int(sys.argv[2])])
double.native(getattr(doubling, sys.argv[1]))
"""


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
    (tmp_path / "double.py").write_text(DOUBLE)
    (tmp_path / "doubles.py").write_text(MANIFEST)
    register(tmp_path, "doubles")

    def call(kernel, dims, status):
        program = "from weirflow.extend import ops; print(ops.Double([1.0, 2.0]).numpy())"
        return python(tmp_path, "-c", program, kernel, dims, status=status)

    assert call("kernel", 2, 0) == "[2. 4.]\n"
    assert "from double returned shape [2] as output 0" in call("kernel", 3, 1)
    printed = call("too_new", 2, 1)
    assert printed.count("The op package doubles failed to load") == 1
    assert "Upgrade weirflow" in printed
