"""One op: its signature, shape function, traits, kernels, derivatives and samples."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, overload

from weirflow.ir.dtypes import DType
from weirflow.ir.shapes import as_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry import catalog
from weirflow.registry.kernels import Attrs, KernelDefinition
from weirflow.registry.signature import Signature
from weirflow.runtime.dispatch import Dispatcher, on_first_call
from weirflow.runtime.kernel import check_capsule

Rule = TypeVar("Rule", bound=Callable[..., Any])
BUILT_IN = ("weirflow", "weirflow_ops")

on_first_call(lambda: importlib.import_module("weirflow.frontend.apply"))


class Traits(NamedTuple):
    """Promises that an op makes. Passes look at these, never at an op's package."""

    stateful: bool = False
    """It has an effect, or may give different results for the same inputs."""
    commutative: bool = False
    """Its inputs may be swapped."""
    elementwise: bool = False
    """Each output element depends on the same element of the broadcast inputs."""
    view: bool = False
    """Its one output is its first input's elements, in the same order."""
    total: bool = False
    """Once its shape function has accepted fully known shapes, it cannot fail."""
    shape_only: tuple[str, ...] = ()
    """Inputs whose values it never reads."""
    rearranges: tuple[str, ...] = ()
    """Each output element is zero or an element of these inputs, chosen by the others alone."""
    updates: str = ""
    """Where its one output has this input's shape, its native kernel lets them share memory."""


class Node:
    """One use of an op, as its rules see it. `inputs` and `outputs` are flat lists of tensors."""

    __slots__ = ("_needed", "attrs", "inputs", "outputs", "type")

    def __init__(
        self,
        type: str,
        inputs: Sequence[Tensor],
        attrs: Attrs,
        outputs: Sequence[Tensor] = (),
        needed: Sequence[bool] | None = None,
    ) -> None:
        self.type = type
        self.inputs = inputs
        self.attrs = attrs
        self.outputs = outputs
        self._needed = needed

    def needs(self, index: int) -> bool:
        """In a gradient: whether anyone wants that of this input. If not, it may be None."""
        return self._needed is None or self._needed[index]


