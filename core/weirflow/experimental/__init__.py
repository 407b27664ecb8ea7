"""The public namespace `weirflow.experimental`. Its `.pyi` lists the names."""

from weirflow._namespace import lazy as _lazy

_LEFT_OUT = {"numpy": "weirflow has no NumPy-style API. Use wf.math, wf.linalg and the like."}

__getattr__, __dir__ = _lazy(__name__, left_out=_LEFT_OUT)
