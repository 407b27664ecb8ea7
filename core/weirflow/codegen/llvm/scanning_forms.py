"""The inline forms of ops that go along one short axis in order."""

from __future__ import annotations

from typing import Any

import numpy as np

from weirflow.codegen.expression import Scalar
from weirflow.codegen.floats import cast
from weirflow.codegen.llvm.forms import COMBINE, Form, evaluate, positions, short_terms
from weirflow.codegen.llvm.places import Places, is_tiny
from weirflow.codegen.llvm.text import literal
from weirflow.ir import dtypes
from weirflow.lowering.program import Instruction


def position_of_extreme(step: Instruction, node: Any) -> Form | None:
    """The first of the largest or smallest, passing over NaNs."""
    if node.type not in ("ArgMax", "ArgMin") or (terms := short_terms(step)) is None:
        return None
    x, (result,) = step.inputs[0], step.outputs
    if x.dtype.is_bool:
        return None

    def beats(new: Scalar, old: Scalar) -> Scalar:
        is_beyond = new > old if node.type == "ArgMax" else new < old
        return is_beyond | ((old != old) & ~(new != new)) if x.dtype.is_floating else is_beyond

    def write(places: Places) -> None:
        f, extreme = places.f, places.get(x, terms[0])
        best = literal([0] * result.count, result.dtype)
        for position, indices in enumerate(terms[1:], 1):
            value = places.get(x, indices)
            is_better = evaluate(places, beats, value, extreme)
            extreme = f.select(is_better, value, extreme)
            best = f.select(is_better, literal([position] * result.count, result.dtype), best)
        places.put(result, best)

    return Form(write)


def running_total(step: Instruction, node: Any) -> Form | None:
    """As in the kernel, a total of float32 is kept in float64."""
    if node.type not in ("Cumsum", "Cumprod") or (terms := short_terms(step)) is None:
        return None
    x, (result,) = step.inputs[0], step.outputs
    lines = terms[::-1] if node.attrs["reverse"] else terms
    wide = dtypes.float64 if x.dtype.is_floating else x.dtype
    combine = COMBINE["Sum" if node.type == "Cumsum" else "Prod"]

    def write(places: Places) -> None:
        totals = [evaluate(places, lambda x: cast(x, wide), places.get(x, i)) for i in lines]
        for k in range(1, len(lines)):
            totals[k] = evaluate(places, combine, totals[k - 1], totals[k])
        parts = [evaluate(places, lambda t: cast(t, x.dtype), total) for total in totals]
        if node.attrs["exclusive"]:
            parts = [literal([node.type == "Cumprod"] * lines.shape[1], x.dtype), *parts[:-1]]
        places.put(result, places.f.pick(places.f.join(parts), np.argsort(lines.ravel()).tolist()))

    return Form(write)


def one_hot(step: Instruction, node: Any) -> Form | None:
    if node.type != "OneHot" or not all(map(is_tiny, (*step.inputs, *step.outputs))):
        return None
    (indices, depth, on, off), (result,) = step.inputs, step.outputs
    if depth.storage.constant is None or indices.dtype.size < 4:
        return None
    axis, dims = node.attrs["axis"], result.dims or ()
    spread = np.broadcast_to(np.expand_dims(positions(indices), axis), dims).ravel()
    classes = literal(np.indices(dims)[axis].ravel().tolist(), indices.dtype)

    def write(places: Places) -> None:
        is_cold = evaluate(places, lambda a, b: a != b, places.get(indices, spread), classes)
        values = [places.get(x, [0] * result.count) for x in (off, on)]
        places.put(result, places.f.select(is_cold, *values))

    return Form(write)
