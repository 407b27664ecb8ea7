"""The public namespace `weirflow.random`. Its `.pyi` lists the names."""

from weirflow._namespace import lazy as _lazy

__getattr__, __dir__ = _lazy(__name__)
