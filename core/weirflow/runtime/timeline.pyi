from typing import final
from weirflow.runtime.kernel import Kernel

START: Kernel

def now() -> tuple[int, int]: ...

@final
class Timeline:
    dropped: int
    def __init__(self, calls_each: int, most: int) -> None: ...
    def close(self) -> list[tuple[int, int, int, int, tuple[int, ...]]]: ...

@final
class Probe(Kernel):
    number: int
    calls: int
    nanoseconds: int
    def __init__(self, timeline: Timeline) -> None: ...
    def stop(self, started: tuple[int, int]) -> None: ...
