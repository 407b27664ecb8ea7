"""Every program under docs/examples runs, in a folder of its own, and gets its answer."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "docs" / "examples").glob("*.py"))

# The decimal numbers that an example prints first, and how far from them it may be.
ANSWERS = {
    "fit_ode": ([1.1, 0.4, 0.1, 0.4], 0.03),
    "fit_kalman": ([0.3, 0.02, 0.3, 4.0, 0.07], 0.1),
    "train_rnn": ([0], 0.06),
}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(example, tmp_path):
    done = subprocess.run(
        [sys.executable, example],
        cwd=tmp_path,
        env={**os.environ, "MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    if example.stem in ANSWERS:
        wanted, tolerance = ANSWERS[example.stem]
        found = [float(number) for number in re.findall(r"\d+\.\d*", done.stdout)]
        assert found[: len(wanted)] == pytest.approx(wanted, abs=tolerance)
        assert (tmp_path / f"{example.stem}.png").stat().st_size
