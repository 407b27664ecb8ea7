"""`weirflow ops`: every op, with its package, devices and gradient."""

from __future__ import annotations

import argparse
import fnmatch
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weirflow.registry.definition import Op

_PREFACE = """\
# Ops

The built-in ops, as `weirflow ops --markdown` lists them. Call one by name with
`weirflow.extend.ops.NAME(...)`; [writing-ops.md](writing-ops.md) explains the signatures.

| Kernel | Meaning |
| --- | --- |
| native | C, run without the GIL |
| expression | Element-wise: native, and fused with its neighbours |
| NumPy | Python. Beside another kernel, it serves the rarer dtypes |
| composite | Made of other ops |
| runtime | Carried out by the executor itself |

Under GPU, `parts` means that the op is made of others there. [The GPU](gpu.md) says which dtypes
have kernels.

A gradient is `zero` where the op is constant in its inputs, and `no` where it has none."""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "ops", help="list the ops", description="List ops with their package, devices and gradient."
    )
    parser.add_argument("pattern", nargs="?", default="", help="only names that contain this")
    parser.add_argument("--markdown", action="store_true", help="print docs/ops.md")
    parser.set_defaults(handler=list_ops)


def list_ops(arguments: argparse.Namespace) -> int:
    from weirflow.errors import OpError
    from weirflow.registry import catalog

    found, status = [], 0
    for name in catalog.names():
        if fnmatch.fnmatch(name.lower(), f"*{arguments.pattern.lower()}*"):
            try:
                found.append((catalog.lookup(name), catalog.package_of(name)))
            except OpError as error:
                print(f"weirflow ops: {error}", file=sys.stderr)
                status = 1
    if arguments.markdown:
        print("\n".join(_markdown([op for op, package in found if package == "weirflow"])))
        return status
    rows = [("OP", "PACKAGE", "DEVICES", "KERNELS", "GRADIENT")]
    rows += [(op.name, package, _devices(op), _kernels(op), _gradient(op)) for op, package in found]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    return status


def _devices(op: Op) -> str:
    """A composite runs wherever its parts do."""
    from weirflow.devices.cuda.binding import has_gpu_form

    if has_gpu_form(op):
        return "CPU,GPU" if _kernels(op) != "runtime" else "GPU"
    return "CPU,GPU(parts)" if "composite" in op._rules else "CPU"


def _kernels(op: Op) -> str:
    is_native = {kernel.is_native for kernel in op._kernels if kernel.device == "CPU"}
    kinds = {
        "expression" if op._expression else "native": True in is_native,
        "NumPy": False in is_native,
        "composite": "composite" in op._rules,
    }
    return ",".join(kind for kind, present in kinds.items() if present) or "runtime"


def _gradient(op: Op) -> str:
    from weirflow.registry.definition import blocks_gradient

    if op._rules.get("gradient") is blocks_gradient:
        return "zero"
    outputs = [
        dtype
        for output in op.signature.outputs
        for dtype in op.signature.types.get(output.type_attr or "", [output.dtype])
    ]
    may_flow = any(
        t is None or t.is_floating or t.is_complex or t.name == "variant" for t in outputs
    )
    return "yes" if may_flow and {"gradient", "composite"} & set(op._rules) else "no"


def _markdown(ops: Sequence[Op]) -> Iterator[str]:
    families: dict[str, list[Op]] = {}
    for op in ops:
        families.setdefault(op._module.split(".")[1], []).append(op)
    yield _PREFACE
    for family, members in sorted(families.items()):
        yield f"\n## {family}\n"
        yield "| Op | What it does | Kernel | GPU | Gradient |\n| --- | --- | --- | --- | --- |"
        for op in members:
            summary = " ".join((op.__doc__ or "").partition("\n\n")[0].split())
            signature = op.signature.text.removeprefix(op.name)
            gpu = {"CPU": "no", "CPU,GPU(parts)": "parts"}.get(_devices(op), "yes")
            cells = [f"**{op.name}**`{signature}`", summary, _kernels(op), gpu, _gradient(op)]
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
