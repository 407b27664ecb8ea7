"""The random family."""

OPS: dict[str, str] = {}
