"""`einsum` and `tensordot`, as transposes, reshapes and matrix products."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    NUMBERS,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    constant_value,
    control_dependencies,
    convert_to_tensor,
    convert_together,
    int32,
    normalize_axis,
    op,
    ops,
    shape_of,
)
from weirflow_ops.dense.equations import ELLIPSIS, Equation, Label
from weirflow_ops.dense.products import matmul
from weirflow_ops.dense.sizes import Size, named, product, reshape, sizes_of


class Term:
    """A tensor with a label for each axis."""

    def __init__(self, tensor: Tensor, labels: Sequence[Label]) -> None:
        self.tensor, self.labels = tensor, list(labels)

    @functools.cached_property
    def _sizes(self) -> list[Size]:
        return sizes_of(self.tensor, len(self.labels))

    def sizes(self, labels: Sequence[Label]) -> list[Size]:
        return [self._sizes[self.labels.index(label)] for label in labels]

    def arranged(self, labels: Sequence[Label]) -> Tensor:
        """The tensor with its axes in this order."""
        if self.labels == list(labels):
            return self.tensor
        return ops.Transpose(self.tensor, [self.labels.index(label) for label in labels])

    def without_repeats(self) -> Term:
        """The diagonal along the axes that share a label."""
        for first, second in itertools.combinations(range(len(self.labels)), 2):
            if self.labels[first] == self.labels[second]:
                others = [axis for axis in range(len(self.labels)) if axis not in (first, second)]
                size = self._sizes[first]
                x = ops.Transpose(self.tensor, [*others, first, second])
                x = _checked(x, size, self._sizes[second])
                x = reshape(x, [*(self._sizes[axis] for axis in others), size * size])
                labels = [self.labels[axis] for axis in (*others, first)]
                return Term(x[..., :: size + 1], labels).without_repeats()
        return self

    def summed_to(self, needed: Collection[Label]) -> Term:
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        kept = [label for label in self.labels if label in needed]
        return Term(ops.Sum(self.tensor, axes), kept) if axes else self

    def as_matrices(
        self, batch: list[Label], rows: list[Label], columns: list[Label]
    ) -> tuple[Tensor, bool]:
        """A batch of matrices, and whether they are transposed, where that saves a copy."""
        is_flipped = batch + rows + columns != self.labels == batch + columns + rows
        if is_flipped:
            rows, columns = columns, rows
        x = self.arranged(batch + rows + columns)
        if len(rows) != 1 or len(columns) != 1:
            matrix = product(self.sizes(rows)), product(self.sizes(columns))
            x = reshape(x, [*self.sizes(batch), *matrix])
        return x, is_flipped


def _checked(x: Tensor, size: Size, other: Size) -> Tensor:
    """`x`, once two sizes have been found equal."""
    if isinstance(size, int) and isinstance(other, int) and size == other:
        return x
    message = ["Axes that are paired up have different sizes:", size, other]
    with control_dependencies([ops.Assert(ops.Equal(size, other), message)]):
        return ops.Identity(x)


def _contract(a: Term, b: Term, needed: Sequence[Label]) -> Term:
    """Multiply two terms, and sum over the labels that both have and that are not needed."""
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in needed]
    inner = [label for label in shared if label not in needed]
    rows, columns = ([label for label in x.labels if label not in shared] for x in (a, b))
    if list(needed) == batch + columns + rows:  # This order saves transposing the result.
        a, b = b, a
    return _multiply(a, b, batch, inner)


def _multiply(a: Term, b: Term, batch: list[Label], inner: list[Label]) -> Term:
    rows, columns = ([label for label in x.labels if label not in batch + inner] for x in (a, b))
    x, flip_x = a.as_matrices(batch, rows, inner)
    y, flip_y = b.as_matrices(batch, inner, columns)
    # MatMul sees only the product of the inner sizes, and broadcasts a batch of one.
    for label in batch + (inner if len(inner) > 1 else []):
        if isinstance(label, str):
            x = _checked(x, *a.sizes([label]), *b.sizes([label]))
    z = matmul(x, y, flip_x, flip_y)
    if len(rows) != 1 or len(columns) != 1:
        leading = sizes_of(z, len(batch) + 2)[:-2] if batch else []
        z = reshape(z, [*leading, *a.sizes(rows), *b.sizes(columns)])
    return Term(z, batch + rows + columns)


def _sum_products(terms: list[Term], output: list[Label]) -> Tensor:
    """Contract the terms two at a time, each time the two with the smallest result."""

    def needed_without(*used: Term) -> list[Label]:
        others = (label for term in terms if term not in used for label in term.labels)
        return list(dict.fromkeys([*output, *others]))

    def result_size(pair: tuple[Term, Term]) -> int:
        sizes = {
            label: size or 100  # Stands for a size that is not known.
            for term in pair
            for label, size in zip(term.labels, term.tensor.dims or (), strict=False)
        }
        return math.prod(sizes.get(label, 1) for label in needed_without(*pair))

    terms = [term.without_repeats() for term in terms]
    terms = [term.summed_to(needed_without(term)) for term in terms]
    while len(terms) > 1:
        a, b = min(itertools.combinations(terms, 2), key=result_size)
        result = _contract(a, b, needed_without(a, b))
        terms = [result, *(term for term in terms if term not in (a, b))]
    return terms[0].arranged(output)


def _with_flat_ellipsis(equation: Equation, inputs: Sequence[Tensor]) -> Tensor:
    """For inputs of unknown rank: broadcast the ellipses, and treat them as one axis."""
    parts = {}
    for index, (term, x) in enumerate(zip(equation.inputs, inputs, strict=True)):
        if ELLIPSIS in term:
            shape, start = shape_of(x), term.index(ELLIPSIS)
            stop = ops.Rank(x) - (len(term) - start - 1)
            parts[index] = shape[:start], shape[start:stop], shape[stop:]
    common = functools.reduce(ops.BroadcastArgs, [middle for _, middle, _ in parts.values()])
    count, inputs = ops.Prod(common, [0], keep_dims=True), list(inputs)
    for index, (before, middle, after) in parts.items():
        ones = ops.Fill(shape_of(common) - shape_of(middle), 1)
        x = ops.Reshape(inputs[index], ops.ConcatV2([before, ones, middle, after], 0))
        x = ops.BroadcastTo(x, ops.ConcatV2([before, common, after], 0))
        inputs[index] = ops.Reshape(x, ops.ConcatV2([before, count, after], 0))
    terms = list(map(_ranked_term, inputs, map(list, equation.inputs)))
    result = _sum_products(terms, list(equation.output))
    if ELLIPSIS not in equation.output:
        return _checked(result, ops.Size(common), 0)
    shape, start = shape_of(result), equation.output.index(ELLIPSIS)
    return ops.Reshape(result, ops.ConcatV2([shape[:start], common, shape[start + 1 :]], 0))


def _ranked_term(x: Tensor, labels: Sequence[Label]) -> Term:
    return Term(ops.EnsureShape(x, shape=[None] * len(labels)) if x.dims is None else x, labels)


def _evaluate(text: str, inputs: Sequence[Tensor]) -> Tensor:
    equation, shapes = Equation.parse(text, len(inputs)), [x.dims for x in inputs]
    equation.output_dims(shapes)
    if (labels := equation.labels(shapes)) is None:
        return _with_flat_ellipsis(equation, inputs)
    return _sum_products(list(map(_ranked_term, inputs, labels[0])), labels[1])


@op("Einsum(inputs: N * T, *, equation: str) -> output: T", types={"T": NUMBERS})
def einsum_op(node: Node) -> Dims:
    """Multiplies tensors, and sums over the axes that the equation's output leaves out."""
    equation = Equation.parse(node.attrs["equation"], len(node.inputs))
    return equation.output_dims([x.dims for x in node.inputs])


