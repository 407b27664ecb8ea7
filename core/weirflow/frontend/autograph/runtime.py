"""All that converted code refers to, as attributes of the name `_ag_`."""
# ruff: noqa: F401

from builtins import AssertionError, BaseException

from weirflow.frontend.autograph.calls import callee
from weirflow.frontend.autograph.control import (
    Catching,
    comprehension,
    for_,
    if_,
    raising,
    result,
    while_,
)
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
