"""The public namespace `weirflow.strings`. Its `.pyi` lists the names."""

from weirflow._namespace import lazy as _lazy

_LEFT_OUT = dict.fromkeys(
    ("split", "bytes_split", "ngrams", "unicode_decode", "unicode_split"),
    "It gives ragged tensors, which weirflow does not have. Split in Python, or use py_function.",
)

__getattr__, __dir__ = _lazy(__name__, left_out=_LEFT_OUT)
