"""The kernels that an op offers, and when each applies."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from weirflow.ir.dtypes import DType

Attrs: TypeAlias = Mapping[str, Any]


class KernelDefinition(NamedTuple):
    """`code` is a native kernel's capsule, or a function of arrays."""

    code: Any
    is_native: bool
    device: str
    package: str
    types: Mapping[str, Sequence[DType]]
    when: Callable[[Attrs], bool] | None = None
    configure: Callable[[Attrs], Attrs] | None = None
    widen: bool = False
    host: tuple[str, ...] = ()
    capturable: bool | Callable[..., bool] = False
    makes_function: bool = False  # The runtime's own: `code(attrs)` is a function of tensors.

    def applies(self, device: str, attrs: Attrs) -> bool:
        return (
            device == self.device
            and all(attrs[name] in allowed for name, allowed in self.types.items())
            and (self.when is None or self.when(attrs))
        )
