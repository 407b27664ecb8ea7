import enum

class Role(enum.IntEnum):
    KERNEL = 0
    FORWARD = 1
    TRIGGER = 2
    SWITCH = 3
    MERGE = 4
    ENTER = 5
    EXIT = 6
    NEXT_ITERATION = 7
    FETCH = 8
    SEND = 9
    RECV = 10
