"""What has been released keeps working, and the API reference is current."""

import subprocess
import sys
from pathlib import Path

import pytest

import weirflow as wf
from weirflow_tools.api import names, reference, released

ROOT = Path(__file__).parent.parent
RELEASED = (ROOT / "tests/released_api.txt").read_text(encoding="utf-8")


def test_nothing_released_is_broken():
    assert released.breaks(RELEASED) == []


def test_a_lost_name_and_a_changed_signature_are_found(monkeypatch):
    monkeypatch.delattr(wf.TensorArray, "close")
    monkeypatch.setattr(wf.TensorArray, "read", wf.TensorArray.gather)
    assert released.breaks(RELEASED) == [
        "TensorArray.close(name=None) is gone",
        "TensorArray.read(index, name=None) has become (indices, name=None)",
    ]


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("(x, axis=0, *, name=None)", True),
        ("(x=1, axis=0, keep=False, name=None, **options)", True),
        ("(x, keep=False, axis=0, *, name=None)", False),
        ("(x, axis=1, *, name=None)", False),
        ("(x, axis, *, name=None)", False),
        ("(x, /, axis=0, *, name=None)", False),
        ("(x, axis=0, *, name=None, keep)", False),
        ("(x, axis=0)", False),
        ("", False),
    ],
)
def test_a_signature_may_only_grow(new, is_compatible):
    assert released.still_accepts("(x, axis=0, *, name=None)", new) is is_compatible


def test_every_public_name_has_a_docstring():
    assert len(names.entries()) > 900 and reference.undocumented() == []


def test_the_reference_and_the_record_are_current(tmp_path):
    (tmp_path / "docs/api").mkdir(parents=True)
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/released_api.txt").touch()
    subprocess.run([sys.executable, "-m", "weirflow_tools.api"], cwd=tmp_path, check=True)
    written = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.*")]
    stale = [
        path for path in written if (tmp_path / path).read_bytes() != (ROOT / path).read_bytes()
    ]
    assert len(written) == 4 and not stale, "Run `python -m weirflow_tools.api`."
