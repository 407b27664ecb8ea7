"""One trace of a function."""

from __future__ import annotations

import inspect
import operator
import re
from collections.abc import Callable
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.function.arguments import (
    Arguments,
    CallType,
    Identity,
    VariableType,
    conform,
    describe,
)
from weirflow.frontend.locks import new_lock
from weirflow.frontend.tracing import GraphFunction, function_graph
from weirflow.frontend.variables import Variable, variable_of
from weirflow.ir import dtypes
from weirflow.ir.graph import Operation
from weirflow.ir.shapes import TensorShape
from weirflow.ir.specs import Kind, TensorSpec
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.runtime.dispatch import current

Repack = Callable[[list[Tensor]], Any]


class ConcreteFunction:
    """A graph traced for one type of arguments. Python arguments are fixed, and may be left out."""

    def __init__(
        self,
        name: str,
        python_function: Callable[..., Any],
        signature: inspect.Signature,
        arguments: Arguments,
        call_type: CallType,
    ) -> None:
        self.name = name
        self._signature = signature
        self._type = call_type
        self._paths = arguments.paths()
        self._spec_names = arguments.spec_names()
        with function_graph(name) as graph:
            bound = inspect.BoundArguments(signature, self._stand_ins(graph, arguments))
            result = python_function(*bound.args, **bound.kwargs)
            leaves = [self._output(*x) for x in nest.flatten_with_paths(result, True)]
            graph.finish([leaf for leaf in leaves if leaf is not None])
        self.graph = graph
        self.structured_outputs = nest.pack_sequence_as(result, leaves, expand_composites=True)
        self._specs = self._signature_specs(arguments)
        self._run: Callable[[list[Tensor]], list[Tensor]] = GraphFunction(graph)
        self._repack = _repacker(self.structured_outputs, leaves)
        # An earlier trace that made variables. It serves the first call, which may set them.
        self._first: ConcreteFunction | None = None
        self._first_call = new_lock()

    def _stand_ins(self, graph: Any, arguments: Arguments) -> dict[str, Any]:
        """The arguments with an input of the graph in place of each tensor and variable."""
        leaves = list(arguments.leaves)
        for number, (leaf, kind) in enumerate(zip(leaves, self._type.leaves, strict=True)):
            name = re.sub(r"\W+", "_", self._paths[number], flags=re.ASCII).strip("_") or "input"
            if isinstance(kind, Kind):
                given = leaf.name if isinstance(leaf, TensorSpec) else None
                leaves[number] = graph.add_input(kind, given or name)
            elif isinstance(kind, VariableType) and kind.first == number:
                leaves[number] = leaf._with_handle(graph.add_input(kind.handle, name))
            elif isinstance(kind, VariableType):
                leaves[number] = leaves[kind.first]
        return arguments.replace_leaves(leaves)

    def _output(self, path: str, leaf: Any) -> Tensor | None:
        if leaf is None or isinstance(leaf, Operation):
            return None
        try:
            return convert_to_tensor(leaf)
        except (TypeError, ValueError) as error:
            if isinstance(leaf, Tensor):
                raise
            raise TypeError(
                f"The result{path} of `{self.name}` is a {type(leaf).__name__}, but a traced "
                f"function can return only tensors, what converts to them, and None. {error}"
            ) from None

    def _signature_specs(self, arguments: Arguments) -> dict[str, Any]:
        """For each parameter, TensorSpecs and Python values. It keeps no argument alive."""
        kinds, inputs = iter(self._type.leaves), iter(self.graph.inputs)
        numbers = iter(range(len(self._type.leaves)))

        def spec(leaf: Any) -> Any:
            if nest.container_of(leaf, expand_composites=True):
                for part in nest.flatten(leaf, expand_composites=True):
                    spec(part)
                return _Required(type(leaf).__name__)
            kind, number = next(kinds), next(numbers)
            if isinstance(kind, Kind):
                return TensorSpec(kind.dims, kind.dtype, next(inputs).op.name)
            if isinstance(kind, VariableType):
                if kind.first == number:
                    next(inputs)
                return _Required(describe(kind))
            return kind if isinstance(kind, Identity) else leaf

        return {name: nest.map_structure(spec, x) for name, x in arguments.by_name.items()}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = self._signature.bind_partial(*args, **kwargs).arguments
        by_name = {
            name: conform(given[name], spec, name) if name in given else self._default(name)
            for name, spec in self._specs.items()
        }
        arguments = Arguments(by_name)
        if not arguments.type.fits(self._type, maybe=True):
            raise TypeError(
                f"The concrete function `{self.name}` can't take these arguments: "
                f"{arguments.difference(self._type)}.\nCall the wf.function, which traces again."
            )
        return self._call(arguments)

    def _default(self, name: str) -> Any:
        spec = self._specs[name]
        if not any(isinstance(x, TensorSpec | _Required) for x in nest.flatten(spec)):
            return nest.map_structure(lambda x: x.target() if isinstance(x, Identity) else x, spec)
        default = self._signature.parameters[name].default
        if default is inspect.Parameter.empty:
            raise TypeError(f"The concrete function `{self.name}` needs the argument `{name}`.")
        return conform(default, spec, name)

    def _call(self, arguments: Arguments) -> Any:
        """Run it on arguments that fit, checking at run time the sizes that are not known yet."""
        if self._first is not None:
            with self._first_call:
                if self._first is not None:
                    return self._call_first(self._first, arguments)
        tensors = arguments.tensors
        for number, (tensor, expected) in enumerate(zip(tensors, self.graph.inputs, strict=True)):
            is_open = tensor.dims is None or None in tensor.dims
            if is_open and not tensor.shape.is_subtype_of(expected.shape):
                tensors[number] = ops.EnsureShape(tensor, shape=expected.dims)
        return self._repack(self._run(tensors))

    def _call_first(self, first: ConcreteFunction, arguments: Arguments) -> Any:
        result = first._call(arguments)
        self._first = None
        if (graph := current().graph) is not None:  # The caller must be traced again too.
            graph.root.created_variables += first.graph.created_variables
        return result

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments, with a TensorSpec for each tensor."""
        bound = inspect.BoundArguments(self._signature, self._specs)
        return bound.args, bound.kwargs

    @property
    def inputs(self) -> list[Tensor]:
        """The graph's input tensors."""
        return list(self.graph.inputs)

    @property
    def outputs(self) -> list[Tensor]:
        """The graph's output tensors, flat."""
        return list(self.graph.outputs)

    @property
    def captured_inputs(self) -> list[Tensor]:
        """The eager tensors, and handles of variables, that it uses without being given them."""
        return [constant.op.attrs["value"] for constant in self.graph._constants.values()]

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables that it uses, other than its arguments."""
        handles = [x for x in self.graph._constants.values() if x.dtype is dtypes.resource]
        return tuple(variable for x in handles if (variable := variable_of(x)) is not None)

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        """Those of `variables` that are trainable."""
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def output_shapes(self) -> Any:
        """The shapes of its results, in their structure."""
        return nest.map_structure(
            lambda x: getattr(x, "shape", TensorShape(None)), self.structured_outputs
        )

    @property
    def output_dtypes(self) -> Any:
        """The dtypes of its results, in their structure."""
        return nest.map_structure(lambda x: getattr(x, "dtype", None), self.structured_outputs)

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        """The name and parameters and, if `verbose`, the type of each input and output."""
        lines = [f"{self.name}({', '.join(self._specs)})"]
        if verbose:
            inputs = zip(self._paths, self._type.leaves, strict=True)
            outputs = nest.flatten_with_paths(self.structured_outputs, expand_composites=True)
            lines += [f"  {path}: {describe(kind)}" for path, kind in inputs]
            lines += [
                f"  result{path}: {describe(x._kind)}" for path, x in outputs if x is not None
            ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature(verbose=False)}>"


class _Required:
    """In a signature, an argument that has no TensorSpec: a variable or a composite."""

    def __init__(self, description: str) -> None:
        self._description = description

    def __repr__(self) -> str:
        return f"<{self._description}>"


def _repacker(structure: Any, leaves: list[Tensor | None]) -> Repack:
    """A function from the graph's flat results to what the Python function returned."""
    if isinstance(structure, Tensor):
        return operator.itemgetter(0)
    if type(structure) in (list, tuple) and all(isinstance(x, Tensor) for x in structure):
        return type(structure)

    def repack(results: list[Tensor]) -> Any:
        remaining = iter(results)
        flat = [None if leaf is None else next(remaining) for leaf in leaves]
        return nest.pack_sequence_as(structure, flat, expand_composites=True)

    return repack