class Op(Dispatcher):
    """An op. Call it with its inputs, its attributes by keyword, and optionally `name`.

    It returns its one output, a list for a list, or a named tuple of several. An op with no
    outputs returns its node in a graph, and None eagerly.
    """

    takes_missing_gradients = False
    """Set it to have the gradient rule given None, not zeros, for an output that nothing used."""

    def __init__(
        self, signature: Signature, shapes: Callable[[Node], Any], traits: Traits, module: str
    ) -> None:
        super().__init__(signature)
        self.name = signature.name
        self.traits = traits
        self.package = module.partition(".")[0]
        self.title = self.name if self.package in BUILT_IN else f"{self.name} (from {self.package})"
        self.__doc__ = shapes.__doc__
        self._module = module
        self._shapes = shapes
        self._kernels: list[KernelDefinition] = []
        self._rules: dict[str, Callable[..., Any]] = {}
        self._rule_packages: dict[str, str] = {}
        self._bound: dict[Any, Any] = {}  # What `binding` has made of it, by attributes.
        self._expression: Any = None  # Set by `elementwise`.

    @overload
    def kernel(self, function: Rule, /) -> Rule: ...
    @overload
    def kernel(
        self,
        /,
        *,
        device: str = ...,
        types: Mapping[str, Sequence[DType]] | None = ...,
        when: Callable[[Attrs], bool] | None = ...,
        widen: bool = ...,
        host: Sequence[str] = ...,
        capturable: bool | Callable[..., bool] = ...,
    ) -> Callable[[Rule], Rule]: ...
    def kernel(
        self,
        function: Any = None,
        /,
        *,
        device: str = "CPU",
        types: Mapping[str, Sequence[DType]] | None = None,
        when: Callable[[Attrs], bool] | None = None,
        widen: bool = False,
        host: Sequence[str] = (),
        capturable: bool | Callable[..., bool] = False,
    ) -> Any:
        """Add a kernel written with NumPy (or, for `device="GPU"`, CuPy).

        It takes one read-only array for each input (a list for a list) and, by keyword, those
        attributes that it names. It returns an array, or a sequence with one for each output.
        The shape function has accepted the inputs. `ValueError` and `IndexError` reach the user
        as `InvalidArgumentError`. With `widen`, float16 and bfloat16 come and go as float32.

        On a GPU, the inputs and outputs named in `host` are NumPy arrays, as suits axes and shapes.
        `capturable` promises that the kernel only allocates and launches, so that a CUDA graph can
        replay it. It may be a function that is called like the kernel, with shapes for arrays.
        """
        package, on_host = _calling_package(), self._own_names(host)

        def add(code: Rule) -> Rule:
            options = types or {}, when, None, widen, on_host, capturable
            self._add(KernelDefinition(code, False, device, package, *options))
            return code

        return add if function is None else add(function)

    def native(
        self,
        capsule: object,
        *,
        device: str = "CPU",
        types: Mapping[str, Sequence[DType]] | None = None,
        when: Callable[[Attrs], bool] | None = None,
        configure: Callable[[Attrs], Attrs] | None = None,
        host: Sequence[str] = (),
        capturable: bool | Callable[..., bool] = False,
    ) -> None:
        """Add a kernel that crosses the C ABI. Where it applies, it goes before NumPy ones.

        `types` and `when` narrow it to some dtypes and attributes. `configure` computes more
        attributes for it from the node's. `host` and `capturable` are as for `kernel`, but
        that only inputs can be on the host.
        """
        check_capsule(capsule)
        if not set(host) <= {x.name for x in self.signature.inputs}:
            raise ValueError(f"`host` must list inputs of {self.name}, not {host!r}.")
        options = types or {}, when, configure, False, tuple(host), capturable
        self._add(KernelDefinition(capsule, True, device, _calling_package(), *options))

    def _own_names(self, names: Sequence[str]) -> tuple[str, ...]:
        if not set(names) <= {x.name for x in (*self.signature.inputs, *self.signature.outputs)}:
            raise ValueError(f"`host` must list inputs or outputs of {self.name}, not {names!r}.")
        return tuple(names)

    def composite(self, rule: Rule) -> Rule:
        """`rule(node)` gives the outputs by other ops. It serves where no kernel applies, and
        supplies the gradient and the batching rule unless the op has its own."""
        return self._set("composite", rule)

    def gradient(self, rule: Rule) -> Rule:
        """`rule(node, *output_gradients)` gives a gradient, or None, for each input.

        Write it with ops, so that it works in every mode and can be differentiated again. Nones
        at the end may be left out, and a single gradient need not be in a sequence.
        """
        return self._set("gradient", rule)

    def no_gradient(self) -> None:
        """Say that the outputs are constant, or as good as, in the inputs."""
        self._set("gradient", blocks_gradient)

    def tangent(self, rule: Rule) -> Rule:
        """`rule(node, *input_tangents)` gives the outputs' tangents; an input's may be None.
        Without it, forward mode transposes the gradient."""
        return self._set("tangent", rule)

    def batching(self, rule: Rule) -> Rule:
        """`rule(node, batched)` gives the outputs for many lanes at once, on a new first axis.

        `node.inputs[i]` has that axis already where `batched[i]`, which holds for at least one.
        Return NotImplemented to have the lanes run one by one.
        """
        return self._set("batching", rule)

    def samples(self, rule: Rule) -> Rule:
        """`rule(draw)` yields the `Sample`s on which `check_op` tries the op, for one dtype."""
        return self._set("samples", rule)

    def reference(self, rule: Rule) -> Rule:
        """An independent answer for `check_op`, called like a NumPy kernel. Without it, native
        kernels are compared with the NumPy one."""
        return self._set("reference", rule)

    def _set(self, role: str, rule: Rule) -> Rule:
        package = _calling_package()
        if (owner := self._rule_packages.setdefault(role, package)) != package:
            raise catalog.ConflictError(f"Both {owner} and {package} give {self.name} a {role}.")
        self._rules[role] = rule
        return rule

    def _add(self, kernel: KernelDefinition) -> None:
        self._kernels.append(kernel)
        self._bound.clear()
        self._forget_calls()

    def _find_kernel(self, attrs: Attrs, device: str = "CPU") -> KernelDefinition | None:
        """The best kernel for these attributes: a native one if there is one."""
        catalog.load_extensions(self.name)
        found = [kernel for kernel in self._kernels if kernel.applies(device, attrs)]
        found = [kernel for kernel in found if kernel.is_native] or found
        if len(packages := sorted({kernel.package for kernel in found})) > 1:
            raise catalog.ConflictError(
                f"Both {packages[0]} and {packages[1]} give {self.name} a {device} kernel."
            )
        return found[-1] if found else None

    def _infer(self, inputs: Sequence[Tensor], attrs: Attrs) -> list[Kind]:
        """What the shape function says of each output."""
        catalog.load_extensions(self.name)  # Every use comes here before it needs a rule.
        try:
            shapes = self._shapes(Node(self.name, inputs, attrs))
        except Exception as error:
            if not isinstance(error, ValueError):  # That is how it refuses, and is reported so.
                error.add_note(f"It was raised by the shape function of {self.title}.")
            raise
        types = self.signature.output_dtypes(attrs)
        if self.signature.has_one_output:
            shapes = (shapes,)
        elif shapes is None:
            shapes = (None,) * len(types)
        if len(shapes) != len(types):
            raise TypeError(
                f"The shape function of {self.title} gave {len(shapes)} "
                f"shapes for {len(types)} outputs."
            )
        return [
            shape if type(shape) is Kind else Kind(dtype, as_dims(shape))
            for dtype, shape in zip(types, shapes, strict=True)
        ]

    def __repr__(self) -> str:
        return f"<op {self.signature.text}>"


def blocks_gradient(node: Node, *gradients: Any) -> None:
    """The gradient rule of ops that have said `no_gradient`."""


def _calling_package() -> str:
    """The top-level package of the code that is adding to an op."""
    frame, module = sys._getframe(1), ""
    defining = "weirflow.registry.", "weirflow.extend."
    while frame.f_back and (module := frame.f_globals.get("__name__", "")).startswith(defining):
        frame = frame.f_back
    return module.partition(".")[0]


def op(
    signature: str,
    *,
    types: Mapping[str, Sequence[DType]] | None = None,
    traits: Traits | None = None,
) -> Callable[[Callable[[Node], Any]], Op]:
    """Define an op by decorating its shape function, whose docstring becomes the op's.

    The function gets a `Node` and returns the output's dims: a sequence with None for an
    unknown size, or None for an unknown rank. For several outputs, or a list, it returns a list
    of those. It raises ValueError for inputs that cannot be right. `types` gives the dtypes
    that each type attribute allows.
    """

    def define(shapes: Callable[[Node], Any]) -> Op:
        parsed = Signature(signature, types or {})
        definition = Op(parsed, shapes, traits or Traits(), shapes.__module__)
        catalog.add(definition)
        return definition

    return define
