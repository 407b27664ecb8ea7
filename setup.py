"""Builds the extension modules. Everything else is in pyproject.toml.

Each `.pyx` file is a module. Each `native/` folder of C files is the module `_native` of the
package that holds it; a `generate.py` there prints one more source, and `*.simd.c` files are
compiled once for each instruction set. WEIRFLOW_DEBUG=1 adds bounds checks and the address and
undefined-behaviour sanitizers; WEIRFLOW_DEBUG=thread, bounds checks and the thread sanitizer.
WEIRFLOW_DEBUG=kernels builds only the ops' vector kernels, with the address sanitizer.
"""

from __future__ import annotations

import compileall
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOTS = [Path("core"), Path("ops_builtin")]
HEADERS = Path("core/weirflow/extend/include")
VARIANTS = {"1": "debug", "thread": "thread", "kernels": "kernels"}
VARIANT = VARIANTS.get(os.environ.get("WEIRFLOW_DEBUG", ""), "release")
DEBUG = VARIANT != "release"
BUILD = Path("build", VARIANT)

MACHINE = platform.machine()
if sys.platform == "darwin":
    # A universal Python would build for both processors at once, but each needs its own flags.
    match os.environ.setdefault("ARCHFLAGS", f"-arch {MACHINE}").split():
        case ["-arch", target]:
            MACHINE = target
        case _:
            sys.exit("weirflow builds for one processor at a time: give ARCHFLAGS one -arch.")

# Contraction is off so that every tier rounds alike; kernels call fma where they mean it.
FLAGS = ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fwrapv"]
FLAGS += ["-fvisibility=hidden", "-pthread"]
SANITIZE = {
    "debug": ["-fsanitize=address,undefined", "-fno-sanitize-recover=undefined"],
    "thread": ["-fsanitize=thread"],
    "kernels": ["-fsanitize=address"],
}.get(VARIANT, [])
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
INSTRUCTION_SETS: dict[str, list[str]] = {"base": []}
if MACHINE == "x86_64":
    INSTRUCTION_SETS |= {"avx2": AVX2, "avx512": [*AVX512, "-mprefer-vector-width=512"]}

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": DEBUG,
    "initializedcheck": DEBUG,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}


def extension(name: str, sources: list[Path], headers: list[Path], level: str) -> Extension:
    return Extension(
        name,
        [str(source) for source in sources],
        depends=[str(header) for header in [*headers, *HEADERS.glob("*.h")]],
        include_dirs=[str(HEADERS), str(sources[0].parent), numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=[*FLAGS, *SANITIZE, *(["-O1", "-g"] if DEBUG else [level, "-g0"])],
        extra_link_args=["-pthread", *SANITIZE],
        libraries=["m"],
    )


def module_name(path: Path) -> str:
    return ".".join(path.with_suffix("").parts[1:])


def generated(folder: Path) -> list[Path]:
    """Run the folder's generator, if it has one, touching its output only when that changes."""
    if not (folder / "generate.py").exists():
        return []
    text = subprocess.check_output([sys.executable, folder / "generate.py"], text=True)
    source = BUILD / folder / "generated.simd.c"
    if not source.exists() or source.read_text() != text:
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(text)
    return [source]


def c_modules() -> list[Extension]:
    return [
        extension(
            module_name(folder.parent / "_native"),
            [*sorted(folder.glob("*.c")), *generated(folder)],
            sorted([*folder.glob("*.h"), *folder.parent.parent.glob("*.h")]),
            "-O3",
        )
        for root in ROOTS
        for folder in sorted(root.rglob("native"))
        if any(folder.glob("*.c"))
    ]


def cython_modules() -> list[Extension]:
    modules = [
        extension(module_name(source), [source], sorted(source.parent.glob("*.h")), "-O2")
        for root in ROOTS
        for source in sorted(root.rglob("*.pyx"))
    ]
    for module in modules:
        module.include_dirs.append("core/weirflow/runtime")
    return cythonize(
        modules,
        build_dir=str(BUILD),
        include_path=[str(root) for root in ROOTS],
        compiler_directives=DIRECTIVES,
    )


def modules() -> list[Extension]:
    if VARIANT != "kernels":
        return [*cython_modules(), *c_modules()]
    return [
        module
        for module in c_modules()
        if module.name.startswith("weirflow_ops.") and any(".simd." in x for x in module.sources)
    ]


class BuildExtensions(build_ext):
    """Compiles only the objects that are out of date, all of them in parallel."""

    def run(self) -> None:
        super().run()
        # pip compiles the bytecode of a wheel, but not of a checkout, which then starts slowly
        # wherever Python may not write it.
        if self.inplace or self.editable_mode:
            for root in ROOTS:
                compileall.compile_dir(root, quiet=2)

    def build_extensions(self) -> None:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            jobs = {
                module.name: [
                    pool.submit(self.compile_object, module, source, isa)
                    for source in module.sources
                    for isa in (INSTRUCTION_SETS if source.endswith(".simd.c") else ["base"])
                ]
                for module in self.extensions
            }
        for module in self.extensions:
            self.compiler.link_shared_object(
                [job.result() for job in jobs[module.name]],
                self.get_ext_fullpath(module.name),
                libraries=module.libraries,
                extra_postargs=module.extra_link_args,
            )

    def compile_object(self, module: Extension, source: str, isa: str) -> str:
        folder = os.path.join(self.build_temp, isa)
        (target,) = self.compiler.object_filenames([source], output_dir=folder)
        newest = max(map(os.path.getmtime, [source, *module.depends]))
        if self.force or not os.path.exists(target) or os.path.getmtime(target) < newest:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            # Optimising the sanitizers' checks in unrolled vector loops takes many minutes.
            level = ["-O0"] if DEBUG and source.endswith(".simd.c") else []
            self.compiler.compile(
                [source],
                output_dir=folder,
                macros=[*module.define_macros, (f"WF_BUILD_{isa.upper()}", "1")],
                include_dirs=module.include_dirs,
                extra_postargs=[*module.extra_compile_args, *INSTRUCTION_SETS[isa], *level],
            )
        return target


if __name__ == "__main__":
    setup(
        ext_modules=modules(),
        cmdclass={"build_ext": BuildExtensions},
        options={"build": {"build_base": str(BUILD)}},
    )
