"""The inline forms of kernels on tiny tensors. Each gives the bits that its kernel would.

A form is found from an op's traits where possible, so ops of any package have them. Whatever is
out of the ordinary, errors included, is left to the kernel itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from weirflow.codegen import expression as scalars
from weirflow.codegen.expression import NATIVE, Scalar
from weirflow.codegen.llvm.expressions import Evaluation
from weirflow.codegen.llvm.places import MOST_LANES, Places, is_readable, is_tiny
from weirflow.codegen.llvm.text import Vector, literal, suffix
from weirflow.ir import dtypes
from weirflow.ir.errors import OpError
from weirflow.lowering.program import Instruction, Slot
from weirflow.registry.binding import eager_call
from weirflow.runtime.values import from_numpy

# The kernels promise a plain order of summation up to these sizes.
_MOST_MULTIPLIES = 1024
_MOST_REDUCED = 32


class Form(NamedTuple):
    write: Callable[[Places], None]
    addressed: Sequence[Slot] = ()  # Inputs that it reads from memory.
    transposed: Sequence[Slot] = ()  # Invariant matrices that it reads by column.
    changed: Sequence[Slot] = ()  # Outputs that it changes in memory.
    may_call: bool = False  # In unusual cases the kernel runs instead.


def positions(slot: Slot) -> np.ndarray:
    return np.arange(slot.count).reshape(slot.dims or ())


def is_near(indices: np.ndarray) -> bool:
    return bool(np.ptp(indices) < MOST_LANES)


def evaluate(places: Places, formula: Callable[..., Scalar], *operands: Vector) -> Vector:
    formal = [scalars.argument(index, x.dtype) for index, x in enumerate(operands)]
    evaluation = Evaluation(places.f, operands[0].count, dict(zip(formal, operands, strict=True)))
    return evaluation(formula(*formal))


def elementwise(step: Instruction, node: Any) -> Form | None:
    expression = node.definition._expression and node.definition._expression(node.attrs)
    if not expression or not all(map(is_tiny, (*step.inputs, *step.outputs))):
        return None
    if not all(x.dtype in NATIVE for x in scalars.walk(expression.outputs)):
        return None
    result = step.outputs[0]

    def write(places: Places) -> None:
        spread = [np.broadcast_to(positions(x), result.dims or ()).ravel() for x in step.inputs]
        operands = map(places.get, step.inputs, spread)
        evaluation = Evaluation(
            places.f, result.count, dict(zip(expression.inputs, operands, strict=True))
        )
        values = [evaluation(output) for output in expression.outputs]
        for violation in evaluation.violations:
            with places.f.rarely(violation):
                places.execute_aside(step)
        for slot, value in zip(step.outputs, values, strict=True):
            places.put(slot, value)

    return Form(write)


def rearrangement(step: Instruction, node: Any) -> Form | None:
    """The kernel, run on numbered elements, shows where each comes from. Zero stays zero."""
    op = node.definition
    if not op.traits.rearranges or not all(map(is_tiny, step.outputs)):
        return None
    moved = op.signature.positions(op.traits.rearranges, node.attrs)
    sources = [step.inputs[index] for index in moved]
    inputs = [slot.storage.constant for slot in step.inputs]
    if not all(is_readable(slot) and slot.count < 1 << 16 for slot in sources):
        return None
    starts = np.cumsum([1, *[slot.count for slot in sources]])
    for index, slot, start in zip(moved, sources, starts, strict=False):
        inputs[index] = from_numpy(np.asarray(positions(slot) + start, np.int32))
    if any(value is None for value in inputs):
        return None
    inputs = [
        from_numpy(np.asarray(value).reshape(slot.dims or ()))
        for value, slot in zip(inputs, step.inputs, strict=True)
    ]
    names = {x.type_attr for x in op.signature.inputs if x.name in op.traits.rearranges}
    attrs = node.attrs | dict.fromkeys(names, dtypes.int32)
    allowed = all(dtypes.int32 in op.signature.types.get(name, dtypes.ALL) for name in names)
    if None in names or not allowed or (call := eager_call(op, attrs)) is None:
        return None
    if op.signature.input_dtypes(attrs) != [x.dtype for x in inputs]:
        return None
    try:
        maps = [np.asarray(y).ravel() for y in call(inputs)]
    except OpError:
        return None
    parts = [
        [
            (slot, taken, np.where(taken, found, found[taken][0]) - start)
            for slot, start in zip(sources, starts, strict=False)
            if (taken := (found >= start) & (found < start + slot.count)).any()
        ]
        for found in maps
    ]
    if not all(is_near(indices) for each in parts for _, _, indices in each):
        return None

    def write(places: Places) -> None:
        for result, each in zip(step.outputs, parts, strict=True):
            value, lanes = literal([0] * result.count, result.dtype), np.arange(result.count)
            for slot, taken, indices in each:
                part = places.get(slot, indices)
                value = (
                    part
                    if taken.all()
                    else places.f.pick(value, lanes + taken * result.count, part)
                )
            places.put(result, value)

    return Form(write)


def _larger(a: Scalar, b: Scalar) -> Scalar:
    return scalars.select((b > a) | (b != b), b, a)


def _smaller(a: Scalar, b: Scalar) -> Scalar:
    return scalars.select((b < a) | (b != b), b, a)


COMBINE: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "Sum": lambda a, b: a + b,
    "Mean": lambda a, b: a + b,
    "Prod": lambda a, b: a * b,
    "Max": _larger,
    "Min": _smaller,
    "All": lambda a, b: a & b,
    "Any": lambda a, b: a | b,
}
_REDUCED_NATIVELY = (dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.bool_)


def short_terms(step: Instruction) -> np.ndarray | None:
    """For a kernel that goes along the axes in its second input, if they are short: a row for
    each step, of the elements that it takes in."""
    (x, axes), (result,) = step.inputs, step.outputs
    if not (is_readable(x) and is_tiny(result)) or axes.storage.constant is None:
        return None
    if x.offset is None or x.dtype not in _REDUCED_NATIVELY:
        return None
    along = sorted({int(axis) % len(x.dims or (0,)) for axis in np.ravel(axes.storage.constant)})
    count = math.prod([(x.dims or ())[axis] for axis in along])
    terms = np.moveaxis(positions(x), along, range(len(along))).reshape(count, -1)
    is_in_reach = is_tiny(x) or np.ptp(terms[0]) < len(terms[0])  # Or else, side by side.
    return terms if count <= _MOST_REDUCED and is_in_reach else None


def reduction(step: Instruction, node: Any) -> Form | None:
    if node.type not in COMBINE or (terms := short_terms(step)) is None:
        return None
    x, (result,), count = step.inputs[0], step.outputs, len(terms)
    if node.type == "Mean" and not x.dtype.is_floating:
        return None

    def write(places: Places) -> None:
        total = places.get(x, terms[0])
        for indices in terms[1:]:
            total = evaluate(places, COMBINE[node.type], total, places.get(x, indices))
        if node.type == "Mean":
            total = evaluate(places, lambda total: scalars.apply("div", total, count), total)
        places.put(result, total)

    return Form(write)


def product(step: Instruction, node: Any, changing: Collection[Slot]) -> Form | None:
    """All results advance together, by one fma for each step of the sum."""
    if node.type not in ("MatMul", "_MatMulAdd") or node.attrs.get("activation", "none") != "none":
        return None
    (result,), factors = step.outputs, step.inputs[:2]
    if not (is_tiny(result) and result.dtype.is_floating and all(map(is_readable, step.inputs))):
        return None
    a, b = (
        positions(x).T if node.attrs[f"transpose_{side}"] else positions(x)
        for x, side in zip(factors, "ab", strict=True)
    )
    (rows, depth), columns = a.shape, b.shape[1]
    if rows * depth * columns > _MOST_MULTIPLIES:
        return None
    terms = np.repeat(a.T, columns, axis=1), np.tile(b, rows)
    is_far = [not is_near(indices[0]) for indices in terms]
    transposed = [x for x, far in zip(factors, is_far, strict=True) if far]
    if any(x.storage in changing for x in transposed):
        return None

    def write(places: Places) -> None:
        total = literal([0] * result.count, result.dtype)
        fma = f"llvm.fma.{suffix(result.dtype, result.count)}"
        for k in range(depth):
            pair = [
                (places.get_transposed if far else places.get)(x, indices[k])
                for x, indices, far in zip(factors, terms, is_far, strict=True)
            ]
            total = places.f.call(fma, result.dtype, result.count, *pair, total)
        for addend in step.inputs[2:]:
            spread = np.broadcast_to(positions(addend), (rows, columns)).ravel()
            total = evaluate(places, COMBINE["Sum"], total, places.get(addend, spread))
        places.put(result, total)

    return Form(write, transposed, transposed)
