"""`wf.distribute`: ops over the values that all the tasks of an MPI job have.

Each is an exchange among the tasks and some ordinary ops, so its gradient follows from theirs. It
is the gradient of the sum of all tasks' targets.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from weirflow.devices.tasks import task_count
from weirflow.frontend import nest
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import executing_eagerly, get_default_graph
from weirflow.frontend.tracing import GraphFunction, function_graph
from weirflow.ir.shapes import is_known
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops

_LARGE = 1 << 16  # Elements from which it pays that each task reduces only its own share.
_REDUCTIONS: dict[str, Callable[[list[Tensor]], Tensor]] = {
    "SUM": lambda parts: ops.AddN(parts),
    "MEAN": lambda parts: ops.AddN(parts) / len(parts),
    "MAX": lambda parts: functools.reduce(ops.Maximum, _alike(parts)),
    "MIN": lambda parts: functools.reduce(ops.Minimum, _alike(parts)),
}


def all_reduce(value: Any, reduce_op: str = "SUM", name: str | None = None) -> Any:
    """The SUM, MEAN, MAX or MIN of all tasks' tensors, or of their nests of tensors.

    They are combined in the order of the tasks, so every task gets the same bits. A None in the
    nest, as for a missing gradient, stays None.
    """
    how = str(getattr(reduce_op, "name", reduce_op)).upper()
    if how not in _REDUCTIONS:
        raise ValueError(f"`reduce_op` must be one of {', '.join(_REDUCTIONS)}, not {reduce_op!r}.")
    leaves = nest.flatten(value)
    present = [leaf for leaf in leaves if leaf is not None] or leaves
    results = iter(_collective(_reduced, how, present, name or "all_reduce"))
    return nest.pack_sequence_as(value, [x if x is None else next(results) for x in leaves])


def all_gather(value: Any, axis: int = 0, name: str | None = None) -> Any:
    """All tasks' tensors, joined in the order of the tasks. They may differ in size on `axis`."""
    return _collective(_gathered, operator.index(axis), value, name or "all_gather")


def broadcast(value: Any, root: int = 0, name: str | None = None) -> Any:
    """The tensor, or nest of tensors, that task `root` has. The others' give only the shape."""
    if not 0 <= operator.index(root) < task_count():
        raise ValueError(f"`root` must be a task, from 0 to {task_count() - 1}, but is {root}.")
    return _collective(_from_root, operator.index(root), value, name or "broadcast")


def _exchanged(parts: list[Tensor], shape: Any) -> list[Tensor]:
    return ops._Exchange(parts, shape=shape) if len(parts) > 1 else parts


def _alike(parts: list[Tensor]) -> list[Tensor]:
    """Refuses shapes that differ, which would broadcast. Known ones are checked on arrival."""
    return parts if is_known(parts[0].dims) else ops.Unpack(ops.Pack(parts), num=len(parts))


def _reduced(x: Tensor, how: str) -> Tensor:
    count, reduce = task_count(), _REDUCTIONS[how]
    if count < 3 or not is_known(x.dims) or (size := math.prod(x.dims)) < _LARGE:
        return reduce(_exchanged([x] * count, x.dims))
    padded = ops.Pad(ops.Reshape(x, [-1]), [[0, -size % count]])
    shares = ops.Split(0, padded, num_split=count)
    share = reduce(_exchanged(shares, shares[0].dims))
    whole = ops.ConcatV2(_exchanged([share] * count, share.dims), 0)
    return ops.Reshape(ops.Slice(whole, [0], [size]), x.dims)


def _gathered(x: Tensor, axis: int) -> Tensor:
    dims = None if x.dims is None else list(x.dims)
    if dims is not None:
        if not -len(dims) <= axis < len(dims):
            raise ValueError(f"all_gather cannot join tensors of rank {len(dims)} on axis {axis}.")
        dims[axis] = None
    parts = _exchanged([x] * task_count(), dims)
    return ops.ConcatV2(parts, axis) if len(parts) > 1 else x


def _from_root(x: Tensor, root: int) -> Tensor:
    return _exchanged([x] * task_count(), x.dims)[root]


def _collective(build: Callable[[Tensor, Any], Tensor], option: Any, value: Any, name: str) -> Any:
    tensors = [convert_to_tensor(leaf) for leaf in nest.flatten(value)]
    if executing_eagerly() and task_count() > 1:
        results = _traced(build, option, tuple([x._kind for x in tensors]), name)(tensors)
    else:
        results = _built(build, option, tensors, name)
    return nest.pack_sequence_as(value, results)


def _built(
    build: Callable[..., Tensor], option: Any, tensors: list[Any], name: str
) -> list[Tensor]:
    with get_default_graph().device(None):  # Every task takes part.
        return [ops.Identity(build(x, option), name=name) for x in tensors]


@functools.lru_cache(maxsize=256)
def _traced(
    build: Callable[..., Tensor], option: Any, kinds: tuple[Kind, ...], name: str
) -> GraphFunction:
    with function_graph(name) as graph:
        graph.finish(_built(build, option, [graph.add_input(kind) for kind in kinds], name))
    return GraphFunction(graph)
