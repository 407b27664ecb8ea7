"""All that converted code refers to, as attributes of the name `_ag_`."""

from builtins import AssertionError, BaseException

from weirflow.frontend.autograph.calls import callee
from weirflow.frontend.autograph.control import Catching, for_, if_, raising, result, while_
from weirflow.frontend.autograph.operators import (
    and_,
    binary,
    bind,
    choose,
    compare,
    get_item,
    is_,
    is_sequence,
    not_,
    or_,
    printable,
    truth,
    unary,
)
from weirflow.frontend.autograph.values import NOTHING, fixed, load

__all__ = [
    "NOTHING", "AssertionError", "BaseException", "Catching", "and_", "binary", "bind", "callee",
    "choose", "compare", "fixed", "for_", "get_item", "if_", "is_", "is_sequence", "load", "not_",
    "or_", "printable", "raising", "result", "truth", "unary", "while_",
]  # fmt: skip
