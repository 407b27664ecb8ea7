"""Every `python` block of the manual runs: each page from top to bottom, as one script."""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from weirflow_tools import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Its blocks are files of a package, which tests/tools/test_writing_ops_guide.py builds and runs.
RUN_ELSEWHERE = {"writing-ops.md"}


def script_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if script_of(p) and p.name not in RUN_ELSEWHERE], ids=lambda p: p.name
)
def test_code_blocks_run(page, tmp_path):
    (tmp_path / "page.py").write_text(script_of(page))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_command_lines_parse():
    parser = argparse.ArgumentParser()
    cli.add_subcommands(parser.add_subparsers())
    pattern = re.compile(r"^(?:    )?weirflow ((?:info|run|show|ops|optimize|\w+-op)\b.*)", re.M)
    lines = [line for page in PAGES for line in pattern.findall(page.read_text())]
    assert len(lines) > 10
    for line in lines:
        assert parser.parse_args(shlex.split(line, comments=True)).handler


def test_quotations_are_from_the_source():
    source = "".join(path.read_text() for path in (ROOT / "core").rglob("*.py"))
    for page in PAGES:
        for block in re.findall(r"^```py\n(.*?)^```", page.read_text(), re.M | re.S):
            assert block in source, page
