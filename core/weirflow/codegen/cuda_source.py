"""An element-wise expression as a CUDA kernel, which gives the bits of the CPU's loops but for
the functions of the C library. It needs `devices/cuda/prelude.cuh`."""

from __future__ import annotations

from collections.abc import Sequence

from weirflow.codegen import c_source
from weirflow.codegen.expression import Expression, Scalar, expand, walk
from weirflow.codegen.floats import HALVES
from weirflow.ir.dtypes import DType, bool_, float16

FLAT, SINGLE, STRIDED = "flat", "single", "strided"
"""How an input lies beside the outputs: in the same order, as one value, or broadcast."""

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


def _statements(expression: Expression) -> list[str]:
    outputs, failures = expand(expression.outputs), messages(expression)
    names: dict[Scalar, str] = {}
    lines = []
    for node in walk(outputs):
        operands = [names[x] for x in node.operands]
        if node.kind == "require":
            lines.append(f"if (!{operands[0]}) fault{failures.index(node.detail)}.report();")
            names[node] = operands[1]
            continue
        if node.kind == "input":
            value = f"x{node.detail}[at{node.detail}]"
        elif node.kind == "constant":
            value = c_source.literal(node.detail, node.dtype)
        else:
            value = _spell(node, operands)
        names[node] = f"v{len(names)}"
        lines.append(f"const {_type(node.dtype)} {names[node]} = {value};")
    return lines + [f"y{index}[i] = {names[y]};" for index, y in enumerate(outputs)]


def kernel_source(expression: Expression, layouts: Sequence[str], rank: int) -> str:
    """`elementwise<Index, Each>(count, dims, *outputs, *inputs, *strides, *faults)`.

    `Index` holds any position. A thread does `Each` elements, so that their loads overlap. There
    are `rank` dims, and as many strides for each input that is STRIDED.
    """
    strided = [k for k, layout in enumerate(layouts) if layout == STRIDED]
    parameters = [
        f"int64_t count, Ints<{rank}> dims",
        *[f"{_type(y.dtype)} *__restrict__ y{k}" for k, y in enumerate(expression.outputs)],
        *[f"const {_type(x.dtype)} *__restrict__ x{k}" for k, x in enumerate(expression.inputs)],
        *[f"Ints<{rank}> strides{k}" for k in strided],
        *[f"Fault fault{k}" for k in range(len(messages(expression)))],
    ]
    lines = [f"Index at{k} = {'i' if how == FLAT else 0};" for k, how in enumerate(layouts)]
    if strided:
        lines.append("Index rest = i, place;")
        for axis in reversed(range(rank)):
            size = f"(Index)dims[{axis}]"
            lines.append(f"place = rest % {size}, rest /= {size};" if axis else "place = rest;")
            lines += [f"at{k} += place * (Index)strides{k}[{axis}];" for k in strided]
    body = "\n        ".join([*lines, *_statements(expression)])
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
