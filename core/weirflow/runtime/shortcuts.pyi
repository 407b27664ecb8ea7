from collections.abc import Callable, Sequence
from typing import Any

def watch(value: bool) -> None: ...
def enable(value: bool) -> None: ...

class Shortcuts:
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def _remember(
        self,
        args: tuple[Any, ...],
        inputs: Sequence[Any],
        function: Any,
        repack: Callable[[list[Any]], Any],
    ) -> None: ...
