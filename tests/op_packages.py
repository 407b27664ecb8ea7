"""For tests of op packages: build and install them without pip, and run Python beside them."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parent.parent


def compile_module(source, target, *includes):
    """Build a C file as the extension module `target`, given without its suffix."""
    folders = [f"-I{folder}" for folder in (*includes, sysconfig.get_path("include"))]
    flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Werror=implicit-function-declaration"]
    flags += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run([*compiler, *flags, *folders, source, "-o", f"{target}.so"], check=True)


def register(site, module):
    """Write the metadata that pip would for a package whose hook is in this module."""
    folder = Path(site, f"{module}-1.0.dist-info")
    folder.mkdir()
    (folder / "entry_points.txt").write_text(f"[weirflow]\n{module} = {module}\n")


def python(site, *arguments, status=0, **environment):
    """Run Python in the folder `site`, with it on the path, and give all that it printed."""
    inherited = [
        os.path.abspath(p) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p
    ]
    settings = {name: value for name, value in os.environ.items() if name != "WEIRFLOW_CHECKS"}
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=site,
        env=settings | environment | {"PYTHONPATH": os.pathsep.join([str(site), *inherited])},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
    assert result.returncode == status, result.stdout
    return result.stdout
