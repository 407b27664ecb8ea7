from weirflow.ir.specs import Kind
from weirflow.runtime.values import EagerTensor

READ: object
IS_INITIALIZED: object
WRITE: object
ADD: object
SUBTRACT: object
SCATTER: object
ADVANCE_KEY: object
ADD_AND_READ: object

def new_handle(name: str, element: Kind | None) -> EagerTensor: ...
def name_of(handle: EagerTensor) -> str: ...
def snapshot(handle: EagerTensor) -> tuple[int, EagerTensor | None]: ...
def discard(handle: EagerTensor) -> None: ...
def publish(
    handle: EagerTensor, remote: EagerTensor, version: int | None, is_new: bool
) -> bool: ...
