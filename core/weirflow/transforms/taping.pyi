from collections.abc import Sequence
from typing import Any

from weirflow.ir.tensor import Tensor
from weirflow.transforms.activity import Entry

class Taping:
    _steps: list[Entry] | None
    _tracked: dict[int, Tensor]
    def watches(self, tensor: Tensor) -> bool: ...
    def record(
        self, op: Any, inputs: Sequence[Tensor], attrs: Any, outputs: Sequence[Tensor]
    ) -> None: ...
