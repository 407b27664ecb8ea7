from weirflow.ir.specs import Kind
from weirflow.runtime.values import EagerTensor

READ: object
IS_INITIALIZED: object
WRITE: object
ADD: object
SUBTRACT: object
SCATTER: object
ADVANCE_KEY: object

def new_handle(name: str, element: Kind | None) -> EagerTensor: ...
