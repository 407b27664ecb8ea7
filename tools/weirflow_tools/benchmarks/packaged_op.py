"""One native op, built in and from a package, in a traced loop. The status is 1 if the packaged
one is over 10% slower.

The package is the native template with the C source of CheckNumerics, whose kernel is so short
that any cost of being packaged would show. It needs a checkout, for that source, and pip.
"""

from __future__ import annotations

import functools
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import weirflow as wf
import weirflow_ops
from weirflow_tools.benchmarks.timing import fastest
from weirflow_tools.cli.new_op import names_for, write_package

SOURCE = Path(weirflow_ops.__file__).parent / "effects" / "native" / "checks.c"
STEPS = 20_000
DEFINITION = """
from weirflow.extend import FLOATS, Traits, op
from packaged import _native

@op("Packaged(x: T, *, message: str) -> y: T", types={"T": FLOATS}, traits=Traits(stateful=True))
def packaged_op(node):
    return node.inputs[0].dims

packaged_op.native(_native.check_numerics)
"""


def install(folder: Path) -> Path:
    """Make the package, and install it where only this process will look."""
    package, site = folder / "packaged", folder / "site"
    write_package(package, "native", names_for("packaged"))
    shutil.copyfile(SOURCE, package / "native" / "kernels.c")
    (package / "src" / "packaged" / "_ops.py").write_text(DEFINITION)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", site, package], check=True)
    return site


def loop_of(op: Any, size: int) -> Callable[[], object]:
    def step(count: Any, x: Any) -> tuple[Any, Any]:
        return count + 1, op(-x, message="finite")

    def loop(steps: Any, x: Any) -> Any:
        return wf.while_loop(lambda count, _: count < steps, step, (0, x))[1]

    return functools.partial(wf.function(loop), wf.constant(STEPS), wf.ones([size]))


def main() -> int:
    if not SOURCE.exists():
        sys.exit("This benchmark reads weirflow's C sources, so run it from a checkout.")
    with tempfile.TemporaryDirectory() as folder:
        sys.path.append(str(install(Path(folder))))
        ops, ratios = wf.extend.ops, []
        print(f"{'elements':>8} {'built in':>11} {'packaged':>11} {'ratio':>6}")
        for size in (1, 64, 4096):
            loops = loop_of(ops.CheckNumerics, size), loop_of(ops.Packaged, size)
            inside, outside = (seconds / STEPS * 1e9 for seconds in fastest(*loops, rounds=100))
            ratios.append(outside / inside)
            print(f"{size:8} {inside:8.1f} ns {outside:8.1f} ns {ratios[-1]:6.2f}")
    return int(max(ratios) > 1.1)


if __name__ == "__main__":
    sys.exit(main())
