"""Jacobians and Hessians: a gradient for each element of the target, as lanes of one pass."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import executing_eagerly, get_default_graph
from weirflow.frontend.variables import Variable
from weirflow.ir.errors import OperatorNotAllowedInGraphError
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import Dims, are_compatible, format_dims
from weirflow.ir.tensor import Tensor
from weirflow.ir.walks import ancestors
from weirflow.registry.catalog import ops
from weirflow.transforms.activity import carries_gradient
from weirflow.transforms.batching.lanes import swap_leading_axes
from weirflow.transforms.batching.mapping import map_lanes
from weirflow.transforms.cotangents import cotangent_kind, dense, shape_of, zeros_like
from weirflow.transforms.endpoints import UnconnectedGradients, as_source
from weirflow.transforms.graph_gradients import gradients
from weirflow.transforms.tape import GradientTape, Recording

# Up to this many rows, eager backward passes take less time than tracing and compiling one.
_FEW_ROWS = 16


def _rows(
    recording: Recording,
    target: Tensor,
    seed_shape: Tensor,
    spread: Callable[[Tensor], Tensor],
    width: int | None,
) -> list[Tensor | None]:
    """For each source, the stacked gradients of `target`. Each has a cotangent that is `spread`
    from an array of `seed_shape` with a single one."""
    if not carries_gradient(target):
        return [None] * len(recording.sources)
    dtype = cotangent_kind(target).dtype
    positions = ops.Range(0, ops.Prod(seed_shape, 0), 1)

    def row(position: Tensor) -> list[Any]:
        seed = ops.Reshape(ops.Cast(ops.Equal(positions, position), DstT=dtype), seed_shape)
        return list(map(dense, recording.pull_back([(target, spread(seed))])))

    if not executing_eagerly() or len(positions) == 0:
        return map_lanes(row, [positions], width)
    if width != 1 and len(positions) > _FEW_ROWS:
        try:
            return map_lanes(row, [positions], width)
        except OperatorNotAllowedInGraphError:
            pass  # A custom gradient looks at its values.
    columns = zip(*map(row, positions), strict=True)
    return [None if column[0] is None else ops.Pack(column) for column in columns]


def _width(parallel_iterations: int | None, use_pfor: bool) -> int | None:
    if parallel_iterations is not None and parallel_iterations < 1:
        raise ValueError(f"`parallel_iterations`{at(user_line())} must be positive.")
    return parallel_iterations if use_pfor else 1


def _target(value: Any) -> tuple[Tensor, Tensor]:
    """How gradients know the target, and its value."""
    tensor = convert_to_tensor(value)
    return as_source(value if isinstance(value, Variable) else tensor, "jacobian"), tensor


def _shaped(rows: Tensor | None, y: Tensor, x: Tensor, skipped: int = 0) -> Tensor:
    """The rows, or zeros, with the axes of `y` and then those of `x` after the `skipped`."""
    dtype, dims = cotangent_kind(x)[:2]
    shape = ops.ConcatV2([shape_of(y), shape_of(zeros_like(x))[skipped:]], 0)
    result = (
        ops.Fill(shape, convert_to_tensor(0, dtype)) if rows is None else ops.Reshape(rows, shape)
    )
    result.set_shape(None if y.dims is None or dims is None else y.dims + dims[skipped:])
    return result


def _jacobians(
    recording: Recording, target: Any, wants_zeros: bool, width: int | None
) -> list[Tensor | None]:
    key, y = _target(target)
    found = _rows(recording, key, shape_of(y), lambda seed: seed, width)
    return [
        _shaped(rows, y, x) if rows is not None or wants_zeros else None
        for rows, x in zip(found, recording.sources, strict=True)
    ]


def tape_jacobian(
    tape: GradientTape,
    target: Any,
    sources: Any,
    unconnected_gradients: Any,
    parallel_iterations: int | None,
    use_pfor: bool,
) -> Any:
    """`GradientTape.jacobian`."""
    wants_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    width = _width(parallel_iterations, use_pfor)
    recording = tape._use("jacobian", nest.flatten(sources))
    with recording.scope():
        recording, (target,) = recording.up_to([target])
        return nest.pack_sequence_as(sources, _jacobians(recording, target, wants_zeros, width))


def _check_batches(target: Dims, source: Dims) -> None:
    has_rows = all(dims is None or len(dims) > 1 for dims in (target, source))
    if not has_rows or not are_compatible(target and target[:1], source and source[:1]):
        raise ValueError(
            f"batch_jacobian{at(user_line())}: the target and the source need two axes or more, "
            f"and the same first one, but have shapes {format_dims(target)} and "
            f"{format_dims(source)}."
        )


def tape_batch_jacobian(
    tape: GradientTape,
    target: Any,
    source: Any,
    unconnected_gradients: Any,
    parallel_iterations: int | None,
    use_pfor: bool,
) -> Tensor:
    """`GradientTape.batch_jacobian`. As in TensorFlow, an unconnected source gets zeros."""
    UnconnectedGradients(unconnected_gradients)
    width = _width(parallel_iterations, use_pfor)
    _check_batches(getattr(target, "dims", None), getattr(source, "dims", None))
    recording = tape._use("batch_jacobian", [source])
    with recording.scope():
        recording, (target,) = recording.up_to([target])
        (key, y), (x,) = _target(target), recording.sources
        shape = shape_of(y)
        (rows,) = _rows(recording, key, shape[1:], lambda seed: ops.BroadcastTo(seed, shape), width)
        if rows is not None:
            sizes = ops.Shape(rows)
            flat = ops.Reshape(rows, ops.Pack([sizes[0], sizes[1], ops.Prod(sizes[2:], 0)]))
            rows = swap_leading_axes(flat)
        return _shaped(rows, y, x, skipped=1)


def hessians(
    ys: Any,
    xs: Any,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    name: str = "hessians",
) -> list[Tensor | None]:
    """In a graph: for each of `xs`, the second derivatives of the sum of all elements of `ys`."""
    xs = list(xs) if isinstance(xs, list | tuple) else [xs]
    slopes = gradients(ys, xs, name=name, unconnected_gradients=UnconnectedGradients.ZERO)
    graph: Any = get_default_graph()
    if executing_eagerly():
        graph = (ys[0] if isinstance(ys, list | tuple) else ys).graph
    results = []
    with graph.as_default(), graph.name_scope(name):
        for x, slope in zip(xs, slopes, strict=True):
            source, target = as_source(x, "hessians"), graph.take(dense(slope))
            sources = [graph._substitutes.get(source, source)]
            recording = Recording(graph, ancestors([target]), sources, sources)
            results += _jacobians(recording, target, True, None)
    return results


def hessians_v1(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
) -> list[Tensor | None]:
    """`hessians`, with TensorFlow 1's order of arguments."""
    return hessians(ys, xs, gate_gradients, aggregation_method, name)
