"""What can be known of a tensor's value while its graph is still being built."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from weirflow.frontend.conversion import operands_in
from weirflow.frontend.literals import from_literal
from weirflow.ir.errors import OpError
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.shapes import MAX_RANK, Dims, as_dims, element_count, is_known
from weirflow.registry.binding import eager_call
from weirflow.runtime.values import EagerTensor, from_numpy

_MOST_ELEMENTS = 2 * MAX_RANK  # Enough for any shape or padding; the optimiser folds the rest.
_DEEPEST = 40


class _Known(NamedTuple):
    """Values, of which those under `missing` mean nothing. That is None if there are none."""

    values: np.ndarray
    missing: np.ndarray | None = None


def constant_value(tensor: Any, partial: bool = False) -> np.ndarray | None:
    """The value as a read-only array, if it is known without running the graph; or None.

    With `partial`, an array of objects has None for just those elements that are not known.
    """
    known = _know(tensor, 0)
    if known is None or known.missing is None:
        return known and known.values
    return np.where(known.missing, None, known.values) if partial else None  # type: ignore[call-overload]


def partial_value(tensor: Any) -> tuple[Any, ...] | None:
    """An integer vector's entries, each None if unknown; None if even their number is."""
    if isinstance(tensor, list | tuple) and any(True for _ in operands_in(tensor)):
        entries = map(constant_value, tensor)
        return tuple([None if entry is None else entry.item() for entry in entries])
    values = constant_value(tensor, partial=True)
    dims = getattr(tensor, "dims", None) if values is None else values.shape
    if dims is not None and len(dims) > 1:
        raise ValueError(f"A vector is needed, but the tensor has shape {list(dims)}.")
    if values is not None:
        return tuple(values.ravel().tolist())
    length = element_count(dims)
    return None if length is None or length > 1 << 16 else (None,) * length


def shape_value(tensor: Any) -> Dims:
    """The dims that a shape tensor stands for."""
    return as_dims(partial_value(tensor))


def _know(tensor: Any, depth: int) -> _Known | None:
    if isinstance(tensor, EagerTensor):
        return _Known(np.asarray(tensor)) if tensor.dtype.is_numpy_compatible else None
    if not isinstance(tensor, SymbolicTensor):
        if tensor is None or not all(isinstance(x, EagerTensor) for x in operands_in(tensor)):
            return None
        return _Known(np.asarray(from_literal(tensor)))
    if tensor._known is None:
        node = tensor.op
        found = _evaluate(node, depth + 1) if depth < _DEEPEST else None
        for output in node.outputs:
            output._known = (found and found[output.value_index]) or False
    return tensor._known or None


def _evaluate(node: Operation, depth: int) -> list[_Known | None] | None:
    if node.type == "Const":
        return [_know(node.attrs["value"], depth)]
    if node.type in ("Shape", "ShapeN", "Size", "Rank"):
        return [_measure(node.type, x, y) for x, y in zip(node.inputs, node.outputs, strict=True)]
    traits = node.definition.traits
    if traits.stateful or not node.inputs or node.subgraphs or node.type in _OPAQUE:
        return None
    if not all(_is_small(tensor) for tensor in (*node.inputs, *node.outputs) if tensor.dims):
        return None
    inputs = []
    can_mask = traits.elementwise or traits.rearranges or traits.view
    for tensor in node.inputs:
        known = _know(tensor, depth)
        if known is None and can_mask and tensor.dtype.is_integer and is_known(tensor.dims):
            dims = tensor.dims
            known = _Known(np.ones(dims, tensor.dtype.as_numpy_dtype), np.ones(dims, bool))
        if known is None or (known.missing is not None and not can_mask):
            return None
        inputs.append(known)
    if all(known.missing is not None and known.missing.all() for known in inputs):
        return None
    try:
        return _run(node, inputs)
    except OpError:
        return None  # It will fail again, with its place, if it is ever reached.


# These pass a value on, but what they give is not the input's to promise.
_OPAQUE = {"PlaceholderWithDefault", "Switch", "Merge", "Enter", "Exit", "NextIteration"}


def _is_small(tensor: SymbolicTensor) -> bool:
    return is_known(tensor.dims) and math.prod(tensor.dims) <= _MOST_ELEMENTS


def _measure(op: str, tensor: SymbolicTensor, result: SymbolicTensor) -> _Known | None:
    dims, dtype = tensor.dims, result.dtype.as_numpy_dtype
    if dims is None:
        return None
    sizes = {"Rank": len(dims), "Size": element_count(dims)}.get(op, dims)
    entries = np.array(sizes, object)
    missing = np.equal(entries, None)  # type: ignore[call-overload]
    values = np.where(missing, 1, entries)
    if values.size and values.max() > result.dtype.max:
        return None
    return _Known(values.astype(dtype), np.asarray(missing) if np.any(missing) else None)


def _run(node: Operation, inputs: list[_Known]) -> list[_Known | None] | None:
    """The kernel gives the values, and run on the masks it shows where unknown ones went."""
    if (call := eager_call(node.definition, node.attrs)) is None:
        return None
    if not all(output.dtype.is_numpy_compatible for output in node.outputs):
        return None
    results = [np.asarray(y) for y in call([from_numpy(known.values) for known in inputs])]
    masks = {i: known.missing for i, known in enumerate(inputs) if known.missing is not None}
    if not masks:
        return [_Known(result) for result in results]
    traits = node.definition.traits
    if traits.elementwise:
        union = np.logical_or.reduce(np.broadcast_arrays(*masks.values()))
        missing = [np.broadcast_to(union, result.shape) for result in results]
    else:
        moved = node.definition.signature.positions(traits.rearranges, node.attrs) or [0]
        if not masks.keys() <= set(moved):
            return None
        arrays = [known.values for known in inputs]
        for i in moved:
            arrays[i] = np.asarray(masks.get(i, np.zeros(arrays[i].shape)), arrays[i].dtype)
        missing = [np.asarray(y).astype(bool) for y in call([from_numpy(x) for x in arrays])]
    return [
        _Known(y, mask if mask.any() else None) for y, mask in zip(results, missing, strict=True)
    ]
