"""The math family."""

OPS: dict[str, str] = {}
