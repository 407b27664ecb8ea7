"""The linalg family."""

OPS: dict[str, str] = {}
