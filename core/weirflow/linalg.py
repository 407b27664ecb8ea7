"""The public namespace `weirflow.linalg`. Its `.pyi` lists the names."""

from weirflow._namespace import lazy as _lazy

_LEFT_OUT = dict.fromkeys(
    (f"LinearOperator{kind}" for kind in ("", "Diag", "FullMatrix", "Identity", "LowerTriangular")),
    "weirflow has no linear operators. Use dense matrices, with diag, band_part and the solvers.",
)

__getattr__, __dir__ = _lazy(__name__, left_out=_LEFT_OUT)
