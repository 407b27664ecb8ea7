"""Loops: `while_loop`, which builds `While` nodes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.cond import add_holder, as_predicate
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.graphs import Graph
from weirflow.frontend.literals import from_literal
from weirflow.frontend.nesting import LoopSite
from weirflow.frontend.scopes import executing_eagerly, get_default_graph
from weirflow.ir import dtypes
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import Dims, TensorShape, are_compatible, as_dims, common_dims, is_known
from weirflow.ir.shapes import format_dims as show
from weirflow.ir.specs import Kind, TensorSpec, common_kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops

INDEX = Kind(dtypes.int64, ())


class BadInvariants(TypeError, ValueError):
    """Shape invariants do not fit the loop variables. TensorFlow raises either class."""


def add_while(
    cond: Callable[..., Any],
    body: Callable[..., Sequence[Any]],
    initial: Sequence[Tensor],
    *,
    parallel_iterations: int = 10,
    name: str | None = None,
    labels: Sequence[str] | None = None,
    invariants: Sequence[Dims] | None = None,
    new_body: Callable[[Graph], Graph] = Graph,
    checkpoints: int = 0,
    swap_memory: bool = False,
) -> tuple[list[Tensor], Tensor]:
    """The loop variables' last values, and the number of iterations.

    `cond` and `body` take the iteration's int64 index and the variables. Where the body changes
    a shape, it is traced again with less known. `invariants` are shapes that must be kept (None
    for no demand), and `labels` name the variables in messages.
    """
    checker = _Checker(initial, labels, invariants)
    state = checker.check(initial, "starts")
    if executing_eagerly():
        for count in itertools.count():
            index = from_literal(count, dtypes.int64)
            if not as_predicate(cond(index, *state), "The condition of while_loop"):
                return state, index
            state = checker.check(body(index, *state), "leaves the body")
    outer = get_default_graph()
    state = [outer.take(tensor) for tensor in state]
    around = outer._site or LoopSite()
    key = outer._origin or user_line(), name, *[tensor.dtype for tensor in state]
    site = around.inner(key)
    kinds = site.widened(checker.starting_kinds(state))
    while True:
        body_graph, mark = new_body(outer), outer._name_mark()
        body_graph._site = site
        site.start_trace()
        try:
            with body_graph.as_default():
                results = body(*_parameters(body_graph, kinds))
                body_graph.finish(checker.check(results, "leaves the body"))
        except Exception:  # AutoGraph may try again.
            body_graph._discard(mark)
            raise
        wider = [
            common_kind(kind, y._kind) for kind, y in zip(kinds, body_graph.outputs, strict=True)
        ]
        is_settled, kinds = all(map(_trace_holds, kinds, wider)), wider
        if is_settled:
            break
        body_graph._discard(mark)
    site.settled = kinds
    around.finish_inner(key)
    for parameter, kind in zip(body_graph.inputs[1:], kinds, strict=True):
        parameter._element = kind.element
    for parameter, result in zip(body_graph.inputs[1:], body_graph.outputs, strict=True):
        is_computed = result.graph is body_graph and result.op.type != "Placeholder"
        parameter.op.device = result.op.device if is_computed else ""
    cond_graph = Graph(outer)
    with cond_graph.as_default():
        going = cond(*_parameters(cond_graph, kinds))
        cond_graph.finish([as_predicate(going, "The condition of while_loop")])
    attrs = {"cond": cond_graph, "body": body_graph, "parallel_iterations": parallel_iterations}
    graphs = [cond_graph, body_graph]
    attrs["checkpoints"], attrs["swap_memory"] = checkpoints, swap_memory
    *final, trips = add_holder(ops.While, state, graphs, attrs, [*kinds, INDEX], name or "while")
    return final, trips


def _parameters(graph: Graph, kinds: Sequence[Kind]) -> list[Tensor]:
    graph._is_loop = True
    return [
        graph.add_input(INDEX, "iteration"),
        *[graph.add_input(kind, "carried") for kind in kinds],
    ]


def _trace_holds(assumed: Kind, found: Kind) -> bool:
    """Whether a body that was traced for one kind is right for the other. It is if an empty
    list only came to hold items of one known shape, since reading it promised nothing."""
    if assumed.element is None and found.element is not None and is_known(found.element.dims):
        return found.element.dtype is not dtypes.variant and assumed == found._replace(element=None)
    return assumed == found


class _Checker:
    """Holds loop variables to their first dtypes and their declared shapes."""

    def __init__(
        self,
        initial: Sequence[Tensor],
        labels: Sequence[str] | None,
        invariants: Sequence[Dims] | None,
    ) -> None:
        self._dtypes = [tensor.dtype for tensor in initial]
        self._labels = labels or [f"variable {index}" for index in range(len(initial))]
        self._invariants = invariants or [None] * len(initial)

    def starting_kinds(self, state: Sequence[Tensor]) -> list[Kind]:
        pairs = zip(state, self._invariants, strict=True)
        return [x._kind if dims is None else x._kind._replace(dims=dims) for x, dims in pairs]

    def check(self, values: Sequence[Any], moment: str) -> list[Tensor]:
        state = []
        for value, dtype, dims, label in zip(
            values, self._dtypes, self._invariants, self._labels, strict=True
        ):
            tensor = convert_to_tensor(value, dtype_hint=dtype)
            label = label if " " in label or "`" in label else f"`{label}`"
            if tensor.dtype is not dtype:
                raise TypeError(
                    f"while_loop{at(user_line())}: {label} enters as {dtype.name} and {moment} as "
                    f"{tensor.dtype.name}.\nStart it as {tensor.dtype.name}, or cast the body's "
                    f"result to {dtype.name}."
                )
            if not are_compatible(tensor.dims, dims):
                raise ValueError(
                    f"while_loop{at(user_line())}: {label} {moment} with shape "
                    f"{show(tensor.dims)}, but its shape invariant is {show(dims)}.\n"
                    "Put None in the invariant for a size that changes, or leave the invariant out."
                )
            is_proven = dims is None or common_dims(tensor.dims, dims) == dims
            state.append(tensor if is_proven else ops.EnsureShape(tensor, shape=dims))
        return state


def _labels(body: Callable[..., Any], loop_vars: Sequence[Any], expands: bool) -> list[str]:
    """Each flat variable as the body's parameters spell it."""
    code = getattr(body, "__code__", None)
    names = code.co_varnames[hasattr(body, "__self__") : code.co_argcount] if code else ()
    return [
        (names[index] if index < len(names) else f"loop_vars[{index}]") + path
        for index, variable in enumerate(loop_vars)
        for path, _ in nest.flatten_with_paths(variable, expand_composites=expands)
    ]


