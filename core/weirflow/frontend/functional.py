"""`map_fn`, `scan`, `foldl`, `foldr` and `case`, written with loops and branches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.cond import as_predicate, switch_case, unpacked
from weirflow.frontend.conversion import constant, convert_to_tensor
from weirflow.frontend.scopes import control_dependencies, name_scope
from weirflow.frontend.tensor_array import TensorArray
from weirflow.frontend.while_loop import while_loop
from weirflow.ir import dtypes
from weirflow.ir.graph import SymbolicTensor
from weirflow.ir.shapes import Dims, as_dims
from weirflow.ir.specs import TensorSpec
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops


class _Rows:
    """A nest of tensors that is read along the first axis, which they share."""

    def __init__(self, caller: str, fn: Any, elems: Any, reverse: bool = False) -> None:
        if not callable(fn):
            raise TypeError(f"The first argument of {caller} must be callable, not {fn!r}.")
        self.structure = elems
        self.tensors = [convert_to_tensor(x) for x in nest.flatten(elems)]
        if not self.tensors or any(x.dims == () for x in self.tensors):
            raise ValueError(f"{caller} needs elems to be tensors with at least one axis.")
        known = {x.dims[0] if x.dims else None for x in self.tensors}
        if len(known - {None}) > 1:
            shapes = ", ".join(str(x.shape) for x in self.tensors)
            raise ValueError(f"The elems of {caller} differ in their first dimension: {shapes}.")
        self.known_count = next(iter(known - {None}), None)
        counts = [x.dims[0] if x.dims and x.dims[0] else ops.Shape(x)[0] for x in self.tensors]
        self.count = counts[0] if self.known_count is None else constant(self.known_count)
        if None in known and len(counts) > 1:
            same = functools.reduce(ops.LogicalAnd, [ops.Equal(self.count, n) for n in counts])
            self.count = _checked(self.count, same, f"The elems of {caller} differ in length.")
        self._reverse = reverse

    def position(self, step: Any) -> Any:
        """The row that a step reads."""
        return self.count - 1 - step if self._reverse else step

    def __getitem__(self, step: Any) -> Any:
        position = self.position(step)
        rows = [ops.GatherV2(x, position, 0) for x in self.tensors]
        return nest.pack_sequence_as(self.structure, rows)

    def start(self, initializer: Any) -> tuple[int, Any]:
        """The first step of a fold, and the value that it starts from."""
        if initializer is not None:
            return 0, nest.map_structure(_as_loop_value, initializer)
        if self.known_count == 0:
            raise ValueError("elems is empty, so an initializer is needed.")
        return 1, self[0]

    def stack(self, array: TensorArray, row_dims: Dims) -> Tensor:
        """An array with an entry for each row, as one tensor. `row_dims` serves if it is empty."""
        if self.known_count == 0 and not isinstance(self.count, SymbolicTensor):
            return constant([], array.dtype, [0, *(size or 0 for size in row_dims or ())])
        stacked = array.stack()
        known = stacked.dims if stacked.dims is not None else row_dims and (None, *row_dims)
        if known and isinstance(stacked, SymbolicTensor):
            stacked.set_shape((self.known_count, *known[1:]))
        return stacked


def _as_loop_value(value: Any) -> Any:
    return value if nest.container_of(value, expand_composites=True) else convert_to_tensor(value)


def _checked(value: Any, condition: Tensor, message: str) -> Tensor:
    """The value, once a condition has been asserted."""
    check = ops.Assert(condition, [constant(message)])
    with control_dependencies([] if check is None else [check]):
        return ops.Identity(value)


def _leaves_like(structure: Any, result: Any, what: str) -> list[Any]:
    try:
        nest.assert_same_structure(structure, result, check_types=False)
    except ValueError as error:
        raise ValueError(f"The result of fn must be nested like {what}. {error}") from None
    return nest.flatten(result)


def _finish(result: Any, back_prop: bool) -> Any:
    return result if back_prop else nest.map_structure(ops.StopGradient, result)


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """Stack `fn(row)` for each row of `elems`, a tensor or a nest of tensors of one length.

    If the result differs from a row in nesting or dtype, `fn_output_signature` (or `dtype`)
    describes it with a nest of dtypes or TensorSpecs.
    """
    with name_scope(name or "map"):
        rows = _Rows("map_fn", fn, elems)
        signature = dtype if fn_output_signature is None else fn_output_signature
        if signature is None:
            signature = nest.pack_sequence_as(elems, [x.dtype for x in rows.tensors])
        specs = [
            x if isinstance(x, TensorSpec) else TensorSpec(None, x) for x in nest.flatten(signature)
        ]

        def body(step: Tensor, arrays: list[TensorArray]) -> tuple[Tensor, list[TensorArray]]:
            results = _leaves_like(signature, fn(rows[step]), "elems, or fn_output_signature")
            written = []
            for array, result in zip(arrays, results, strict=True):
                result = convert_to_tensor(result, dtype_hint=array.dtype)
                if result.dtype is not array.dtype:
                    raise TypeError(
                        f"The function of map_fn returns {result.dtype.name} where "
                        f"{array.dtype.name} is expected. Say so with fn_output_signature."
                    )
                written.append(array.write(step, result))
            return step + 1, written

        empty = [
            TensorArray(x.dtype, rows.count, infer_shape=infer_shape, element_shape=x.shape)
            for x in specs
        ]
        _, arrays = while_loop(
            lambda step, _: step < rows.count,
            body,
            (constant(0), empty),
            parallel_iterations=10 if parallel_iterations is None else parallel_iterations,
            swap_memory=swap_memory,
        )
        stacked = [rows.stack(a, as_dims(x.shape)) for a, x in zip(arrays, specs, strict=True)]
        return _finish(nest.pack_sequence_as(signature, stacked), back_prop)


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Stack each value of `total = fn(total, row)`, starting from `initializer` or a row."""
    with name_scope(name or "scan"):
        rows = _Rows("scan", fn, elems, reverse)
        first, start = rows.start(initializer)
        starts = nest.flatten(start)

        def record(step: Any, arrays: list[TensorArray], leaves: list[Any]) -> list[TensorArray]:
            position = rows.position(step)
            return [array.write(position, x) for array, x in zip(arrays, leaves, strict=True)]

        def body(step: Tensor, total: Any, arrays: list[TensorArray]) -> tuple[Any, ...]:
            leaves = _leaves_like(start, fn(total, rows[step]), "the initializer, or elems")
            leaves = [convert_to_tensor(x, s.dtype) for x, s in zip(leaves, starts, strict=True)]
            return step + 1, nest.pack_sequence_as(start, leaves), record(step, arrays, leaves)

        arrays = [TensorArray(x.dtype, rows.count, infer_shape=infer_shape) for x in starts]
        _, _, arrays = while_loop(
            lambda step, *_: step < rows.count,
            body,
            (constant(first), start, record(0, arrays, starts) if first else arrays),
            parallel_iterations=parallel_iterations,
            swap_memory=swap_memory,
        )
        stacked = [rows.stack(array, x.dims) for array, x in zip(arrays, starts, strict=True)]
        return _finish(nest.pack_sequence_as(start, stacked), back_prop)


