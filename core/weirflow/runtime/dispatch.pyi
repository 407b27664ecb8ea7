from typing import final
from collections.abc import Callable, Sequence
from typing import Any

from weirflow.ir.dtypes import DType
from weirflow.registry.signature import Signature
from weirflow.runtime.kernel import Kernel

@final
class ThreadState:
    graph: Any
    recorders: tuple[Any, ...]
    gpu: int | None

def current() -> ThreadState: ...

@final
class EagerCall:
    attrs: dict[str, Any]
    def __init__(
        self,
        op: Any,
        kernel: Kernel,
        attrs: dict[str, Any],
        input_dtypes: Sequence[DType],
        verify: Callable[[list[Any], list[Any]], None] | None = None,
    ) -> None: ...
    def __call__(self, inputs: Sequence[Any]) -> list[Any]: ...

class Dispatcher:
    signature: Signature
    def __init__(self, signature: Signature) -> None: ...
    def _forget_calls(self) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def operators_for(
    ops: Any, name: str, node_name: str | None = None
) -> tuple[Callable[[Any, Any], Any], ...]: ...
def attach(module: Any) -> None: ...
def on_first_call(load: Callable[[], Any]) -> None: ...
def watch(function: Callable[[Any, EagerCall, list[Any]], list[Any]] | None) -> None: ...
def start_threads_in(graph: Any) -> None: ...
