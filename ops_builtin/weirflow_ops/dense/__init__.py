"""The dense family."""

OPS: dict[str, str] = {}
