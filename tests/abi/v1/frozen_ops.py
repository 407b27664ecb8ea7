"""The Python half of the frozen package."""

import frozen_native
import numpy as np

from weirflow.extend import Sample, op, ops


@op("ScaleRows(x: float32, factors: float32, *, offset: float = 0.0) -> y: float32")
def scale_rows(node):
    return node.inputs[0].dims


@op("SplitOff(x: int64, start: int32, *, mark: int) -> tail: int64, marked: int64")
def split_off(node):
    return [[None], node.inputs[0].dims]


@op("Starting(words: string, *, letter: str) -> found: string")
def starting(node):
    return [None]


scale_rows.native(frozen_native.scale_rows)
scale_rows.reference(lambda x, factors, offset: x * factors + offset)
split_off.native(frozen_native.split_off)
split_off.reference(lambda x, start, mark: (x[start:], np.array([mark, *x[1:]])))
starting.native(frozen_native.starting)
starting.reference(lambda words, letter: np.array([w for w in words if w[:1] == b"a"], object))


@scale_rows.gradient
def _(node, dy):
    x, factors = node.inputs
    return [scale_rows(dy, factors), ops.Sum(dy * x, 0)]


@scale_rows.samples
def _(draw):
    yield Sample(draw(2, 3), draw(3), offset=0.5)
    yield Sample(draw(0, 3), draw(3))
    yield Sample(draw(600, 500), draw(500), gradient=False, tolerance=10)
    yield Sample(draw(2, 3), draw(2), fails=True)


@split_off.samples
def _(draw):
    yield from (Sample(np.arange(n), start, mark=-7) for n in (3, 5000) for start in (0, 2))
    yield Sample(np.arange(3), 3, mark=0, fails=True)


@starting.samples
def _(draw):
    yield Sample(["ant", "", "bee", "a\0b"], letter="a")
    yield Sample(["bee"], letter="a")