def _flat_invariants(variable: Any, declared: Any) -> list[Dims]:
    if nest.is_nested(variable):
        if isinstance(variable, dict):
            pairs = [(variable[key], declared[key]) for key in sorted(variable)]
        elif isinstance(variable, list | tuple):
            pairs = list(zip(variable, declared, strict=True))
        else:
            pairs = list(zip(nest.flatten(variable), nest.flatten(declared), strict=True))
        return [dims for pair in pairs for dims in _flat_invariants(*pair)]
    if hasattr(variable, "_decompose"):
        return [None] * len(variable._decompose()[1])
    return [as_dims(declared.shape if isinstance(declared, TensorSpec) else declared)]


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
    *,
    checkpoints: int | None = None,
) -> Any:
    """Repeat `loop_vars = body(*loop_vars)` while `cond(*loop_vars)`, and return them.

    A variable keeps its dtype, but its shape may change unless `shape_invariants` says otherwise.
    The loop is differentiable to any order, with or without `maximum_iterations`. With
    `swap_memory`, the values that a loop on a GPU saves for its gradient wait in the host's memory.

    With `checkpoints=N`, the gradient keeps at most N states of the loop and the intermediate
    values of N iterations, and computes the rest again.
    """
    if not callable(cond) or not callable(body):
        raise TypeError(f"while_loop{at(user_line())}: `cond` and `body` must be functions.")
    if parallel_iterations is None or parallel_iterations < 1:
        raise ValueError(f"while_loop{at(user_line())}: `parallel_iterations` must be positive.")
    add_loop: Callable[..., tuple[list[Tensor], Tensor]] = add_while
    if checkpoints is not None:
        from weirflow.transforms.checkpoints import checked_count, checkpointed_while

        add_loop = functools.partial(checkpointed_while, checked_count(checkpoints))
    is_sequence = isinstance(loop_vars, list | tuple)
    variables = list(loop_vars) if is_sequence else [loop_vars]
    # A plain eager loop passes tensor arrays on whole, in `leaves`: taking one apart copies it.
    has_options = not back_prop or shape_invariants is not None or checkpoints is not None
    expands = has_options or not executing_eagerly()
    leaves = nest.flatten(variables, expands)
    carried = [i for i, x in enumerate(leaves) if x is not None and not hasattr(x, "_decompose")]
    labels = _labels(body, variables, expands)
    invariants: list[Dims] = [None] * len(leaves)
    if shape_invariants is not None:
        is_bare = isinstance(shape_invariants, TensorShape | TensorSpec) or not is_sequence
        declared = [shape_invariants] if is_bare else shape_invariants
        try:
            invariants = _flat_invariants(variables, declared)
        except (LookupError, TypeError, ValueError) as error:
            raise BadInvariants(
                f"while_loop{at(user_line())}: `shape_invariants` must have a shape for each of "
                f"`loop_vars`, nested like {nest.sketch(loop_vars)}."
            ) from error
    limit = None if maximum_iterations is None else _as_limit(maximum_iterations)

    def unflatten(state: Sequence[Tensor]) -> list[Any]:
        found = dict(zip(carried, state, strict=True))
        flat = [found.get(index, leaf) for index, leaf in enumerate(leaves)]
        return nest.pack_sequence_as(variables, flat, expands)

    def flat_cond(index: Tensor, *state: Tensor) -> Tensor:
        going = as_predicate(cond(*unflatten(state)), "The condition of while_loop")
        return going if limit is None else going & (index < limit)

    def flat_body(index: Tensor, *state: Tensor) -> list[Any]:
        flat = _flat_result(body(*unflatten(state)), variables, expands)
        for label, before, after in zip(labels, leaves, flat, strict=True):
            if (before is None) != (after is None):
                raise TypeError(f"while_loop{at(user_line())}: `{label}` is None only at times.")
            if hasattr(before, "_decompose") and type(after) is not type(before):
                raise TypeError(
                    f"while_loop{at(user_line())}: `{label}` must stay a {type(before).__name__}."
                )
        if not expands:
            leaves[:] = flat
        return [flat[i] for i in carried]

    final, _ = add_loop(
        flat_cond,
        flat_body,
        [convert_to_tensor(leaves[i]) for i in carried],
        parallel_iterations=parallel_iterations,
        swap_memory=bool(swap_memory),
        name=name,
        labels=[labels[i] for i in carried],
        invariants=[invariants[i] for i in carried],
    )
    results = unflatten(final if back_prop else [ops.StopGradient(tensor) for tensor in final])
    if not is_sequence:
        return results[0]
    return loop_vars._make(results) if hasattr(loop_vars, "_make") else type(loop_vars)(results)


