"""`import_graph_def`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from weirflow.formats.errors import InvalidGraphError, UnknownOpError
from weirflow.formats.functions import Library
from weirflow.formats.messages import is_message
from weirflow.formats.node_builder import Built, NodeBuilder, Source, op_defaults
from weirflow.formats.node_order import Entry, in_order, node_name
from weirflow.formats.summary import missing_ops
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import get_default_graph
from weirflow.ir.errors import UnimplementedError
from weirflow.ir.graph import Operation
from weirflow.ir.origin import user_line
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Sequence[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Add a GraphDef's nodes to the current graph: all of them or, after an error, none.

    Their names get the prefix `name`, which is "import" unless given; "" means no prefix.
    `input_map` replaces tensors, by their names in the GraphDef, with tensors of this graph.
    The result is the tensor (`"a:0"`) or node (`"a"`) for each of `return_elements`.
    `producer_op_list` is the writer's OpList: an attribute that weirflow's op lacks is accepted
    if it has its default there. `op_dict` has no effect, as in TensorFlow.
    """
    if not is_message(graph_def, "GraphDef"):
        raise TypeError(
            f"graph_def must be a GraphDef, not {type(graph_def).__name__}. "
            "For a file's bytes, use GraphDef.FromString."
        )
    if not isinstance(input_map or {}, Mapping):
        raise TypeError("input_map must be a dict from names to tensors.")
    wanted = [_text(each) for each in return_elements or ()]
    if isinstance(return_elements, str | bytes):
        raise TypeError("return_elements must be a list of names, not one name.")
    if missing := missing_ops(graph_def):
        listed = ", ".join(f"{op} (node {node!r})" for op, node in missing.items())
        raise UnknownOpError(
            f"The graph uses ops that weirflow does not have: {listed}. An op package can add them."
        )
    graph, mapped = get_default_graph(), {_text(key): x for key, x in (input_map or {}).items()}
    if graph.building_function and _is_v1_computation(graph_def, mapped, wanted):
        with contextlib.suppress(UnimplementedError):  # What cannot be raised is imported as it is.
            return _import_raised(graph_def, mapped, wanted, name, producer_op_list)
    entries = in_order(graph_def.node)
    defaults = op_defaults(producer_op_list)
    source = Source(Library(graph_def.library), graph_def.versions.producer, defaults, {})
    with (
        graph.as_default(),
        _all_or_nothing(graph),
        graph.name_scope("import" if name is None else name),
        graph.attributed_to(user_line()),
    ):
        builder = _TopLevel(source, entries, mapped)
        builder.add_all(entries)
        builder.check_input_map()
        return None if return_elements is None else [builder.element(each) for each in wanted]


def _is_v1_computation(graph_def: Any, mapped: Mapping[str, Any], wanted: Sequence[str]) -> bool:
    """Whether the import only asks for tensors from tensors, through v1 control flow."""
    return (
        bool(wanted)
        and all(":" in name for name in wanted)
        and not any(key.startswith("^") for key in mapped)
        and any(node.op == "Merge" for node in graph_def.node)
    )


def _import_raised(
    graph_def: Any, mapped: Mapping[str, Any], wanted: Sequence[str], name: str | None, op_list: Any
) -> list[Any]:
    """Add just what the wanted tensors need, with If and While for the control flow, so that the
    function that is being traced can be planned, inlined and differentiated."""
    from weirflow.frontend.copying import extract
    from weirflow.frontend.replay import Replay
    from weirflow.transforms.raising import raise_control_flow

    given = [convert_to_tensor(value) for value in mapped.values()]
    with Graph().as_default() as aside:
        feeds = [aside.add_input(tensor._kind, "mapped") for tensor in given]
        input_map = dict(zip(mapped, feeds, strict=True))
        fetches = import_graph_def(graph_def, input_map, wanted, name, producer_op_list=op_list)
    return Replay().call(raise_control_flow(extract(aside, feeds, fetches or ())), given)


def _text(name: Any) -> str:
    if not isinstance(name, str | bytes):
        raise TypeError(f"Expected the name of a tensor or node, got {name!r}.")
    return name if isinstance(name, str) else name.decode()


def _canonical(reference: str) -> str:
    return reference.removesuffix(":0")


@contextlib.contextmanager
def _all_or_nothing(graph: Graph) -> Iterator[None]:
    root = graph.root
    tables: list[Any] = [root._by_name, root._name_counts, root._constants, graph.captures]
    copies = [table.copy() for table in tables]
    states = [(each, len(each.nodes), each.is_stateful) for each in (graph, root)]
    try:
        yield
    except BaseException:
        for table, copy in zip(tables, copies, strict=True):
            table.clear()
            table.update(copy)
        for each, count, is_stateful in states:
            del each.nodes[count:]
            each.is_stateful = is_stateful
        raise


class _TopLevel(NodeBuilder):
    """Builds the GraphDef's own nodes, each of which must be found by its name afterwards."""

    def __init__(
        self, source: Source, entries: Sequence[Entry], input_map: Mapping[str, Any]
    ) -> None:
        super().__init__(source)
        # Every name is claimed first, so that no helper or inlined node can take it.
        taken, scope = self.graph.root._name_counts, self.graph._scope
        clashing_last = sorted(entries, key=lambda entry: scope + entry.name in taken)
        self._names = {entry.name: self.graph._claim(scope + entry.name) for entry in clashing_last}
        self._mapped: dict[str, Any] = {}
        for key, value in input_map.items():
            is_node = key.startswith("^") and isinstance(value, Operation)
            self._mapped[_canonical(key)] = (
                value if is_node else self.graph.take(convert_to_tensor(value))
            )

    def full_name(self, entry: Entry) -> str:
        return self._names[entry.name]

    def take_name(self, entry: Entry) -> str:
        del self.graph.root._name_counts[self._names[entry.name]]
        return f"{self._names[entry.name]}/"

    def tensor(self, reference: str) -> Any:
        own = super().tensor(reference)
        if not self._mapped or (given := self._mapped.get(_canonical(reference))) is None:
            return own
        if given.dtype is not own.dtype:
            raise InvalidGraphError(
                f"input_map gives {given.dtype.name} for {reference!r}, which is {own.dtype.name}."
            )
        return given

    def waiting_for(self, name: str) -> Sequence[Any]:
        mapped = self._mapped.get(f"^{name}")
        return super().waiting_for(name) if mapped is None else [mapped]

    def add_call(self, entry: Entry, attrs: Mapping[str, Any], inputs: Sequence[Tensor]) -> Built:
        """A node of the call's own name gives its results, once all its effects have happened."""
        built = super().add_call(entry, attrs, inputs)
        with self.graph.control_dependencies(built.nodes):
            if built.outputs:
                node = ops.IdentityN(built.outputs, name=self.take_name(entry))[0].op
            else:
                node = ops.NoOp(name=self.take_name(entry))
        return Built(node.outputs, [node])

    def check_input_map(self) -> None:
        for key in self._mapped:
            if node_name(key) not in self.built:
                raise InvalidGraphError(f"input_map names {key!r}, which is not in the GraphDef.")
            if not key.startswith("^"):
                self.tensor(key)

    def element(self, name: str) -> Any:
        if node_name(name) not in self.built:
            raise InvalidGraphError(
                f"return_elements names {name!r}, which is not in the GraphDef."
            )
        return self.tensor(name) if ":" in name else self.built[node_name(name)].nodes[0]
