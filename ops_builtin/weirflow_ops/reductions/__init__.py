"""The reductions family."""

OPS: dict[str, str] = {}
