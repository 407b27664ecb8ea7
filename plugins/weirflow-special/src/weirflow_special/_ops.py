"""The ops. Each derivative is made of the same ops, so it can be differentiated again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.special
from weirflow.extend import FLOATS, Dims, Draw, Node, Op, Sample, Tensor, Traits, op, ops

_TRAITS = Traits(elementwise=True, total=True)


def _batch_as_it_is(definition: Op) -> None:
    @definition.batching
    def _(node: Node, batched: Sequence[bool]) -> Tensor:
        attrs = {name: node.attrs[name] for name in definition.signature.attrs}
        return definition(node.inputs[0], **attrs)


def _bessel(
    name: str, below: float, above: float, scaling: Callable[[Tensor], Tensor | float] | None = None
) -> None:
    """The derivative is `below` times the function of the order below, plus `above` times that of
    the order above. `scaling` is the derivative of the logarithm of a scaled function's factor."""

    def dims(node: Node) -> Dims:
        return node.inputs[0].dims

    dims.__doc__ = f"scipy.special.{name}, for a real order and argument."
    signature = f"Bessel{name.capitalize()}(x: T, *, order: float) -> y: T"
    definition = op(signature, types={"T": FLOATS}, traits=_TRAITS)(dims)
    _batch_as_it_is(definition)

    @definition.kernel(widen=True)
    def _(x: np.ndarray, order: float) -> np.ndarray:
        return np.asarray(getattr(scipy.special, name)(order, x.astype(np.float64)), x.dtype)

    @definition.gradient
    def _(node: Node, dy: Tensor) -> Tensor:
        (x,), order = node.inputs, node.attrs["order"]
        slope = below * definition(x, order=order - 1) + above * definition(x, order=order + 1)
        return dy * (slope if scaling is None else slope + scaling(x) * node.outputs[0])

    @definition.samples
    def _(draw: Draw) -> Iterator[Sample]:
        yield Sample(draw(2, 3, low=0.5, high=8), order=0)
        yield Sample(draw(low=0.5), order=2.5)
        yield Sample(draw(4, low=0.5), order=-1)
        yield Sample(draw(0), order=1)
        yield Sample(draw.array([np.nan, 0, -1.5]), order=1, gradient=False)


_bessel("jv", 0.5, -0.5)
_bessel("yv", 0.5, -0.5)
_bessel("iv", 0.5, 0.5)
_bessel("kv", -0.5, -0.5)
_bessel("ive", 0.5, 0.5, lambda x: -ops.Sign(x))
_bessel("kve", -0.5, -0.5, lambda x: 1.0)


@op("LambertW(x: T, *, branch: int = 0) -> w: T", types={"T": FLOATS}, traits=_TRAITS)
def lambert_op(node: Node) -> Dims:
    """The real w for which w exp(w) = x, or NaN."""
    if node.attrs["branch"] not in (0, -1):
        raise ValueError(f"The real branches are 0 and -1, not {node.attrs['branch']}.")
    return node.inputs[0].dims


_batch_as_it_is(lambert_op)


@lambert_op.kernel(widen=True)
def _(x: np.ndarray, branch: int) -> np.ndarray:
    w = scipy.special.lambertw(x.astype(np.float64), branch, tol=1e-14)
    real = np.where(w.imag == 0, w.real, np.nan)
    return np.where(x == x.dtype.type(-1 / np.e), -1, real).astype(x.dtype)


@lambert_op.gradient
def _(node: Node, dy: Tensor) -> Tensor:
    return dy / (node.inputs[0] + ops.Exp(node.outputs[0]))


@lambert_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 3, low=-0.3, high=9))
    yield Sample(draw(4, low=-0.3, high=-0.05), branch=-1)
    yield Sample(draw.array(0))
    yield Sample(draw(0))
    yield Sample(draw.array([np.nan, np.inf, -1]), gradient=False)
    yield Sample(draw(2), branch=1, fails=True)
