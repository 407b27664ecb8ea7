from typing import Any, final

from weirflow.ir.dtypes import DType
from weirflow.runtime.kernel import Kernel

@final
class Preparation:
    def __new__(
        cls, kernel: Kernel, kinds: list[tuple[DType, tuple[int, ...]]], operands: Any
    ) -> Preparation: ...
    @property
    def outputs(self) -> list[tuple[tuple[int, ...] | None, int, int, int]] | None: ...
    def run(self, addresses: list[int], operands: Any) -> list[tuple[int, ...]]: ...
