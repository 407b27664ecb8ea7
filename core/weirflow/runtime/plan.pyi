from typing import final
import enum
from collections.abc import Callable, Sequence
from typing import Any

class Opcode(enum.IntEnum):
    KERNEL = 0
    COPY = 1
    ASSIGN = 2
    MOVE = 3
    RELEASE = 4
    ENTER_LOOP = 5
    HEAD = 6
    REPEAT = 7
    JUMP = 8
    JUMP_UNLESS = 9
    JUMP_UNLESS_EQUAL = 10
    RETURN = 11

FLAGS: dict[str, int]
LAYOUT: dict[str, int]

@final
class Plan:
    on_hot: Callable[[Plan], None] | None
    code: Any
    heat: int
    runs: int
    is_running: int
    is_compiling: bool
    def __init__(
        self,
        slots: list[Any],
        instructions: list[Any],
        arena_size: int,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        describe: Callable[[int, bytes], str],
        is_brief: bool,
    ) -> None: ...
    def __call__(self, inputs: Sequence[Any], timeout: float = 0) -> list[Any]: ...
    def install(self, head: int, address: int) -> None: ...
