from typing import final

@final
class Keeper:
    def __init__(self, content: object) -> None: ...
