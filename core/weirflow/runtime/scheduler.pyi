from typing import final
from collections.abc import Sequence
from typing import Any

@final
class Scheduler:
    most_iterations: int
    most_kernels: int
    def __init__(self, layout: Any) -> None: ...
    def __call__(
        self, feeds: Sequence[Any], timeout: float = 0, transport: Any = None
    ) -> list[Any]: ...
