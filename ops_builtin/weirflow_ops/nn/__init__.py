"""The nn family."""

OPS: dict[str, str] = {}
