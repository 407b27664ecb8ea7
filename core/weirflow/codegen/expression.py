"""Typed expressions over scalars, from which every form of an element-wise op is made.

The primitives are few, total and exactly specified, so that every back end gives the same bits
(but for the payload of a NaN). Operands have one dtype unless a row says otherwise.

    input, constant       `detail` is the position, or the value
    add sub mul neg abs   IEEE 754 for floats; integers wrap
    div                   IEEE 754; integers truncate, with x / 0 = 0 and MIN / -1 = MIN
    rem                   integers; the sign of the dividend, with x % 0 = x % -1 = 0
    sqrt fma              floats, rounded once
    floor ceil trunc rint floats; rint sends ties to even
    max (min)             a, if a > b (a < b) or a is NaN; otherwise b
    eq ne lt le           give bool; with a NaN only ne holds
    and or xor not        integers and bool
    shl shr               integers; the count is modulo the width; shr keeps a sign
    select                (bool, a, b)
    rare                  select, where it pays to compute `a` only if it is chosen
    cast                  to bool is != 0; integers wrap; to a float rounds to nearest; from a
                          float to an integer truncates and saturates, and NaN gives 0
    bitcast               between dtypes of one size
    require               (bool, value) is the value, or the run fails with `detail`
    libm                  the C library's function `detail` (with an f for float32)
    call                  the `Function` in `detail`; `expand` replaces it with its body

float16 and bfloat16 are only stored: once calls are expanded, they occur as inputs and in
bitcasts alone.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from weirflow.ir.dtypes import INTEGERS, DType, bool_, float32, float64

Operand: TypeAlias = "Scalar | float"

REAL = (float32, float64)
NUMERIC = (*REAL, *INTEGERS)
BITS = (*INTEGERS, bool_)
NATIVE = (*NUMERIC, bool_)
COMPARISONS = ("eq", "ne", "lt", "le")

PRIMITIVES: dict[str, tuple[int, Sequence[DType]]] = {
    **dict.fromkeys(("neg", "abs"), (1, NUMERIC)),
    **dict.fromkeys(("add", "sub", "mul", "div", "min", "max", "lt", "le"), (2, NUMERIC)),
    **dict.fromkeys(("sqrt", "floor", "ceil", "trunc", "rint"), (1, REAL)),
    **dict.fromkeys(("rem", "shl", "shr"), (2, INTEGERS)),
    **dict.fromkeys(("and", "or", "xor"), (2, BITS)),
    **dict.fromkeys(("eq", "ne"), (2, NATIVE)),
    "not": (1, BITS),
    "fma": (3, REAL),
}
"""The primitives whose operands share a dtype: how many they take, and of which dtypes."""


def _operator(kind: str, *, swap: bool = False) -> Callable[[Scalar, Operand], Scalar]:
    return lambda a, b: apply(kind, b, a) if swap else apply(kind, a, b)


def _library(name: str, *, swap: bool = False) -> Callable[[Scalar, Operand], Scalar]:
    def method(a: Scalar, b: Operand) -> Scalar:
        from weirflow.codegen import functions

        return getattr(functions, name)(*((b, a) if swap else (a, b)))

    return method


class Scalar:
    """One element, not yet known. Equal expressions are one object, so compare them with `is`."""

    __slots__ = ("__weakref__", "detail", "dtype", "kind", "operands")
    __array_ufunc__ = None  # Makes `np.float32(2) * x` come to us.

    def __init__(self, kind: str, dtype: DType, operands: tuple[Scalar, ...], detail: Any) -> None:
        self.kind, self.dtype, self.operands, self.detail = kind, dtype, operands, detail

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __and__, __rand__ = _operator("and"), _operator("and", swap=True)
    __or__, __ror__ = _operator("or"), _operator("or", swap=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", swap=True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", swap=True)
    __rshift__, __rrshift__ = _operator("shr"), _operator("shr", swap=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swap=True)
    __le__, __ge__ = _operator("le"), _operator("le", swap=True)
    __truediv__, __rtruediv__ = _library("divide"), _library("divide", swap=True)
    __floordiv__, __rfloordiv__ = _library("floor_divide"), _library("floor_divide", swap=True)
    __mod__, __rmod__ = _library("floor_modulo"), _library("floor_modulo", swap=True)
    __pow__, __rpow__ = _library("power"), _library("power", swap=True)

    def __eq__(self, other: Operand) -> Scalar:  # type: ignore[override]
        return apply("eq", self, other)

    def __ne__(self, other: Operand) -> Scalar:  # type: ignore[override]
        return apply("ne", self, other)

    __hash__ = object.__hash__

    def __neg__(self) -> Scalar:
        return apply("neg", self)

    def __abs__(self) -> Scalar:
        return apply("abs", self)

    def __invert__(self) -> Scalar:
        return apply("not", self)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "An element-wise expression is traced once for all elements, so Python cannot branch "
            "on one. Use scalar.select, scalar.maximum, scalar.minimum, &, | and ~."
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "An element of an element-wise expression has no value yet. Use the functions of "
            "weirflow.extend.scalar in place of those of math or NumPy."
        )

    def __repr__(self) -> str:
        detail = "" if self.detail is None else f" {self.detail!r}"
        return f"<{self.dtype.name} {self.kind}{detail}>"


_interned: weakref.WeakValueDictionary[Any, Scalar] = weakref.WeakValueDictionary()


def make(kind: str, dtype: DType, operands: Sequence[Scalar] = (), detail: Any = None) -> Scalar:
    """The one node with these parts. Nothing is checked, and a check of constants is settled."""
    if kind in COMPARISONS and all(x.kind == "constant" for x in operands):
        return constant(getattr(operator, kind)(*[x.detail for x in operands]), bool_)
    if kind == "require" and operands[0] is constant(True, bool_):
        return operands[1]
    # A constant's text tells the zeros apart, and makes NaN equal to itself.
    key = (kind, dtype.name, repr(detail) if kind == "constant" else detail, *map(id, operands))
    return _interned.setdefault(key, Scalar(kind, dtype, tuple(operands), detail))


def argument(position: int, dtype: DType) -> Scalar:
    """An input of an expression."""
    return make("input", dtype, (), position)


def constant(value: float, dtype: DType) -> Scalar:
    """A number of this dtype. A float is rounded to it; an integer must fit."""
    if dtype not in NATIVE or not isinstance(value, int | float | np.number | np.bool_):
        raise TypeError(f"{value!r} cannot be a {dtype.name} in an element-wise expression.")
    if dtype.is_floating:
        with np.errstate(over="ignore"):
            return make("constant", dtype, (), float(dtype.as_numpy_dtype(value)))
    low, high = (0, 1) if dtype is bool_ else (dtype.min, dtype.max)
    if not low <= value <= high or value != int(value):
        raise TypeError(f"{value!r} is not a value of {dtype.name}. Cast the other operand.")
    return make("constant", dtype, (), int(value))


def unify(what: str, operands: Sequence[Operand], allowed: Sequence[DType]) -> list[Scalar]:
    """The operands as scalars of one dtype, which Python numbers take from the others."""
    found = {x.dtype for x in operands if isinstance(x, Scalar)}
    if not found:
        raise TypeError(f"{what} of Python numbers has no dtype. Make one a scalar.constant.")
    if len(found) > 1 or next(iter(found)) not in allowed:
        names = " and ".join(sorted(dtype.name for dtype in found))
        raise TypeError(f"{what} cannot take {names}. Use scalar.cast.")
    (dtype,) = found
    return [x if isinstance(x, Scalar) else constant(x, dtype) for x in operands]


def apply(kind: str, *operands: Operand) -> Scalar:
    """One of `PRIMITIVES`."""
    scalars = unify(kind, operands, PRIMITIVES[kind][1])
    return make(kind, bool_ if kind in COMPARISONS else scalars[0].dtype, scalars)


def select(condition: Scalar, a: Operand, b: Operand) -> Scalar:
    """`a` where the condition holds, otherwise `b`. Both are computed."""
    choices = unify("select", (a, b), NATIVE)
    return make("select", choices[0].dtype, unify("A condition", [condition], [bool_]) + choices)


def rare(condition: Scalar, a: Operand, b: Operand) -> Scalar:
    """`select`, for a dear `a` that whole tensors often do without."""
    plain = select(condition, a, b)
    return make("rare", plain.dtype, plain.operands)


def require(condition: Scalar, message: str, value: Scalar) -> Scalar:
    """The value. If the condition fails for any element, the op raises InvalidArgumentError."""
    return make("require", value.dtype, [*unify("require", [condition], [bool_]), value], message)


def bitcast(x: Scalar, dtype: DType) -> Scalar:
    """The same bits, as another dtype of that size."""
    if x.dtype.size != dtype.size or dtype is bool_ or dtype.is_complex or not dtype.is_numeric:
        raise TypeError(f"The bits of {x.dtype.name} cannot be read as {dtype.name}.")
    return x if x.dtype is dtype else make("bitcast", dtype, [x])


def fma(a: Operand, b: Operand, c: Operand) -> Scalar:
    """a * b + c, rounded once."""
    return apply("fma", a, b, c)


def maximum(a: Operand, b: Operand) -> Scalar:
    """The greater; NaN if either is."""
    return apply("max", a, b)


def minimum(a: Operand, b: Operand) -> Scalar:
    """The lesser; NaN if either is."""
    return apply("min", a, b)


class Function:
    """A function written in primitives that stays one node, and has a compiled loop."""

    def __init__(self, body: Callable[..., Scalar], dtypes: Sequence[DType], gives: DType | None):
        self.body, self.dtypes, self.gives = body, dtypes, gives
        self.name, self.arity, self.__doc__ = body.__name__, body.__code__.co_argcount, body.__doc__

    def __call__(self, *operands: Operand) -> Scalar:
        if len(operands) != self.arity:
            raise TypeError(f"{self.name} takes {self.arity} operands, not {len(operands)}.")
        scalars = unify(self.name, operands, self.dtypes)
        return make("call", self.gives or scalars[0].dtype, scalars, self)

    def __repr__(self) -> str:
        return self.name


def function(*dtypes: DType, gives: DType | None = None) -> Callable[..., Function]:
    """Make a `Function` over these dtypes. It must also be listed in `loops.FUNCTIONS`."""
    return lambda body: Function(body, dtypes, gives)


def walk(outputs: Iterable[Scalar]) -> list[Scalar]:
    """Every node that the outputs need, each after its operands."""
    done: dict[Scalar, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        if missing := [x for x in pending[-1].operands if x not in done]:
            pending += reversed(missing)
        else:
            done[pending.pop()] = None
    return list(done)


def substitute(outputs: Sequence[Scalar], changes: Mapping[Scalar, Scalar]) -> list[Scalar]:
    """The outputs, with some nodes replaced by others of the same dtype."""
    new = dict(changes)
    for node in walk(outputs):
        if node not in new:
            new[node] = make(node.kind, node.dtype, [new[x] for x in node.operands], node.detail)
    return [new[x] for x in outputs]


def expand(outputs: Sequence[Scalar]) -> list[Scalar]:
    """The outputs, with every call replaced by primitives."""
    new: dict[Scalar, Scalar] = {}
    for node in walk(outputs):
        operands = [new[x] for x in node.operands]
        if node.kind == "call":
            formal = [argument(i, x.dtype) for i, x in enumerate(operands)]
            body = expand([node.detail.body(*formal)])
            (new[node],) = substitute(body, dict(zip(formal, operands, strict=True)))
        else:
            new[node] = make(node.kind, node.dtype, operands, node.detail)
    return [new[x] for x in outputs]


class Expression:
    """Outputs as functions of `argument(0, ...)`, `argument(1, ...)` and so on. It is hashable.

    Calling it on other scalars gives its outputs in terms of those, which is how ops are fused.
    """

    __slots__ = ("_key", "inputs", "outputs")

    def __init__(self, inputs: Sequence[Scalar], outputs: Sequence[Scalar]) -> None:
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        self._key = (tuple(map(id, inputs)), tuple(map(id, outputs)))

    def __call__(self, *operands: Scalar) -> list[Scalar]:
        if [x.dtype for x in operands] != [x.dtype for x in self.inputs]:
            raise TypeError(f"An expression over {self.inputs} cannot take {operands}.")
        return substitute(self.outputs, dict(zip(self.inputs, operands, strict=True)))

    @property
    def can_fail(self) -> bool:
        return any(node.kind == "require" for node in walk(self.outputs))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        steps = [x.detail if x.kind == "call" else x.kind for x in walk(self.outputs) if x.operands]
        return f"<expression {' '.join(map(str, steps))}>"
