"""Short ways to define the commonest kinds of element-wise op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from weirflow.extend import DType, ElementwiseOp, Traits, elementwise

Name: TypeAlias = "str | None"
Definer: TypeAlias = Callable[[Callable[..., Any]], ElementwiseOp]

ANYWHERE, POSITIVE, UNIT = (-2.0, 2.0), (0.3, 2.0), (-0.9, 0.9)  # Domains, for samples.
TOTAL = Traits(total=True)


def unary(
    name: str, types: Sequence[DType], domain: tuple[float, float] = ANYWHERE, gives: str = "T"
) -> Definer:
    """`name(x: T) -> y: T`, which cannot fail."""
    return elementwise(
        f"{name}(x: T) -> y: {gives}", types={"T": types}, traits=TOTAL, domain=domain
    )


def binary(
    name: str,
    types: Sequence[DType],
    domain: tuple[float, float] = ANYWHERE,
    gives: str = "T",
    *,
    commutative: bool = False,
    total: bool = True,
) -> Definer:
    """`name(x: T, y: T) -> z: T`."""
    traits = Traits(commutative=commutative, total=total)
    signature = f"{name}(x: T, y: T) -> z: {gives}"
    return elementwise(signature, types={"T": types}, traits=traits, domain=domain)