@einsum_op.composite
def _(node: Node) -> Tensor:
    return _evaluate(node.attrs["equation"], node.inputs)


@einsum_op.reference
def _(inputs: list[np.ndarray], equation: str) -> np.ndarray:
    dtype = inputs[0].dtype
    wide = [x.astype(np.float32) if dtype.name.endswith("float16") else x for x in inputs]
    return np.asarray(np.einsum(equation, *wide)).astype(dtype)


@einsum_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample([draw(2, 3), draw(3, 2)], equation="ij,jk->ki")
    yield Sample([draw(2, 3, 2)], equation="iji->j")
    yield Sample([draw(2, 1, 1, 2), draw(3, 2, 2)], equation="...ij,...kj->...ik")
    yield Sample([draw(2, 0), draw(0)], equation="ij,j->i")
    yield Sample([draw(), draw(2)], equation=",i->i")
    yield Sample([draw(2, 3), draw(2, 3)], equation="ij,jk->ik", fails=True)


def einsum(
    equation: str, *inputs: Any, optimize: str = "greedy", name: str | None = None
) -> Tensor:
    """Multiplies tensors, and sums over the axes whose labels the output lacks: `ij,jk->ik`.

    Whichever strategy `optimize` names, the inputs are contracted greedily, two at a time.
    """
    if optimize not in ("greedy", "optimal", "branch-2", "branch-all", "auto"):
        raise ValueError(f"`optimize` must name a strategy such as 'greedy', but is {optimize!r}.")
    tensors = convert_together(*inputs)
    try:
        Equation.parse(equation, len(tensors)).output_dims([x.dims for x in tensors])
    except ValueError:  # The op reports it, with the user's line.
        return einsum_op(list(tensors), equation=equation, name=name)
    return named(_evaluate(equation, tensors), name)


