"""An ONNX graph once it is read and checked. Nothing here keeps the parsed file alive."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from weirflow.ir.dtypes import DType
from weirflow.ir.shapes import Dims

if TYPE_CHECKING:
    from weirflow.formats.onnx.table import Translator


class Port(NamedTuple):
    """An input or output as the model declares it. What it leaves open is None or a name."""

    name: str
    dtype: DType | None = None
    shape: tuple[int | str | None, ...] | None = None
    is_sequence: bool = False
    is_optional: bool = False

    @property
    def dims(self) -> Dims:
        if self.shape is None:
            return None
        return tuple([size if isinstance(size, int) else None for size in self.shape])


@dataclass(eq=False)
class Node:
    """One use of an operator, with a translator or else a body. An absent value's name is ""."""

    op: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attrs: dict[str, Any] = field(default_factory=dict)
    translator: Translator | None = None
    body: Callable[[list[Any]], Graph] | None = None  # An operator's body may depend on its inputs.
    last_uses: list[str] = field(default_factory=list)  # Values that no later node needs.
    folded: tuple[list[Any], list[Any]] | None = None  # The latest constant inputs and results.

    @property
    def label(self) -> str:
        return f"ONNX node {self.name!r} ({self.op})"

    @property
    def subgraphs(self) -> list[Graph]:
        return [value for value in self.attrs.values() if isinstance(value, Graph)]


@dataclass(eq=False)
class Graph:
    """Nodes in an order in which they can run."""

    inputs: list[Port]
    outputs: list[Port]
    nodes: list[Node]
    initializers: dict[str, Any]
    captures: set[str]  # Names that it takes from enclosing graphs.

    def __deepcopy__(self, memo: dict[int, Any]) -> Graph:
        return self  # Once loaded it doesn't change, so copies of a model can share it.

    def all_nodes(self) -> Iterator[Node]:
        """Its nodes, and those of its branches and loop bodies."""
        for node in self.nodes:
            yield node
            for graph in node.subgraphs:
                yield from graph.all_nodes()
