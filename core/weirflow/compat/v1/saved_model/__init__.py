"""The public namespace `weirflow.compat.v1.saved_model`. Its `.pyi` lists the names."""

from weirflow._namespace import lazy as _lazy

__getattr__, __dir__ = _lazy(__name__, inherits="weirflow.saved_model")
