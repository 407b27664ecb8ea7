"""The image family."""

OPS: dict[str, str] = {}
