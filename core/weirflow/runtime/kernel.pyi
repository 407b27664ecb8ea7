from collections.abc import Callable, Mapping, Sequence
from typing import Any

from weirflow.ir.dtypes import DType

def check_capsule(capsule: object) -> None: ...

class Kernel:
    python: Callable[[list[Any]], Sequence[Any]] | None
    def __init__(
        self,
        capsule: object,
        python: Callable[[list[Any]], Sequence[Any]] | None,
        attrs: Mapping[str, Any],
        output_dtypes: Sequence[DType],
    ) -> None: ...