def _as_limit(maximum_iterations: Any) -> Tensor:
    limit = convert_to_tensor(maximum_iterations, dtype_hint=dtypes.int64)
    if not limit.dtype.is_integer or limit.dims not in ((), None):
        raise ValueError(f"while_loop{at(user_line())}: `maximum_iterations` must be one integer.")
    return limit if limit.dtype is dtypes.int64 else ops.Cast(limit, DstT=dtypes.int64)


def _flat_result(result: Any, variables: list[Any], expands: bool) -> list[Any]:
    """The leaves of what the body returned. A single variable need not be in a list."""
    readings = [list(result)] if isinstance(result, list | tuple) else []
    readings += [[result]] if len(variables) == 1 or not readings else []
    for reading in readings:
        try:
            nest.assert_same_structure(variables, reading, False, expands)
        except (TypeError, ValueError) as error:
            fault = error
        else:
            return nest.flatten(reading, expands)
    raise type(fault)(
        f"while_loop{at(user_line())}: the body must return the structure of `loop_vars`.\n{fault}"
    )


def while_loop_v1(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """`while_loop`, which unless `return_same_structure` unpacks a single variable."""
    options = shape_invariants, parallel_iterations, back_prop, swap_memory, maximum_iterations
    result = while_loop(cond, body, loop_vars, *options, name)
    is_single = isinstance(loop_vars, list | tuple) and len(loop_vars) == 1
    return result[0] if is_single and not return_same_structure else result
