"""Keys for random ops, which are all stateless underneath.

A stream gives one key for each eager draw, and one for each run of a graph. Within a run, a
draw's key is that one, plus a constant of the draw, plus a multiple of each enclosing loop's
index. So it depends on (seed, call, op, iteration path), and on no schedule.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import unrecorded, working_in
from weirflow.ir import dtypes
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.dispatch import current
from weirflow.runtime.values import EagerTensor, from_numpy
from weirflow.runtime.variables import new_handle


def _hashed(*parts: object) -> np.ndarray:
    import hashlib  # It loads OpenSSL, which a program without random numbers can do without.

    digest = hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()
    return np.frombuffer(digest, "<i8")


class Streams:
    """A stream for each op-level seed, and one for draws without. A session has its own."""

    def __init__(self, seed: int | None = None) -> None:
        self._seed = seed
        self._handles: dict[tuple[int, ...], EagerTensor] = {}

    def handle(self, op_seed: tuple[int, ...]) -> EagerTensor:
        if op_seed not in self._handles:
            handle = new_handle("random stream", Kind(dtypes.int64, (2,)))
            self._restart(op_seed, handle)
            self._handles.setdefault(op_seed, handle)
        return self._handles[op_seed]

    def reseed(self, seed: int | None) -> None:
        self._seed = seed
        for op_seed, handle in list(self._handles.items()):
            self._restart(op_seed, handle)

    def after_fork(self) -> None:
        """A child draws its own numbers, unless they were seeded."""
        if self._seed is None and () in self._handles:
            self._restart((), self._handles[()])

    def _restart(self, op_seed: tuple[int, ...], handle: EagerTensor) -> None:
        is_seeded = self._seed is not None or op_seed
        state = _hashed(self._seed, op_seed) if is_seeded else _hashed(os.urandom(16))
        with working_in(None):
            ops.AssignVariableOp(handle, from_numpy(state))


global_streams = Streams()
os.register_at_fork(after_in_child=global_streams.after_fork)


def set_seed(seed: int | None) -> None:
    """Start every random sequence afresh from this seed; None for an unpredictable one."""
    seed = None if seed is None else int(seed)
    if (graph := current().graph) is not None and not graph.outermost.building_function:
        graph.outermost.seed = seed
    else:
        global_streams.reseed(seed)


class _Draws:
    """What a root graph knows of its random ops."""

    def __init__(self) -> None:
        self.run_keys: dict[tuple[int, ...], Tensor] = {}
        self.count = 0

    def fresh_constant(self) -> np.ndarray:
        self.count += 1
        return _hashed(self.count) | 1


def random_key(seed: Any = None) -> Tensor:
    """A fresh int64[2] key for a stateless random op. `seed` is the op's own seed, if any."""
    op_seed = () if seed is None else tuple(int(part) % 2**63 for part in np.ravel(seed))
    graph: Graph | None = current().graph
    with unrecorded():
        if graph is None:
            return ops._AdvanceKey(global_streams.handle(op_seed))
        root = graph.root
        draws = root._random = root._random or _Draws()
        if op_seed not in draws.run_keys:
            with working_in(root), root.control_dependencies(None):
                draws.run_keys[op_seed] = ops._RunKey(seed=op_seed)
        key = draws.run_keys[op_seed] + draws.fresh_constant()
        while graph is not None and graph is not root:
            if graph._is_loop:
                key += graph.inputs[0] * draws.fresh_constant()
            graph = graph.parent
        return key


def key_for_call(op_seed: tuple[int, ...]) -> Tensor:
    """The run key of a function that is inlined here. It is hashed, since the function will
    add the same constants to it that this graph adds to its own."""
    key = random_key(op_seed or None)
    return ops.StatelessRandomUniformFullInt([2], key, dtype=dtypes.int64)
