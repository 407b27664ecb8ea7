"""Arguments that have an older name too."""

from __future__ import annotations

from typing import Any


def either(**spellings: Any) -> Any:
    """The value of an argument that has two names, of which at most one may be given."""
    first, second = spellings.values()
    if first is not None and second is not None:
        raise ValueError(f"Give only one of {' and '.join(spellings)}, not both.")
    return second if first is None else first
