"""The signal family."""

OPS: dict[str, str] = {}
