"""The effects family."""

OPS: dict[str, str] = {}
