"""What a loaded model is made of: modules, functions with a fixed set of traces, and assets."""

from __future__ import annotations

import inspect
import os
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from weirflow.frontend import nest
from weirflow.frontend.conversion import constant
from weirflow.frontend.function.arguments import Arguments, conform
from weirflow.frontend.function.concrete import ConcreteFunction
from weirflow.frontend.function.polymorphic import Function
from weirflow.frontend.module import Namespace
from weirflow.frontend.scopes import working_in
from weirflow.frontend.variables import Variable
from weirflow.ir.specs import Kind, TensorSpec
from weirflow.ir.tensor import Tensor
from weirflow.runtime.variables import new_handle

MAX_LIST_GAPS = 1 << 16  # Items of a list that were not saved, before one that was.
_IN_ORDER = inspect.Signature([inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)])


class Asset:
    """A file that is saved with the model. `asset_path` is its path, as a string tensor."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        with working_in(None):
            self.asset_path = constant(os.fsencode(os.path.abspath(path)))

    def _as_tensor(self) -> Tensor:
        return self.asset_path


class LoadedObject(Namespace):
    """A saved object, with the variables, functions and other objects that it held."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "__call__" not in vars(self):
            functions = [name for name, x in vars(self).items() if isinstance(x, Function)]
            raise TypeError(
                f"No `__call__` was saved with this object. Its functions: {functions}."
            )
        return vars(self)["__call__"](*args, **kwargs)


class VariableSpec:
    """Stands for an argument that is a variable, as a TensorSpec does for a tensor."""

    def __init__(self, held: Kind, trainable: bool) -> None:
        self.held, self.trainable = held, trainable

    def example(self) -> Variable:
        """A variable of this type that takes no memory."""
        zero = b"" if self.held.dtype.name == "string" else 0
        variable = Variable(zero, self.trainable, validate_shape=False, dtype=self.held.dtype)
        variable.set_shape(self.held.dims)
        return variable._with_handle(new_handle("argument", self.held))


class Trace(NamedTuple):
    """A saved graph. `call` adds its nodes to the current one, and returns the nested results."""

    arguments: dict[str, Any]  # By parameter: nests of specs and Python values.
    inputs: Sequence[TensorSpec | VariableSpec]  # Those specs, in the order that `call` takes.
    call: Callable[[list[Tensor]], Any]

    def concrete(self, name: str, signature: inspect.Signature) -> ConcreteFunction:
        def traced(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            specs, leaves = (
                nest.flatten([*x.values()], True) for x in (self.arguments, bound.arguments)
            )
            given = dict(zip(map(id, specs), leaves, strict=True))
            inputs = [given[id(spec)] for spec in self.inputs]
            return self.call([x.handle if isinstance(x, Variable) else x for x in inputs])

        with working_in(None):
            arguments = Arguments(nest.map_structure(_example, self.arguments), specs=True)
            concrete = ConcreteFunction(name, traced, signature, arguments, arguments.type)
        vars(concrete)["_source"] = self  # It keeps the variables alive, as the graph does not.
        return concrete


def _example(spec: Any) -> Any:
    return spec.example() if isinstance(spec, VariableSpec) else spec


def specs_in(structure: Any) -> list[Any]:
    return [x for x in nest.flatten(structure, True) if isinstance(x, TensorSpec | VariableSpec)]


def packed(structure: Any, tensors: Sequence[Tensor]) -> Any:
    """The structure with these tensors in place of its specs."""
    specs = specs_in(structure)
    if [spec.dtype for spec in specs] != [tensor.dtype for tensor in tensors]:
        raise ValueError("a function's results are not those that it declares")
    for spec, tensor in zip(specs, tensors, strict=True):
        tensor.set_shape(spec.shape)
    rest = iter(tensors)
    fill = lambda x: next(rest) if isinstance(x, TensorSpec) else x  # noqa: E731
    return nest.map_structure(fill, structure, expand_composites=True)


class NoTraceError(ValueError, TypeError):
    """A loaded function was not saved for these arguments."""


class LoadedFunction(Function):
    """A wf.function without its Python code, which has only the traces that were saved.

    One that `was_concrete` has one trace, whose Python arguments may be left out.
    """

    def __init__(
        self, name: str, signature: inspect.Signature, saved: Sequence[Trace], was_concrete: bool
    ) -> None:
        super().__init__(self._without_shortcut, None, False, False)
        self.name = self.__name__ = name
        vars(self)["_signature"] = signature
        self._saved = saved
        self._fixed = {
            parameter: value
            for parameter, value in (saved[0].arguments.items() if was_concrete else ())
            if not specs_in(value)
        }
        self._concrete: list[ConcreteFunction] | None = None

    @property
    def concrete_functions(self) -> list[ConcreteFunction]:
        """Its traces."""
        with self._lock:
            if self._concrete is None:
                self._concrete = [
                    trace.concrete(self.name, self._signature) for trace in self._saved
                ]
                self._traces = {concrete._type: concrete for concrete in self._concrete}
            return self._concrete

    def _without_shortcut(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments = self._bind(args, kwargs)
        return self._find_or_trace(arguments)._call(arguments)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        if len(self._saved) == 1 and not args and not kwargs:
            return self.concrete_functions[0]
        return super().get_concrete_function(*args, **kwargs)

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any], specs: bool = False) -> Arguments:
        """The arguments as they are if a trace takes them so, or else converted for one."""
        try:
            given = self._signature.bind_partial(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}.") from None
        given.arguments = self._fixed | given.arguments
        given.apply_defaults()
        if missing := [name for name in self._signature.parameters if name not in given.arguments]:
            raise TypeError(f"{self.name}() needs the argument `{missing[0]}`.")
        concretes, faults = self.concrete_functions, []
        if self._find((arguments := Arguments(given.arguments, specs=specs)).type):
            return arguments
        for trace, concrete in zip(self._saved, concretes, strict=True):
            try:
                by_name = {k: conform(given.arguments[k], x, k) for k, x in trace.arguments.items()}
            except TypeError as error:
                faults.append(f"\n  {error}")
                continue
            if (arguments := Arguments(by_name, specs=specs)).type.fits(concrete._type, maybe=True):
                return arguments
            faults.append(f"\n  {arguments.difference(concrete._type)}.")
        raise NoTraceError(
            f"None of the {len(faults)} saved traces of `{self.name}` takes these arguments."
            f"{''.join(faults)}\nBefore saving, call it with such arguments or give it an "
            "input_signature."
        )

    def _find_or_trace(self, arguments: Arguments) -> ConcreteFunction:
        fitting = (x for x in self.concrete_functions if arguments.type.fits(x._type, maybe=True))
        return self._find(arguments.type) or next(fitting)

    def __deepcopy__(self, memo: dict[int, Any]) -> Function:
        raise TypeError("A loaded model cannot be copied. Load it again.")


