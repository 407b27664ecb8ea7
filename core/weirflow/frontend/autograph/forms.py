"""How the values that a place has on different paths become tensors of one If or While.

A form describes all the values that have been seen. `encode` turns any of them into the same number
of tensors, and `decode` makes from such tensors the value that stands for them all. `Widener` finds
the form.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.frontend import nest
from weirflow.frontend.autograph import lists, numbers
from weirflow.frontend.autograph.snapshots import Snapshot
from weirflow.frontend.autograph.values import (
    NOTHING,
    Growing,
    Partial,
    Unusable,
    growing_in,
)
from weirflow.frontend.conversion import constant, convert_to_tensor
from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.ir.graph import Graph, SymbolicTensor
from weirflow.ir.shapes import as_dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Operand, Tensor
from weirflow.registry.catalog import ops
from weirflow.transforms.cotangents import IndexedSlices


class Form:
    def encode(self, value: Any) -> list[Tensor]:
        """Tensors for a value of this form. For NOTHING, any tensors of the right kinds."""
        return []

    def decode(self, tensors: Iterator[Tensor], label: str) -> Any:
        raise NotImplementedError


class Same(Form):
    """One value on all paths, so no tensor is needed."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def decode(self, tensors: Iterator[Tensor], label: str) -> Any:
        return self.value


class Broken(Form):
    """Values that no tensors can stand for."""

    def __init__(self, problem: str) -> None:
        self.problem = problem

    def decode(self, tensors: Iterator[Tensor], label: str) -> Any:
        return Unusable(self.problem)


class Number(Form):
    """Python numbers, in a tensor of a wide dtype."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def encode(self, value: Any) -> list[Tensor]:
        return [numbers.to_tensor(False if value is NOTHING else value, self.dtype)]

    def decode(self, tensors: Iterator[Tensor], label: str) -> Any:
        return numbers.as_number(next(tensors))


class Carried(Form):
    """Tensors of one dtype, and what converts to them. `kind` is that of one of them."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind

    def encode(self, value: Any) -> list[Tensor]:
        if value is NOTHING:
            return [_filler(self.kind)]
        if numbers.wide_dtype(value) is not None:
            return [numbers.to_tensor(value, self.kind.dtype)]
        return [convert_to_tensor(value)]

    def decode(self, tensors: Iterator[Tensor], label: str) -> Any:
        tensor = next(tensors)
        if isinstance(tensor, SymbolicTensor):
            numbers.notes(tensor).setdefault(tensor, None)
        return tensor


class Nested(Form):
    """Containers, or composites, that are laid out like `example`."""

    def __init__(self, example: Any, parts: list[Form]) -> None:
        self.example = example
        self.parts = parts

    def encode(self, value: Any) -> list[Tensor]:
        children = [NOTHING] * len(self.parts) if value is NOTHING else _children(value)
        pairs = zip(self.parts, children, strict=True)
        return [tensor for part, child in pairs for tensor in part.encode(child)]

    def decode(self, tensors: Iterator[Tensor], label: str) -> Any:
        container: Any = nest.container_of(self.example, expand_composites=True)
        return container.rebuild(self.example, [x.decode(tensors, label) for x in self.parts])


