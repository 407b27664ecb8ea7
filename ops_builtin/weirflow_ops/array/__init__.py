"""The array family."""

OPS: dict[str, str] = {}
