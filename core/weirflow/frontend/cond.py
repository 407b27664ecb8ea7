"""Branches: `cond` and `switch_case`, which build `If` nodes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.apply import add_node
from weirflow.frontend.conversion import convert_to_tensor, is_tensor
from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import executing_eagerly, get_default_graph
from weirflow.ir import dtypes
from weirflow.ir.graph import Operation
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import element_count, format_dims
from weirflow.ir.specs import Kind, common_kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.dispatch import current
from weirflow.transforms.cotangents import IndexedSlices, dense


def trace_branch(function: Callable[[], Any], graph: Graph | None = None) -> tuple[Graph, Any]:
    """Call the function in a new graph inside the current one."""
    graph = graph or Graph(get_default_graph())
    with graph.as_default():
        return graph, function()


def trace_aside(function: Callable[[], Sequence[Tensor]]) -> Graph:
    """The function as a finished graph inside the current one, which no node holds."""
    graph, outputs = trace_branch(function)
    graph.finish(outputs)
    return graph


def add_holder(
    op: Any,
    inputs: Sequence[Tensor],
    graphs: Sequence[Graph],
    attrs: dict[str, Any],
    kinds: Sequence[Kind],
    name: str | None,
) -> list[Tensor]:
    """The outputs of a new If or While over these finished graphs, with their captures."""
    outer = get_default_graph()
    inputs = [*inputs, *{tensor: None for graph in graphs for tensor in graph.captures}]
    attrs = {
        **attrs,
        "saved": {},
        "Tin": tuple([tensor.dtype for tensor in inputs]),
        "Tout": tuple([kind.dtype for kind in kinds]),
    }

    def add() -> list[Tensor]:
        return list(add_node(get_default_graph(), op, inputs, attrs, name, kinds).outputs)

    with outer.control_dependencies([node for graph in graphs for node in graph.outer_controls]):
        if not current().recorders:
            return add()
        from weirflow.transforms.forward_flow import add_with_tangents

        return add_with_tangents(add, inputs)


def finish_if(
    selector: Tensor,
    graphs: Sequence[Graph],
    outputs: Sequence[Sequence[Tensor]],
    name: str | None = None,
    labels: Sequence[str] | None = None,
) -> list[Tensor]:
    """Add the If over these branches, each with its flat outputs. `labels` name those."""
    for graph, results in zip(graphs, outputs, strict=True):
        graph.finish(results)
    kinds = []
    for index, results in enumerate(zip(*[graph.outputs for graph in graphs], strict=True)):
        if len(found := dict.fromkeys(tensor.dtype.name for tensor in results)) > 1:
            raise TypeError(
                f"cond{at(user_line())}: {labels[index] if labels else f'result {index}'} is "
                f"{' in one branch and '.join(found)} in another.\n"
                "Give it one dtype in all of them, as with wf.cast."
            )
        kinds.append(functools.reduce(common_kind, [tensor._kind for tensor in results]))
    attrs = {"branches": tuple(graphs)}
    return add_holder(ops.If, [selector], graphs, attrs, kinds, name or "cond")


def add_if(
    selector: Tensor, branches: Sequence[Callable[[], Sequence[Tensor]]], name: str | None = None
) -> list[Tensor]:
    """The flat results of one branch. A bool selects the first when it is false, and an int32
    that is out of range selects the last."""
    if executing_eagerly():
        index = int(selector)
        return list(branches[index if 0 <= index < len(branches) else -1]())
    graphs, outputs = zip(*[trace_branch(branch) for branch in branches], strict=True)
    return finish_if(selector, graphs, outputs, name)


def as_predicate(value: Any, what: str) -> Tensor:
    """A scalar bool for a value of one element. Numbers are true unless they are zero."""
    tensor = convert_to_tensor(value)
    if element_count(tensor.dims) not in (1, None) or tensor.dtype is dtypes.string:
        raise ValueError(
            f"{what}{at(user_line())} must be one boolean, but it is {tensor.dtype.name} of shape "
            f"{format_dims(tensor.dims)}.\nReduce it, as with wf.reduce_all or wf.reduce_any."
        )
    if not tensor.dtype.is_bool:
        tensor = ops.NotEqual(tensor, 0)
    return tensor if tensor.dims == () else ops.Reshape(tensor, [])


def _flat_result(graph: Graph, result: Any) -> list[Any]:
    """The leaves of a branch's result, with variables read while still in the branch."""
    with graph.as_default():
        return [_leaf(leaf) for leaf in nest.flatten(result, expand_composites=True)]


def _in_one_form(graphs: Sequence[Graph], results: Sequence[Any]) -> list[Any]:
    """The branches' results, with `IndexedSlices` made dense where another branch's differ."""

    def form(leaf: Any) -> Any:
        return isinstance(leaf, IndexedSlices) and [x.dtype for x in leaf._decompose()[1]]

    rows = [nest.flatten(result) for result in results]
    differs = [
        any(form(x) != form(column[0]) for x in column) for column in zip(*rows, strict=False)
    ]
    if not any(differs) or any(len(row) != len(differs) for row in rows):
        return list(results)
    for graph, row in zip(graphs, rows, strict=True):
        with graph.as_default():
            row[:] = [dense(x) if is_odd else x for x, is_odd in zip(row, differs, strict=True)]
    return list(map(nest.pack_sequence_as, results, rows))


