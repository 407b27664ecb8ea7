ISA: str
ISA_NAMES: tuple[str, ...]
