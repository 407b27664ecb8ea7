"""Element-wise ops: one function over scalars gives the kernel and all of the rules."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from weirflow.codegen import _native
from weirflow.codegen.expression import Expression, Scalar, argument, constant
from weirflow.codegen.floats import HALVES, cast
from weirflow.codegen.loops import STORED
from weirflow.codegen.program import tile_attributes
from weirflow.ir.dtypes import DType, float32, variant
from weirflow.ir.shapes import broadcast_dims, merge_dims
from weirflow.registry import catalog
from weirflow.registry.binding import named_attributes
from weirflow.registry.definition import Node, Op, Rule, Traits
from weirflow.registry.kernels import Attrs
from weirflow.registry.samples import Draw, Sample
from weirflow.registry.signature import REQUIRED, Signature

_STORED = frozenset(STORED)


def _derived(name: str, first: Any) -> Callable[..., Any]:
    """A rule from `_derived`, which a program that only runs ops never has to import."""
    return lambda *rest: getattr(_derived_rules(), name)(first, *rest)


@functools.cache
def _derived_rules() -> ModuleType:
    return importlib.import_module("weirflow.extend._derived")


class ElementwiseOp(Op):
    """An op made by `elementwise`.

    `_expression(attrs)` gives its `Expression`, or None for dtypes that expressions lack.
    """

    def __init__(
        self,
        signature: Signature,
        function: Callable[..., Any],
        traits: Traits,
        domain: tuple[float, float],
        broadcasts: bool,
    ) -> None:
        super().__init__(signature, self._broadcast_shapes, traits, function.__module__)
        del self.traits  # From now on, the property below.
        self.__doc__ = function.__doc__
        self._function, self._domain, self._broadcasts = function, domain, broadcasts
        self._given_traits = traits
        self._traces: dict[str, Expression] = {}
        self._expression = lambda attrs: self._trace(attrs) if self._is_native(attrs) else None
        self._rules |= {role: _derived(role, self) for role in ("gradient", "tangent", "batching")}
        self._rules["samples"] = self._default_samples
        self.native(_native.tile_program, when=self._is_native, configure=self._configure)

    @functools.cached_property
    def traits(self) -> Traits:  # type: ignore[override]
        total = self._given_traits.total or self._never_fails()
        return self._given_traits._replace(elementwise=True, total=total)

    def partials(self, *rules: Callable[..., Any] | None) -> None:
        """Give the derivative by hand, for reverse and forward mode at once.

        For each input, `rule(d, *inputs, output)` is `d` times the output's derivative in that
        input, written with ops; None stands for zero. It gets the attributes that it names by
        keyword. Broadcasting and complex conjugation are taken care of.
        """
        self._set("gradient", _derived("gradient_by_partials", rules))
        self._set("tangent", _derived("tangent_by_partials", rules))

    def _set(self, role: str, rule: Rule) -> Rule:
        if role == "gradient" and "tangent" not in self._rule_packages:
            self._rules.pop("tangent", None)  # Whatever was wrong with one is wrong with both.
        return super()._set(role, rule)

    def _broadcast_shapes(self, node: Node) -> Any:
        first, *others = node.inputs
        if first.dtype is variant:
            return first._kind
        dims = first.dims
        for x in others:
            dims = (broadcast_dims if self._broadcasts else merge_dims)(dims, x.dims)
        if self.signature.has_one_output:
            return dims
        return [dims] * len(self.signature.output_dtypes(node.attrs))

    def _is_native(self, attrs: Attrs) -> bool:
        used = self.signature.input_dtypes(attrs) + self.signature.output_dtypes(attrs)
        return all(dtype in _STORED for dtype in used)

    def _configure(self, attrs: Attrs) -> Attrs:
        return tile_attributes(self._trace(attrs), self._broadcasts)

    def _trace(self, attrs: Attrs) -> Expression:
        signature = self.signature
        key = repr([attrs[name] for name in (*signature.inferred, *signature.attrs)])
        if (known := self._traces.get(key)) is not None:
            return known
        inputs = [argument(*pair) for pair in enumerate(signature.input_dtypes(attrs))]
        wide = [cast(x, float32) if x.dtype in HALVES else x for x in inputs]
        keywords = named_attributes(self._function, attrs)
        results = self._function(*signature.group(wide, attrs), **keywords)
        results = results if isinstance(results, tuple | list) else [results]
        dtypes = signature.output_dtypes(attrs)
        if len(results) != len(dtypes):
            raise TypeError(f"{self.name} gave {len(results)} values for {len(dtypes)} outputs.")
        expression = Expression(inputs, list(map(self._as_output, results, dtypes)))
        if len(self._traces) > 256:  # An attribute can take new values for ever.
            self._traces.clear()
        self._traces[key] = expression
        return expression

    def _as_output(self, value: Any, dtype: DType) -> Scalar:
        computed = float32 if dtype in HALVES else dtype
        result = value if isinstance(value, Scalar) else constant(value, computed)
        if result.dtype not in (dtype, computed):
            raise TypeError(
                f"The expression of {self.name} gives {result.dtype.name} where its signature "
                f"says {dtype.name}. Use scalar.cast."
            )
        return cast(result, dtype)

    def _never_fails(self) -> bool:
        """Whether no dtype gives a `require`. With other attributes, there is no telling."""
        signature = self.signature
        if signature.attrs or len(signature.inferred) > 1 or signature.inputs[0].is_list:
            return False
        cases: list[Attrs] = [{}]
        for name in signature.inferred:
            allowed = [dtype for dtype in signature.types.get(name, STORED) if dtype in _STORED]
            kinds = {(d.is_floating, d.is_unsigned, d.is_bool): d for d in reversed(allowed)}
            cases = [{name: dtype} for dtype in kinds.values()]
        return not any(self._trace(attrs).can_fail for attrs in cases)

    def _default_samples(self, draw: Draw) -> Iterator[Sample]:
        signature, (low, high) = self.signature, self._domain
        if any(attribute.default is REQUIRED for attribute in signature.attrs.values()):
            return
        draws = [
            Draw(x.dtype, position) if x.dtype else draw
            for position, x in enumerate(signature.inputs)
        ]

        def sample(*shapes: tuple[int, ...], fails: bool = False) -> Sample:
            pairs = zip(draws, shapes * len(draws), strict=False)
            return Sample(*(each(*dims, low=low, high=high) for each, dims in pairs), fails=fails)

        yield from (sample((2, 3)), sample(()), sample((0, 2)), sample((19,)))
        if len(draws) > 1:
            if self._broadcasts:
                yield from (sample((2, 1, 3), (2, 1)), sample((), (3,)))
            yield sample((2,), (3,), fails=True)
        if draw.dtype.is_floating:
            special = draw.array([np.nan, np.inf, -np.inf, 0, 1])
            values = [
                np.roll(special, position) if each is draw else each(5)
                for position, each in enumerate(draws)
            ]
            yield Sample(*values, gradient=False)


def elementwise(
    signature: str,
    *,
    types: Mapping[str, Sequence[DType]] | None = None,
    traits: Traits | None = None,
    domain: tuple[float, float] = (-2.0, 2.0),
    broadcasts: bool = True,
) -> Callable[[Callable[..., Any]], ElementwiseOp]:
    """Define an op by decorating a function over scalars; see `weirflow.extend.scalar`.

    The function gets a scalar for each input and, by keyword, those attributes that it names.
    From it come the native kernel, the fused forms, the derivatives and the batching rule.
    Complex and string dtypes need a NumPy `kernel` beside it. The default samples are drawn from
    `domain`. Without `broadcasts`, the inputs must have one shape. An op without attributes is
    found to be `total` unless it uses `require`; one with attributes says so in `traits`.
    """

    def define(function: Callable[..., Any]) -> ElementwiseOp:
        parsed = Signature(signature, types or {})
        if not parsed.inputs or not parsed.outputs:
            raise ValueError(f"The element-wise op {parsed.name} needs an input and an output.")
        definition = ElementwiseOp(parsed, function, traits or Traits(), domain, broadcasts)
        catalog.add(definition)
        return definition

    return define