def _leaf(leaf: Any) -> Any:
    if isinstance(leaf, Operation):
        with get_default_graph().control_dependencies([leaf]):
            return convert_to_tensor(True)
    return convert_to_tensor(leaf) if is_tensor(leaf) else leaf


def _select(selector: Tensor, functions: Sequence[Callable[[], Any]], name: str, what: str) -> Any:
    """Trace every function, and give the selected one's result with its structure."""
    graphs, returned = zip(*[trace_branch(function) for function in functions], strict=True)
    structures = _in_one_form(graphs, returned)
    for other in structures[:-1]:
        try:
            nest.assert_same_structure(structures[-1], other, expand_composites=True)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"{what}{at(user_line())}: the branches must return the same structure.\n{error}"
            ) from None
    paths = [path for path, _ in nest.flatten_with_paths(structures[-1], expand_composites=True)]
    columns = list(zip(*map(_flat_result, graphs, structures), strict=True))
    outputs: list[list[Tensor]] = [[] for _ in graphs]
    kept = [i for i, column in enumerate(columns) if any(leaf is not None for leaf in column)]
    for i in kept:
        hint = next((leaf.dtype for leaf in columns[i] if is_tensor(leaf)), None)
        for graph, results, leaf in zip(graphs, outputs, columns[i], strict=True):
            if leaf is None:
                raise TypeError(
                    f"{what}{at(user_line())}: the result{paths[i]} is None in only some of the "
                    "branches.\nReturn a tensor from all of them, or from none."
                )
            with graph.as_default():
                results.append(convert_to_tensor(leaf, dtype_hint=hint))
    labels = [f"the result{paths[i]}" for i in kept]
    found = dict(zip(kept, finish_if(selector, graphs, outputs, name, labels), strict=True))
    flat = [found.get(i) for i in range(len(columns))]
    if not kept and not get_default_graph().building_function:
        return structures[-1] if structures[-1] is not None else get_default_graph().nodes[-1]
    return nest.pack_sequence_as(structures[-1], flat, expand_composites=True)


def _check_callable(what: str, *functions: Any) -> None:
    for function in functions:
        if not callable(function):
            raise TypeError(
                f"{what}{at(user_line())}: a branch must be a function, not {function!r}."
            )


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """`true_fn()` if `pred` holds, and otherwise `false_fn()`.

    In a graph both are traced, and must return the same structure and dtypes. Shapes may differ.
    Only the one that is selected runs.
    """
    _check_callable("cond", true_fn, false_fn)
    pred = as_predicate(pred, "The predicate of cond")
    if executing_eagerly():
        return true_fn() if pred else false_fn()
    return _select(pred, [false_fn, true_fn], name or "cond", "cond")


def cond_v1(
    pred: Any,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    """`cond`, which unless `strict` unpacks a list or tuple of one result."""
    result = cond(pred, true_fn or fn1, false_fn or fn2, name)
    return result if strict else unpacked(result)


def unpacked(result: Any) -> Any:
    """The item of a list or tuple of one; anything else as it is."""
    return result[0] if type(result) in (list, tuple) and len(result) == 1 else result


def switch_case(
    branch_index: Any, branch_fns: Any, default: Any = None, name: str = "switch_case"
) -> Any:
    """The result of the function with that index; out of range, of `default` or the last one.

    `branch_fns` is a list of functions, or a dict or pairs whose keys count from 0.
    """
    entries = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    pairs: list[Any] = list(enumerate(entries)) if all(map(callable, entries)) else entries
    if not pairs or sorted(key for key, _ in pairs) != list(range(len(pairs))):
        raise ValueError(f"switch_case{at(user_line())}: the branches' keys must be 0, 1, 2, ...")
    functions: list[Any] = [*map(dict(pairs).get, range(len(pairs)))]
    functions += [] if default is None else [default]
    _check_callable("switch_case", *functions)
    index = convert_to_tensor(branch_index)
    if not index.dtype.is_integer or index.dims not in ((), None):
        raise TypeError(
            f"switch_case{at(user_line())}: the index must be one integer, not {index}."
        )
    if executing_eagerly():
        return functions[int(index) if 0 <= int(index) < len(functions) else -1]()
    if index.dtype is not dtypes.int32:
        wide = ops.Cast(index, DstT=dtypes.int64)
        index = ops.Cast(ops.Maximum(ops.Minimum(wide, len(functions)), -1), DstT=dtypes.int32)
    return _select(
        index if index.dims == () else ops.Reshape(index, []), functions, name, "switch_case"
    )
