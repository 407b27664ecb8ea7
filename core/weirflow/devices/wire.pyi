from typing import Any, final

from weirflow.runtime.values import EagerTensor

def pack(
    run: int,
    says: int,
    fingerprint: int,
    key: int,
    path: tuple[int, ...],
    value: EagerTensor | None,
) -> list[Any]: ...
@final
class Message:
    peer: int
    run: int
    says: int
    fingerprint: int
    key: int
    path: tuple[int, ...]
    value: EagerTensor | None
