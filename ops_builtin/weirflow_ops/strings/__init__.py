"""The strings family."""

OPS: dict[str, str] = {}
