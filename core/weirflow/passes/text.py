"""A graph as readable text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from weirflow.codegen.expression import Expression, Scalar, walk
from weirflow.ir import dtypes
from weirflow.ir.graph import Graph, Operation, SymbolicTensor
from weirflow.ir.origin import at
from weirflow.ir.specs import Kind
from weirflow.passes.facts import own_inputs, value_of

_MOST_SHOWN = 6  # Elements of a constant.


def graph_lines(graph: Graph) -> list[str]:
    """A line for each node. Tensors are numbered, and constants are shown where they are used."""
    printer = _Printer()
    return [f"graph({printer.declare(graph.inputs)}):", *printer.block(graph, "  ")]


def type_text(tensor: SymbolicTensor | Kind) -> str:
    if tensor.dtype is dtypes.variant:
        return "list"
    sizes = ["..."] if tensor.dims is None else ["?" if n is None else n for n in tensor.dims]
    return f"{tensor.dtype.name}[{','.join(map(str, sizes))}]"


def constant_text(tensor: SymbolicTensor) -> str:
    values = value_of(tensor)
    if values is None or values.size > _MOST_SHOWN:
        return "variable" if tensor.dtype is dtypes.resource else f"constant {type_text(tensor)}"
    return str(values[()] if values.ndim == 0 else values.tolist())[:60]


def _steps(expression: Expression) -> str:
    steps: list[Scalar] = [step for step in walk(expression.outputs) if step.operands]
    names = [str(step.detail) if step.kind in ("call", "libm") else step.kind for step in steps]
    return " ".join(names[:40]) + (f" and {len(names) - 40} more" if len(names) > 40 else "")


def attribute_texts(node: Operation) -> Iterator[str]:
    for name, declared in node.definition.signature.attrs.items():
        value = node.attrs[name]
        if isinstance(value, Expression):
            yield f"<{_steps(value)}>"
        elif name == "stages":
            parts = [each.attrs.get("expression") or each.op.name for each in value]
            yield f"<{'; '.join(x if isinstance(x, str) else _steps(x) for x in parts)}>"
        elif "type" not in declared.kind and declared.kind != "object":
            default = (
                tuple(declared.default) if type(declared.default) is list else declared.default
            )
            if declared.kind == "tensor" or value != default:
                yield f"{name}={value!r}"


class _Printer:
    def __init__(self) -> None:
        self._names: dict[SymbolicTensor, str] = {}

    def _name(self, tensor: SymbolicTensor) -> str:
        """A Merge names the tensor on its back edge before that is declared."""
        return self._names.setdefault(tensor, f"%{len(self._names)}")

    def declare(self, tensors: Sequence[SymbolicTensor]) -> str:
        return ", ".join(f"{self._name(x)}: {type_text(x)}" for x in tensors)

    def _use(self, tensor: SymbolicTensor) -> str:
        return constant_text(tensor) if tensor.op.type == "Const" else self._name(tensor)

    def block(self, graph: Graph, indent: str) -> Iterator[str]:
        for node in graph.nodes:
            if node.type not in ("Const", "Placeholder"):
                yield from self._node(node, indent)
        yield f"{indent}return {', '.join(map(self._use, graph.outputs))}".rstrip()

    def _node(self, node: Operation, indent: str) -> Iterator[str]:
        attributes = [] if node.subgraphs else list(attribute_texts(node))
        arguments = ", ".join([*map(self._use, own_inputs(node)), *attributes])
        results = f"{self.declare(node.outputs)} = " if node.outputs else ""
        after = "".join(f", after {each.name}" for each in node.control_inputs)
        yield f"{indent}{results}{node.type}({arguments})  # {node.name}{at(node.origin)}{after}"
        titles = ["cond", "body"] if node.type == "While" else []
        for number, graph in enumerate(node.subgraphs):
            title = (
                f"{titles[number]}({self.declare(graph.inputs)})" if titles else f"case {number}"
            )
            yield f"{indent}  {title}:"
            yield from self.block(graph, f"{indent}    ")