def _paired_axes(axes: Any) -> tuple[Any, Any]:
    """The axes of each factor: as arrays if they are known, and otherwise as tensors."""
    if not isinstance(axes, list | tuple):
        axes = convert_to_tensor(axes, dtype_hint=int32)
        if not axes.dtype.is_integer:
            raise TypeError(f"`axes` must be whole numbers, not {axes.dtype.name}.")
        if axes.dims == ():
            if (count := constant_value(axes)) is None:
                return ops.Range(-axes, 0, 1), ops.Range(0, axes, 1)
            if count < 0:
                raise ValueError(f"`axes` cannot be negative, but is {count}.")
            return np.arange(-int(count), 0), np.arange(int(count))
        axes = ops.Unpack(axes, num=2)
    if len(axes) != 2:
        raise ValueError(f"`axes` must be a number or a pair of lists of axes, but is {axes}.")
    tensors = [convert_to_tensor(side, dtype_hint=int32) for side in axes]
    known = [constant_value(side) for side in tensors]
    if known[0] is None or known[1] is None:
        return ops.Reshape(tensors[0], [-1]), ops.Reshape(tensors[1], [-1])
    return known[0].ravel(), known[1].ravel()


def _flattened(x: Tensor, axes: Any) -> tuple[Tensor, Tensor, Tensor]:
    """`x` as a matrix whose columns are these axes, the sizes of the others, and their own."""
    rank, shape = ops.Rank(x), shape_of(x)
    axes = ops.Cast(axes, DstT=int32)
    axes = ops.SelectV2(axes < 0, axes + rank, axes)
    is_free = ops.All(ops.NotEqual(ops.Range(0, rank, 1)[:, None], axes), 1)
    free = ops.Cast(ops.Where(is_free)[:, 0], DstT=int32)
    outer, inner = ops.GatherV2(shape, free, 0), ops.GatherV2(shape, axes, 0)
    x = ops.Transpose(x, ops.ConcatV2([free, axes], 0))
    return reshape(x, [ops.Prod(outer, 0), ops.Prod(inner, 0)]), outer, inner


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """Sums products over pairs of axes, and keeps the others: first those of `a`, then of `b`.

    `axes` is a list of axes for each, or a count of the last of `a` and the first of `b`.
    """
    a, b = convert_together(a, b)
    a_axes, b_axes = _paired_axes(axes)
    if a.dims is None or b.dims is None or not isinstance(a_axes, np.ndarray):
        (x, rows, x_inner), (y, columns, y_inner) = _flattened(a, a_axes), _flattened(b, b_axes)
        x = _checked(x, ops.Sum(ops.Abs(x_inner - y_inner), 0), 0)
        z = matmul(x, y, transpose_b=True)
        return ops.Reshape(z, ops.ConcatV2([rows, columns], 0), name=name)
    left = [normalize_axis(axis, len(a.dims)) for axis in a_axes]
    right = [normalize_axis(axis, len(b.dims)) for axis in b_axes]
    if not len(left) == len(set(left)) == len(right) == len(set(right)):
        raise ValueError(f"`axes` must pair up distinct axes, but lists {left} and {right}.")
    a_labels: list[Label] = [f"a{axis}" for axis in range(len(a.dims))]
    b_labels: list[Label] = [f"b{axis}" for axis in range(len(b.dims))]
    needed = list(b.dims)
    for first, second in zip(left, right, strict=True):
        b_labels[second] = a_labels[first]
        if None not in (a.dims[first], b.dims[second]):
            needed[second] = a.dims[first]
    if len(left) > 1 and tuple(needed) != b.dims:  # For one pair, MatMul refuses it.
        b = ops.EnsureShape(b, shape=needed, name="tensordot")
    inner = [a_labels[axis] for axis in sorted(left)]
    return named(_multiply(Term(a, a_labels), Term(b, b_labels), [], inner).tensor, name)