class Lengthening(Form):
    """Lists of tensors of one dtype, of any length."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self._last: Any = None

    def encode(self, value: Any) -> list[Tensor]:
        self._last = lists.to_array([] if value is NOTHING else value, self.dtype)
        return nest.flatten(self._last, expand_composites=True)

    def decode(self, tensors: Iterator[Tensor], label: str) -> Any:
        parts = [next(tensors) for _ in nest.flatten(self._last, expand_composites=True)]
        return [Growing(nest.pack_sequence_as(self._last, parts, expand_composites=True), label)]


class Optional(Form):
    """Values of the form `inner`, and `missing`, which is None or UNDEFINED."""

    def __init__(self, inner: Form, missing: Any) -> None:
        self.inner = inner
        self.missing = missing

    def encode(self, value: Any) -> list[Tensor]:
        if type(value) is Partial and value.missing is self.missing:
            return [value.present, *self.inner.encode(value.value)]
        is_present = value is not self.missing and value is not NOTHING
        return [constant(is_present), *self.inner.encode(value if is_present else NOTHING)]

    def decode(self, tensors: Iterator[Tensor], label: str) -> Any:
        present = next(tensors)
        return Partial(self.inner.decode(tensors, label), present, self.missing, label)


def _filler(kind: Kind) -> Tensor:
    """A tensor that nothing will read. It keeps the sizes that are known."""
    if kind.dtype is dtypes.variant:
        return lists.empty_like(kind)
    zero = constant("") if kind.dtype is dtypes.string else numbers.cast(constant(0), kind.dtype)
    return ops.Fill([size or 0 for size in kind.dims], zero) if kind.dims else zero


def _children(value: Any) -> Any:
    container: Any = nest.container_of(value, expand_composites=True)
    return container.children(value)


def _layout(value: Any) -> Any:
    container = nest.container_of(value, expand_composites=True)
    return container and (type(value), getattr(value, "_dtype", None), list(container.keys(value)))


def _kind_of(value: Any) -> Kind | None:
    """The kind of tensor that a value other than a Python number converts to, if any."""
    if isinstance(value, Tensor):
        return value._kind
    if isinstance(value, str | bytes):
        return Kind(dtypes.string, ())
    if isinstance(value, Operand | np.ndarray | np.generic):
        return Kind(dtypes.as_dtype(value.dtype), as_dims(value.shape))
    return None


def _are_equal(a: Any, b: Any) -> bool:
    is_literal = type(a) is type(b) and type(a) in (int, float, str, bytes)
    return a is b or (is_literal and repr(a) == repr(b))


def _describe(form: Form) -> str:
    match form:
        case Number():
            return f"a Python {numbers.PYTHON_TYPES[form.dtype].__name__}"
        case Carried():
            return f"a tensor of dtype {form.kind.dtype.name}"
        case Lengthening():
            return f"a list of {form.dtype.name} tensors"
        case Nested():
            return f"a {type(form.example).__name__} {nest.sketch(form.example):.80}"
        case Same():
            return f"{form.value!r:.80}"
    return "something else"


class Widener:
    """Finds forms for the `construct` ("loop", say) that is being added to the graph `outer`."""

    def __init__(self, outer: Graph, snapshot: Snapshot, construct: str) -> None:
        self._outer = outer
        self._snapshot = snapshot
        self._construct = construct

    def widen(self, form: Form, value: Any, label: str, optional: tuple[Any, ...] = ()) -> Form:
        """A form for the value too, or the same object if it already covers it.

        `optional` lists those of UNDEFINED and None that the place may hold on only some paths.
        """
        if value is NOTHING or isinstance(form, Broken):
            return form
        if isinstance(form, Same):
            if form.value is NOTHING:
                return self._first(value)
            if _are_equal(form.value, value):
                return form
            form = self.opened(form.value)
        if isinstance(form, Broken) or type(value) is Unusable:
            return form if isinstance(form, Broken) else Broken(value.problem)
        for missing in optional:
            inner, present = _without(form, missing), _present(value, missing)
            if inner is not form or present is not value:
                wider = self.widen(inner, present, label, optional[1:])
                if isinstance(wider, Broken):
                    return wider
                was_optional = isinstance(form, Optional) and form.inner is wider
                return form if was_optional else Optional(wider, missing)
        return self._join(form, value, label) or self._broken(form, value, label)

    def opened(self, value: Any) -> Form:
        """A form in which the value may vary, if there is one."""
        if (dtype := numbers.wide_dtype(value)) is not None:
            return Number(dtype)
        if type(value) is Partial:
            return Optional(Same(value.value), value.missing)
        if type(value) is Unusable:
            return Broken(value.problem)
        if growing_in(value) is not None and (dtype := lists.dtype_of(value)) is not None:
            return Lengthening(dtype)
        if _layout(value):
            return Nested(value, [Same(child) for child in _children(value)])
        return Same(value) if (kind := _kind_of(value)) is None else Carried(kind)

    def _first(self, value: Any) -> Form:
        """The narrowest form that lets a value out of the block that made it."""
        if isinstance(value, SymbolicTensor):
            return Same(value) if self._outer.can_see(value.graph) else self.opened(value)
        if type(value) is Partial:
            return Optional(self._first(value.value), value.missing)
        form = Same(value) if self._snapshot.has_seen(value) else self.opened(value)
        if isinstance(form, Nested):
            return Nested(value, [self._first(child) for child in _children(value)])
        return form if isinstance(form, Lengthening | Broken) else Same(value)

    def _join(self, form: Form, value: Any, label: str) -> Form | None:
        number, kind = numbers.wide_dtype(value), _kind_of(value)
        match form:
            case Number() if number is not None:
                dtype = max(form.dtype, number, key=numbers.WIDE.index)
                return form if dtype is form.dtype else Number(dtype)
            case Number() if kind is not None and numbers.converts_to(form.dtype, kind.dtype):
                return Carried(kind)
            case Carried() if number is not None:
                return form if numbers.converts_to(number, form.kind.dtype) else None
            case Carried() if kind is not None and kind.dtype is form.kind.dtype:
                return form
            case Lengthening() if type(value) is list:
                return form if lists.dtype_of(value, form.dtype) is form.dtype else None
            case Nested() if _layout(value) == _layout(form.example) and growing_in(value) is None:
                pairs = zip(form.parts, _children(value), strict=True)
                parts = [self.widen(part, child, label) for part, child in pairs]
                broken = next((part for part in parts if isinstance(part, Broken)), None)
                return broken or (form if parts == form.parts else Nested(form.example, parts))
            case Nested() if isinstance(form.example, IndexedSlices) and kind is not None:
                return Carried(kind) if kind.dtype is form.example.dtype else None
            case Nested() if type(value) is type(form.example) is list:
                common = lists.dtype_of(value + form.example)
                return None if common is None else Lengthening(common)
        return None

    def _broken(self, form: Form, value: Any, label: str) -> Broken:
        other = self.opened(value)
        if isinstance(form, Carried | Number) and isinstance(other, Carried | Number):
            remedy = "Give it one dtype on all paths, with wf.cast if need be."
        else:
            remedy = (
                "Only tensors, numbers, strings, nests of them with one layout, and the length of "
                "a list of tensors can depend on a tensor. Use a tensor for it, or set it outside."
            )
        return Broken(
            f"{label} is {_describe(form)} on one path through the tensor {self._construct} and "
            f"{_describe(other)} on another.\n{remedy}"
        )


def _without(form: Form, missing: Any) -> Form:
    if isinstance(form, Optional) and form.missing is missing:
        return form.inner
    return Same(NOTHING) if isinstance(form, Same) and form.value is missing else form


def _present(value: Any, missing: Any) -> Any:
    if type(value) is Partial and value.missing is missing:
        return value.value
    return NOTHING if value is missing else value
