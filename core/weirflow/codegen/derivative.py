"""Symbolic derivatives of expressions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from weirflow.codegen.elementary import cos, exp, log, sin
from weirflow.codegen.expression import Scalar, make, select, walk
from weirflow.codegen.floats import cast
from weirflow.codegen.functions import cosh, floor, sign, sinh, sqrt, trunc
from weirflow.codegen.loops import operation

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _chosen(first: Scalar, d: Scalar) -> tuple[Scalar, Scalar]:
    return select(first, d, 0), select(first, 0, d)


# For a cotangent d, the result y and the operands: the cotangent of each operand.
_RULES: dict[str, Callable[..., Sequence[Scalar | None]]] = {
    "add": lambda d, y, a, b: (d, d),
    "sub": lambda d, y, a, b: (d, -d),
    "mul": lambda d, y, a, b: (d * b, d * a),
    "div": lambda d, y, a, b: (d / b, -(d / b) * y),
    "fma": lambda d, y, a, b, c: (d * b, d * a, d),
    "neg": lambda d, y, x: (-d,),
    "abs": lambda d, y, x: (d * sign(x),),
    "sqrt": lambda d, y, x: (d * 0.5 / y,),
    "max": lambda d, y, a, b: _chosen(a >= b, d),
    "min": lambda d, y, a, b: _chosen(a <= b, d),
    "select": lambda d, y, condition, a, b: (None, *_chosen(condition, d)),
    "require": lambda d, y, condition, x: (None, d),
    **dict.fromkeys(
        ("cast", "widen", "to_float16", "to_bfloat16"), lambda d, y, x: (cast(d, x.dtype),)
    ),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "sign", "bitcast"), lambda d, y, x: (None,)),
    "exp": lambda d, y, x: (d * y,),
    "expm1": lambda d, y, x: (d * exp(x),),
    "log": lambda d, y, x: (d / x,),
    "log1p": lambda d, y, x: (d / (1 + x),),
    "tanh": lambda d, y, x: (d * (1 - y * y),),
    "sigmoid": lambda d, y, x: (d * (y * (1 - y)),),
    "sin": lambda d, y, x: (d * cos(x),),
    "cos": lambda d, y, x: (-d * sin(x),),
    "tan": lambda d, y, x: (d * (1 + y * y),),
    "asin": lambda d, y, x: (d / sqrt((1 - x) * (1 + x)),),
    "acos": lambda d, y, x: (-d / sqrt((1 - x) * (1 + x)),),
    "atan": lambda d, y, x: (d / (1 + x * x),),
    "atan2": lambda d, y, a, b: (d / (a * a + b * b) * b, -(d / (a * a + b * b)) * a),
    "sinh": lambda d, y, x: (d * cosh(x),),
    "cosh": lambda d, y, x: (d * sinh(x),),
    "asinh": lambda d, y, x: (d / cosh(y),),
    "acosh": lambda d, y, x: (d / sinh(y),),
    "atanh": lambda d, y, x: (d / ((1 - x) * (1 + x)),),
    "erf": lambda d, y, x: (d * (_ERF_SLOPE * exp(-(x * x))),),
    "erfc": lambda d, y, x: (d * (-_ERF_SLOPE * exp(-(x * x))),),
    # A derivative runs as ordinary ops, so digamma needs no loop of its own.
    "lgamma": lambda d, y, x: (d * make("libm", x.dtype, [x], "digamma"),),
    "fmod": lambda d, y, a, b: (d, -d * trunc(a / b)),
    "floor_remainder": lambda d, y, a, b: (d, -d * floor(a / b)),
    "nextafter": lambda d, y, a, b: (d, None),
    "float_power": lambda d, y, a, b: (d * b * a ** (b - 1), d * y * log(select(a > 0, a, 1))),
}


def pull_back(seeds: Sequence[tuple[Scalar, Scalar]]) -> Mapping[Scalar, Scalar]:
    """Given outputs with their cotangents, the cotangent of each float node that has one."""
    found: dict[Scalar, Scalar] = {}

    def add(node: Scalar, d: Scalar | None) -> None:
        if d is not None and node.dtype.is_floating and node.kind != "constant":
            found[node] = found[node] + d if node in found else d

    for output, seed in seeds:
        add(output, seed)
    for node in reversed(walk(output for output, _ in seeds)):
        if node in found and any(x.dtype.is_floating for x in node.operands):
            parts = _RULES[operation(node)](found[node], node, *node.operands)
            for operand, part in zip(node.operands, parts, strict=True):
                add(operand, part)
    return found
