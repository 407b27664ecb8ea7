"""`new-op`, `check-op` and `ops`. `.ci/packages` does the same with pip and a wheel."""

import subprocess
import sys

import pytest

from op_packages import ROOT, compile_module, python, register
from weirflow_tools.cli import main
from weirflow_tools.cli.new_op import KINDS, names_for

COMMAND = ("-m", "weirflow_tools")


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_package_passes_its_own_tests(tmp_path, kind):
    package = tmp_path / "My-Op"
    assert main(["new-op", str(package), "--kind", kind]) == 0
    assert "${{ matrix.python }}" in (package / ".github/workflows/ci.yml").read_text()
    site = package / "src"
    register(site, "my_op")
    if kind == "native":
        compile_module(package / "native/kernels.c", site / "my_op/_native")
    assert "2 passed" in python(site, "-m", "pytest", "-q", package / "tests")
    row = python(site, *COMMAND, "ops", "myop").splitlines()[1].split()
    assert row[:3] + row[4:] == ["MyOp", "my-op", "CPU,GPU", "yes"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("My-Op", ("my-op", "my_op", "my_op", "MyOp")),
        ("fastGelu2", ("fast-gelu2", "fast_gelu2", "fast_gelu2", "FastGelu2")),
        ("weirflow-a.b", ("weirflow-a-b", "weirflow_a_b", "a_b", "AB")),
    ],
)
def test_names(text, names):
    assert names_for(text) == names


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("2fast", "Start with a letter"),
        ("naïve", "ASCII"),
        ("lambda", "keyword"),
        ("none", "keyword"),
        ("json", "in use"),
        ("weirflow", "in use"),
        ("mat-mul", "has an op MatMul"),
    ],
)
def test_unusable_names_are_refused(tmp_path, capsys, name, reason):
    assert main(["new-op", str(tmp_path / name)]) == 1
    assert reason in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_nothing_is_overwritten(tmp_path, capsys):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/README.md").write_text("precious")
    assert main(["new-op", str(tmp_path / "mine")]) == 1
    assert "exists already" in capsys.readouterr().err
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["precious"]


def test_check_op_fails_a_broken_script(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from weirflow.extend import Sample, op\n"
        "twice = op('Twice(x: float32) -> y: float32')(lambda node: node.inputs[0].dims)\n"
        "twice.kernel(lambda x: x + x); twice.gradient(lambda node, dy: dy)\n"
        "twice.samples(lambda draw: [Sample(draw(3))])"
    )
    printed = python(tmp_path, *COMMAND, "check-op", "mine.py", "--checks=gradient,gpu", status=1)
    assert "FAILED   gradient" in printed and printed.endswith("1 passed, 1 failed, 1 skipped\n")


@pytest.mark.parametrize(("target", "reason"), [("no_such", "Cannot import"), ("json", "no op")])
def test_check_op_says_when_there_is_nothing_to_check(capsys, target, reason):
    assert main(["check-op", target]) == 1
    assert reason in capsys.readouterr().err


def test_the_list_in_the_docs_is_current():
    # In a process of its own, since other tests define ops and add to them.
    command = [sys.executable, "-m", "weirflow_tools", "ops", "--markdown"]
    is_current = subprocess.check_output(command, text=True) == (ROOT / "docs/ops.md").read_text()
    assert is_current, "Run `weirflow ops --markdown > docs/ops.md`."
