SMALL: int