def _fold(
    fn: Callable[[Any, Any], Any],
    rows: _Rows,
    initializer: Any,
    back_prop: bool,
    width: int,
    swap: bool,
) -> Any:
    first, start = rows.start(initializer)

    def body(step: Tensor, total: Any) -> tuple[Tensor, Any]:
        leaves = _leaves_like(start, fn(total, rows[step]), "the initializer, or elems")
        return step + 1, nest.pack_sequence_as(start, leaves)

    state = constant(first), start
    _, total = while_loop(
        lambda step, _: step < rows.count, body, state, parallel_iterations=width, swap_memory=swap
    )
    return _finish(total, back_prop)


def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `total = fn(total, row)`, starting from `initializer` or the first row."""
    with name_scope(name or "foldl"):
        rows = _Rows("foldl", fn, elems)
        return _fold(fn, rows, initializer, back_prop, parallel_iterations, swap_memory)


def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """Like `foldl`, from the last row to the first."""
    with name_scope(name or "foldr"):
        rows = _Rows("foldr", fn, elems, reverse=True)
        return _fold(fn, rows, initializer, back_prop, parallel_iterations, swap_memory)


def case(
    pred_fn_pairs: Any,
    default: Callable[[], Any] | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """Call the function of the first (predicate, function) pair that holds, or else `default`.

    With no `default`, one predicate must hold. With `exclusive`, at most one may. Unless `strict`,
    a result that is a list or tuple of one is unpacked.
    """
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, Mapping) else pred_fn_pairs)
    for pair in pairs:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and callable(pair[1])):
            raise TypeError(f"case takes (predicate, function) pairs, not {pair!r}.")
    if default is not None and not callable(default):
        raise TypeError(f"The default of case must be callable, not {default!r}.")
    if not pairs and default is None:
        raise ValueError("case needs at least one pair, or a default.")
    with name_scope(name or "case"):
        tests = [convert_to_tensor(predicate) for predicate, _ in pairs]
        if any(test.dtype is not dtypes.bool_ for test in tests):
            raise TypeError("The predicates of case must be boolean.")
        if tests and (exclusive or default is None):
            held = ops.AddN([ops.Cast(test, DstT=dtypes.int32) for test in tests])
            if exclusive:
                tests[0] = _checked(tests[0], held <= 1, "More than one predicate of case is true.")
            if default is None:
                message = "No predicate of case is true, and it has no default."
                tests[0] = _checked(tests[0], held >= 1, message)
        # One branch with many arms, since conds within conds would soon be too deep for Python.
        first = convert_to_tensor(len(tests))
        for index, test in reversed(list(enumerate(tests))):
            first = ops.SelectV2(as_predicate(test, "A predicate of case"), index, first)
        result = switch_case(first, [fn for _, fn in pairs] + [default] * (default is not None))
        return result if strict else unpacked(result)
