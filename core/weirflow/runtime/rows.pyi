from weirflow.runtime.kernel import Kernel

OPERANDS: int
RUN_IN_BLOCKS: object

def address_of(kernel: Kernel | None) -> int: ...
