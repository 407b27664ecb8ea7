"""Whether a caller throws away what a call returns, as `array.write(i, x)` alone does."""

from __future__ import annotations

import dis
import functools
from types import CodeType, FrameType


def drops_result(caller: FrameType) -> bool:
    """Whether the call that this frame is making is a statement by itself."""
    return _is_popped(caller.f_code, caller.f_lasti)


@functools.lru_cache(maxsize=256)
def _is_popped(code: CodeType, call_offset: int) -> bool:
    later = (step.opname for step in dis.get_instructions(code) if step.offset > call_offset)
    return next(later, None) == "POP_TOP"
