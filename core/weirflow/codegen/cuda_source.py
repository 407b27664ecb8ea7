"""An element-wise expression as a CUDA kernel, which gives the bits of the CPU's loops but for
the functions of the C library. It needs `devices/cuda/prelude.cuh`."""

from __future__ import annotations

from collections.abc import Sequence

from weirflow.codegen import c_source
from weirflow.codegen.expression import Expression, Scalar, expand, walk
from weirflow.codegen.floats import HALVES
from weirflow.ir.dtypes import DType, bool_, float16

Layout = tuple[bool, ...]
"""For each axis of the outputs, whether an input runs along it or is broadcast."""

MOST_PASSED = 32  # Constants.
_WRAPPING = {"add": "+", "sub": "-", "mul": "*"}


def _type(dtype: DType) -> str:
    if dtype in HALVES:
        return "Half" if dtype is float16 else "BFloat16"
    return "bool" if dtype is bool_ else c_source.c_type(dtype)


def _spell(node: Scalar, operands: Sequence[str]) -> str:
    """As in C, but that signed overflow is undefined here, and so is reading a union."""
    word = f"(uint{max(32, 8 * node.dtype.size)}_t)"
    match node.kind, node.dtype.is_integer:
        case "bitcast", _:
            return f"bit_cast<{_type(node.dtype)}>({operands[0]})"
        case "add" | "sub" | "mul", True:
            return f"{word}{operands[0]} {_WRAPPING[node.kind]} {word}{operands[1]}"
        case "neg" | "abs" | "div", True:
            return c_source.spell(node, operands).replace(
                f"-{operands[0]}", f"0 - {word}{operands[0]}"
            )
    return c_source.spell(node, operands)


def messages(expression: Expression) -> list[str]:
    """What it can fail with. The kernel takes a `Fault` for each."""
    nodes = walk(expand(expression.outputs))
    return list(dict.fromkeys(node.detail for node in nodes if node.kind == "require"))


def passed_constants(expression: Expression) -> list[Scalar]:
    """Those that its kernel takes as arguments, so that another step size or learning rate needs no
    other kernel. Integers stay in the source, where a known divisor or shift saves work."""
    constants = [node for node in walk(expression.outputs) if node.kind == "constant"]
    return [node for node in constants if node.dtype.is_floating][:MOST_PASSED]


def _always_needed(outputs: Sequence[Scalar]) -> list[Scalar]:
    """`walk`, but for the nodes that serve only the dear choice of a `rare`."""
    nodes, needed = walk(outputs), set(outputs)
    for node in reversed(nodes):
        if node in needed or node.kind == "require":
            needed.update((node, *node.operands[:: 2 if node.kind == "rare" else 1]))
    return [node for node in nodes if node in needed]


def _statements(
    outputs: Sequence[Scalar], names: dict[Scalar, str], failures: Sequence[str]
) -> list[str]:
    """They compute what the outputs need beyond the nodes in `names`, and add it to those."""
    lines = []
    for node in _always_needed(outputs):
        if node in names:
            continue
        operands, name = [names.get(x, "") for x in node.operands], f"v{len(names)}"
        names[node], declared = name, f"{_type(node.dtype)} {name}"
        match node.kind:
            case "input":
                lines.append(f"const {declared} = x{node.detail}[at{node.detail}];")
            case "constant":
                lines.append(f"const {declared} = {c_source.literal(node.detail, node.dtype)};")
            case "require":
                lines.append(f"if (!{operands[0]}) fault{failures.index(node.detail)}.report();")
                lines.append(f"const {declared} = {operands[1]};")
            case "rare":
                dear, inside = node.operands[1], dict(names)
                branch = [*_statements([dear], inside, failures), f"{name} = {inside[dear]};"]
                lines += [f"{declared} = {operands[2]};", f"if ({operands[0]}) {{"]
                lines += [*[f"    {line}" for line in branch], "}"]
            case _:
                lines.append(f"const {declared} = {_spell(node, operands)};")
    return lines


def _positions(layouts: Sequence[Layout]) -> list[str]:
    """Statements that find each input's element for the outputs' `i`. The compiler drops the
    divisions that no input needs."""
    lines, rest = [], "i"
    for axis in reversed(range(len(layouts[0]))):
        lines.append(f"const Index size{axis} = words[{axis}];")
        lines.append(f"const Index place{axis} = {rest}{f' % size{axis}' if axis else ''};")
        rest += f" / size{axis}"
    for k, layout in enumerate(layouts):
        axes = [axis for axis, runs_along in enumerate(layout) if runs_along]
        position = f"place{axes[0]}" if axes else "0"
        for axis in axes[1:]:
            position = f"({position}) * size{axis} + place{axis}"
        lines.append(f"const Index at{k} = {'i' if all(layout) else position};")
    return lines


def kernel_source(expression: Expression, layouts: Sequence[Layout]) -> str:
    """`elementwise<Index, Each>(count, words, *outputs, *inputs, *faults)`.

    `words` has the dims, and then the bits of each of the `passed_constants`. `Index` holds any
    position. A thread does `Each` elements, so that their loads overlap.
    """
    outputs, failures = expand(expression.outputs), messages(expression)
    rank, passed = len(layouts[0]), passed_constants(expression)
    parameters = [
        f"int64_t count, Ints<{rank + len(passed)}> words",
        *[f"{_type(y.dtype)} *__restrict__ y{k}" for k, y in enumerate(outputs)],
        *[f"const {_type(x.dtype)} *__restrict__ x{k}" for k, x in enumerate(expression.inputs)],
        *[f"Fault fault{k}" for k in range(len(failures))],
    ]
    lines, names = _positions(layouts), {node: f"c{k}" for k, node in enumerate(passed)}
    for k, node in enumerate(passed):
        bits = f"(int{8 * node.dtype.size}_t)words[{rank + k}]"
        lines.append(f"const auto c{k} = bit_cast<{_type(node.dtype)}>({bits});")
    lines += _statements(outputs, names, failures)
    lines += [f"y{k}[i] = {names[y]};" for k, y in enumerate(outputs)]
    body = "\n        ".join(lines)
    return f"""\
template <typename Index, int Each>
WF_DEVICE void elementwise({", ".join(parameters)}) {{
    auto compute = [&](Index i) {{
        {body}
    }};
    const int64_t first = (int64_t)blockIdx.x * blockDim.x * Each + threadIdx.x;
    if (Each > 1 && first + (Each - 1) * blockDim.x < count) {{
        #pragma unroll
        for (int k = 0; k < Each; k++) compute(first + k * blockDim.x);
    }} else {{
        #pragma unroll 1
        for (int k = 0; k < Each && first + k * blockDim.x < count; k++)
            compute(first + k * blockDim.x);
    }}
}}
"""
