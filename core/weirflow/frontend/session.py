"""`Session`: runs the part of a graph that some fetches need."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from weirflow.frontend import nest
from weirflow.frontend.devices import may_be_in_a_job
from weirflow.frontend.graphs import Graph
from weirflow.frontend.random_keys import Streams
from weirflow.frontend.scopes import get_default_graph
from weirflow.frontend.session_options import ConfigProto, RunOptions
from weirflow.frontend.session_runs import Runner
from weirflow.ir.graph import Operation, SymbolicTensor
from weirflow.ir.tensor import Tensor
from weirflow.lowering.specialise import State
from weirflow.runtime.values import EagerTensor
from weirflow.runtime.variables import discard, new_handle

_MOST_CACHED = 256


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.sessions: list[Session] = []
        self.blocks: list[contextlib.ExitStack] = []


_defaults = _Defaults()


class DeviceAttributes(NamedTuple):
    name: str
    device_type: str


class Session:
    """Runs a graph, and holds the values of its variables. Any number of threads may share it."""

    def __init__(
        self, target: str = "", graph: Graph | None = None, config: ConfigProto | None = None
    ) -> None:
        if target:
            raise NotImplementedError(f"A session runs in this process, not on {target!r}.")
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"`graph` must be a wf.Graph, not {type(graph).__name__}.")
        self.graph = graph or get_default_graph()
        self._config = config or ConfigProto()
        self._config._apply()
        self._variables: dict[str, EagerTensor] = {}
        cpus, logs = self._config.device_count.get("CPU"), self._config.log_device_placement
        hides_gpus = self._config.device_count.get("GPU") == 0
        self._state = State(Streams(self.graph.seed), self._variable, cpus, logs, hides_gpus)
        self._runners: dict[Any, Runner] = {}
        self._is_closed = False

    def _variable(self, node: Operation) -> Tensor:
        name = node.attrs.get("shared_name") or node.name
        return self._variables.setdefault(name, new_handle(name, node.outputs[0]._element))

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: RunOptions | None = None,
        run_metadata: Any = None,
    ) -> Any:
        """The values of `fetches`, in their structure: arrays for tensors, None for nodes.

        A fetch is a tensor, a node, a variable, a name, or any nest of those. `feed_dict` gives
        values to tensors, which cuts off whatever would have computed them.
        """
        if self._is_closed:
            raise RuntimeError("The session is closed.")
        if run_metadata is not None:
            raise NotImplementedError("A session collects no run metadata.")
        keys, values = _flat_feeds(feed_dict) if feed_dict else ((), ())
        is_list = type(fetches) is list and all([type(x) in _PLAIN for x in fetches])  # noqa: C419
        is_single = type(fetches) in _PLAIN
        flat = [fetches] if is_single else fetches if is_list else nest.flatten(fetches, True)
        milliseconds = (options and options.timeout_in_ms) or self._config.operation_timeout_in_ms
        results = self._runner(flat, keys)(values, milliseconds / 1000)
        if is_single:
            return results[0]
        if is_list:
            return results
        return nest.pack_sequence_as(fetches, results, expand_composites=True)

    def _runner(self, fetches: Sequence[Any], feeds: Sequence[Any]) -> Runner:
        # The runner keeps what it was made from alive, so that no id is used again.
        key = (
            len(feeds),
            len(self.graph._substitutes),
            *[x if type(x) is str else id(x) for x in (*feeds, *fetches)],
        )
        if (runner := self._runners.get(key)) is None:
            if len(self._runners) >= _MOST_CACHED:
                self._runners.clear()
            soft = self._config.allow_soft_placement
            make: Callable[..., Runner] = Runner
            if may_be_in_a_job():
                from weirflow.frontend.session_tasks import runner_in_job as make
            runner = self._runners[key] = make(self.graph, fetches, feeds, self._state, soft)
        return runner

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function from the values of `feed_list` to those of `fetches`."""

        def call(*values: Any, **options: Any) -> Any:
            if options and not accept_options:
                raise TypeError("To pass options, make the callable with accept_options=True.")
            if len(values) != len(feeds := feed_list or ()):
                raise ValueError(f"The callable takes {len(feeds)} feeds, but got {len(values)}.")
            return self.run(fetches, dict(zip(feeds, values, strict=True)), **options)

        return call

    @property
    def graph_def(self) -> Any:
        """Its graph as a GraphDef message."""
        return self.graph.as_graph_def()

    def list_devices(self) -> list[DeviceAttributes]:
        """The devices of all tasks."""
        from weirflow.devices.inventory import cpu_count, full_names, gpu_count

        names = full_names(
            self._state.cpus or cpu_count(), 0 if self._state.hides_gpus else gpu_count()
        )
        return [DeviceAttributes(name, name.split(":")[-2]) for name in names]

    def close(self) -> None:
        """Free the variables and the compiled graphs."""
        self._is_closed = True
        self._runners.clear()
        for handle in list(self._variables.values()):  # Compiled graphs await the collector.
            discard(handle)
        self._variables.clear()

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Session]:
        """Make `Tensor.eval` and `Operation.run` use this session, on this thread."""
        _defaults.sessions.append(self)
        try:
            yield self
        finally:
            sessions = _defaults.sessions  # An interactive one may be closed out of turn.
            del sessions[~sessions[::-1].index(self)]

    def __enter__(self) -> Session:
        _defaults.blocks.append(block := contextlib.ExitStack())
        block.callback(self.close)
        block.enter_context(self.graph.as_default())
        return block.enter_context(self.as_default())

    def __exit__(self, *_: object) -> None:
        _defaults.blocks.pop().close()


class InteractiveSession(Session):
    """A session that is the default from when it is made until it is closed."""

    def __init__(
        self, target: str = "", graph: Graph | None = None, config: ConfigProto | None = None
    ) -> None:
        super().__init__(target, graph, config)
        self._block = contextlib.ExitStack()
        self._block.enter_context(self.as_default())
        if graph is not None:
            self._block.enter_context(graph.as_default())

    def close(self) -> None:
        super().close()
        self._block.close()


_PLAIN = frozenset([str, SymbolicTensor, Operation])


def _flat_feeds(feed_dict: Mapping[Any, Any]) -> tuple[list[Any], list[Any]]:
    """A key may be a tuple of tensors, with a value for each."""
    keys, values = list(feed_dict), list(feed_dict.values())
    index = 0
    while index < len(keys):
        if isinstance(keys[index], tuple):
            if len(keys[index]) != len(values[index]):
                raise ValueError(f"The feed for {keys[index]} must have a value for each of them.")
            keys[index : index + 1], values[index : index + 1] = keys[index], values[index]
        else:
            index += 1
    return keys, values


def get_default_session() -> Session | None:
    """The innermost session whose `with` block this thread is in."""
    return _defaults.sessions[-1] if _defaults.sessions else None


def _evaluate(self: Any, feed_dict: Any = None, session: Session | None = None) -> Any:
    """Run this in `session`, or in the default one."""
    if (session := session or get_default_session()) is None:
        raise ValueError("There is no default session. Use `with Session():`, or pass `session`.")
    return session.run(self, feed_dict)


SymbolicTensor.eval = Operation.run = _evaluate  # type: ignore[attr-defined]