class Signature:
    """A function from named tensors to a dict of tensors. Otherwise it is a concrete function."""

    def __init__(
        self, name: str, inputs: Mapping[str, TensorSpec], call: Callable[[list[Tensor]], Any]
    ) -> None:
        self._inputs = {key: TensorSpec.from_spec(spec, key) for key, spec in inputs.items()}
        specs = tuple(self._inputs.values())
        trace = Trace({"inputs": specs}, specs, call)
        self._function = LoadedFunction(name, _IN_ORDER, [trace], False)
        (self._concrete,) = self._function.concrete_functions
        self.structured_input_signature = (), dict(self._inputs)
        self.structured_outputs = self._concrete.structured_outputs
        if isinstance(self.structured_outputs, dict):
            outputs = self.structured_outputs.items()
            self.structured_outputs = {key: TensorSpec.from_tensor(y, key) for key, y in outputs}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        names = list(self._inputs)
        if len(args) > len(names) or sorted([*names[: len(args)], *kwargs]) != sorted(names):
            raise TypeError(
                f"The signature `{self._concrete.name}` takes the inputs {names}, but got "
                f"{len(args)} by position and {list(kwargs)} by name."
            )
        values = [*args, *[kwargs[name] for name in names[len(args) :]]]
        for index, name in enumerate(names):
            if not isinstance(values[index], Tensor):
                values[index] = conform(values[index], self._inputs[name], name)
        return self._function(*values)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_concrete"), name)

    def __repr__(self) -> str:
        return f"<signature {self._concrete.name}({', '.join(self._inputs)})>"


class ObjectBuilder:
    """Makes each saved object once, when it is first asked for by number."""

    def __init__(self) -> None:
        self._made: dict[int, Any] = {}
        self.variables: list[Variable] = []  # A handle holds its variable only weakly.

    def make(self, number: int, name: str) -> Any:
        """The object, which was reached under that name. For a container, use `container`."""
        raise NotImplementedError

    def get(self, number: int, name: str = "") -> Any:
        if number not in self._made:
            self._made[number] = value = self.make(number, name)
            if isinstance(value, Variable):
                self.variables.append(value)
        return self._made[number]

    def captured(self, number: int) -> Tensor:
        """The tensor by which a function uses a variable, an asset or a constant."""
        value = self.get(number)
        value = value.handle if isinstance(value, Variable) else getattr(value, "asset_path", value)
        if not isinstance(value, Tensor):
            raise ValueError("a function captures something that is not a tensor")
        return value

    def container(self, number: int, form: str, children: Mapping[str, int]) -> Any:
        """An object, dict, list or tuple. It is known first, since children may refer to it."""
        made: Any = {"object": LoadedObject, "dict": dict, "list": list, "tuple": list}[form]()
        self._made[number] = made
        values = {name: self.get(child, name) for name, child in children.items()}
        if not isinstance(made, list):
            (made if form == "dict" else vars(made)).update(values)
            return made
        length = max(map(int, values), default=-1) + 1
        if length > len(values) + MAX_LIST_GAPS:
            raise ValueError(f"a list claims {length} items, but holds {len(values)}")
        made += [values.get(str(index)) for index in range(length)]
        return tuple(made) if form == "tuple" else made


def with_signatures(root: Any, signatures: Mapping[str, Signature]) -> Any:
    """The root as `load` returns it."""
    if not isinstance(root, LoadedObject | LoadedFunction):
        raise ValueError("its root is neither an object nor a function")
    vars(root)["signatures"] = types.MappingProxyType(dict(signatures))
    return root
