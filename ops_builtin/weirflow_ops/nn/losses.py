"""Cross-entropies and other losses."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.extend import (
    FLOATS,
    INDICES,
    Dims,
    Draw,
    Node,
    Sample,
    Tensor,
    broadcast_dims,
    convert_to_tensor,
    dims_of_rank,
    float32,
    float64,
    format_dims,
    is_known,
    merge_dims,
    op,
    ops,
    shape_of,
)
from weirflow_ops.nn import _native
from weirflow_ops.nn.softmax import log_probabilities, log_softmax, through_softmax
from weirflow_ops.reductions.reduce import reduce_sum


def _matching(expected: Dims, labels: Tensor, logits: Tensor) -> Dims:
    try:
        return merge_dims(expected, labels.dims)
    except ValueError:
        raise ValueError(
            f"Logits of shape {format_dims(logits.dims)} need labels of shape "
            f"{format_dims(expected)}, but they have shape {format_dims(labels.dims)}."
        ) from None


@op(
    "SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> loss: T, backprop: T",
    types={"T": FLOATS, "Tlabels": INDICES},
)
def sparse_cross_entropy_op(node: Node) -> list[Dims]:
    """Minus the log-softmax of each row at its label, and the gradient of that."""
    logits, labels = node.inputs
    rows, classes = dims_of_rank(logits.dims, 2, "The logits")
    (rows,) = dims_of_rank(_matching((rows,), labels, logits), 1)
    return [(rows,), (rows, classes)]


sparse_cross_entropy_op.native(_native.sparse_cross_entropy, types={"T": (float32, float64)})


@sparse_cross_entropy_op.kernel(widen=True)
def _(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes = logits.shape[1]
    if (outside := labels[(labels < 0) | (labels >= classes)]).size:
        raise ValueError(f"Label {outside[0]} is out of range for {classes} classes.")
    logs, chosen = log_probabilities(logits), labels[:, None] == np.arange(classes)
    return (0 - logs[chosen]).astype(logits.dtype), (np.exp(logs) - chosen).astype(logits.dtype)


# Only second derivatives reach `backprop`; zeros for it would cost every first one a softmax.
sparse_cross_entropy_op.takes_missing_gradients = True


@sparse_cross_entropy_op.gradient
def _(node: Node, dy: Tensor | None, d_backprop: Tensor | None) -> Tensor | None:
    direct = None if dy is None else ops.ExpandDims(dy, 1) * node.outputs[1]
    if d_backprop is None:
        return direct
    indirect = through_softmax(ops.Softmax(node.inputs[0]), d_backprop)
    return indirect if direct is None else direct + indirect


@sparse_cross_entropy_op.batching
def _(node: Node, batched: Sequence[bool]) -> Any:
    logits, labels = node.inputs
    if not batched[0]:
        logits = ops.BroadcastTo(logits, ops.ConcatV2([shape_of(labels)[:1], shape_of(logits)], 0))
    if not batched[1]:
        labels = ops.BroadcastTo(labels, shape_of(logits)[:2])
    loss, backprop = _on_rows(logits, labels)
    return ops.Reshape(loss, shape_of(labels)), ops.Reshape(backprop, shape_of(logits))


@sparse_cross_entropy_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(3, 4), [0, 3, 1])
    yield Sample(draw(2, 21), np.array([20, 5], np.int64))
    yield Sample(draw(0, 3), np.array([], np.int32))
    yield Sample(draw.array([[200, 0, -200], [0, -np.inf, 1]]), [2, 0], gradient=False)
    for wrong in ([0, 3], [-1, 0], [0], [[0, 0]]):
        yield Sample(draw(2, 3), wrong, fails=True)


def _on_rows(logits: Tensor, labels: Tensor) -> Any:
    flat = ops.Reshape(labels, [-1])
    matrix = ops.Reshape(logits, ops.ConcatV2([shape_of(flat), shape_of(logits)[-1:]], 0))
    return sparse_cross_entropy_op(matrix, flat)


@op(
    "SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> loss: T, backprop: T",
    types={"T": FLOATS},
)
def cross_entropy_op(node: Node) -> list[Dims]:
    """-sum(labels * log_softmax(features)) for each row, and softmax(features) - labels."""
    logits, labels = node.inputs
    dims = dims_of_rank(broadcast_dims(logits.dims, labels.dims), 2, "The logits and labels")
    return [dims[:1], dims]


@cross_entropy_op.composite
def _(node: Node) -> tuple[Tensor, Tensor]:
    logits, labels = node.inputs
    logs = ops.LogSoftmax(logits + ops.ZerosLike(labels))
    return ops.Sum(labels * -logs, 1), ops.Exp(logs) - labels


@cross_entropy_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw(2, 3), draw(2, 3, low=0, high=1))
    yield Sample(draw(2, 3), draw(1, 3, low=0, high=1))
    yield Sample(draw(0, 3), draw(0, 3))
    yield Sample(draw(2, 3), draw(2, 2), fails=True)


@op("L2Loss(t: T) -> output: T", types={"T": FLOATS})
def l2_loss_op(node: Node) -> Dims:
    """Half the sum of the squares."""
    return ()


l2_loss_op.composite(lambda node: reduce_sum(ops.Square(node.inputs[0])) * 0.5)
l2_loss_op.gradient(lambda node, dy: node.inputs[0] * dy)


@l2_loss_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    for shape in ((), (2, 3), (0,)):
        yield Sample(draw(*shape))


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """sum(t ** 2) / 2."""
    return l2_loss_op(t, name=name)


def sparse_softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, name: str | None = None
) -> Tensor:
    """The cross-entropy of softmax(logits), along the last axis, against the classes `labels`."""
    labels, logits = convert_to_tensor(labels), convert_to_tensor(logits)
    if logits.dims == ():
        raise ValueError("The logits must have at least one axis, but are a scalar.")
    if logits.dims is not None and len(logits.dims) == 2:
        return sparse_cross_entropy_op(logits, labels, name=name)[0]
    dims = _matching(None if logits.dims is None else logits.dims[:-1], labels, logits)
    sizes = shape_of(labels)
    if not (is_known(logits.dims) and is_known(labels.dims)):
        # Labels of a wrong shape fail either here or, having grown, in the reshape below.
        labels = ops.BroadcastTo(labels, shape_of(logits)[:-1])
    loss = ops.Reshape(_on_rows(logits, labels)[0], sizes, name=name)
    loss.set_shape(dims)
    return loss


def softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, axis: int | None = -1, name: str | None = None
) -> Tensor:
    """The cross-entropy of softmax(logits), along `axis`, against the probabilities `labels`."""
    logits, axis = convert_to_tensor(logits), -1 if axis is None else axis
    labels = convert_to_tensor(labels, dtype_hint=logits.dtype)
    if labels.dtype is not logits.dtype:
        labels = ops.Cast(labels, DstT=logits.dtype)
    return ops.Sum(labels * -log_softmax(logits, axis), axis, name=name)


def _same_shaped(labels: Any, logits: Any) -> tuple[Tensor, Tensor]:
    if labels is None or logits is None:
        raise ValueError("Give both labels and logits.")
    logits = convert_to_tensor(logits)
    labels = convert_to_tensor(labels, dtype_hint=logits.dtype)
    _matching(logits.dims, labels, logits)
    return labels, logits


def sigmoid_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Tensor:
    """The cross-entropy of each sigmoid(logit) against its own probability in `labels`."""
    return weighted_cross_entropy_with_logits(labels, logits, None, name)


def weighted_cross_entropy_with_logits(
    labels: Any, logits: Any, pos_weight: Any, name: str | None = None
) -> Tensor:
    """`sigmoid_cross_entropy_with_logits`, with the positive class weighted by `pos_weight`."""
    labels, logits = _same_shaped(labels, logits)
    positives = labels if pos_weight is None else labels * pos_weight
    negative_part = (1 - labels) * ops.Softplus(logits)
    return ops.AddV2(positives * ops.Softplus(-logits), negative_part, name=name)


def log_poisson_loss(
    targets: Any, log_input: Any, compute_full_loss: bool = False, name: str | None = None
) -> Tensor:
    """Minus the log-likelihood of the counts `targets` under Poisson rates exp(log_input).

    log(targets!) is left out, or with `compute_full_loss` is Stirling's approximation.
    """
    counts, logs = _same_shaped(targets, log_input)
    fit = counts * logs
    if compute_full_loss:
        exact = (counts >= 0) & (counts <= 1)
        z = ops.SelectV2(exact, 1, counts)
        fit -= ops.SelectV2(exact, 0, z * ops.Log(z) - z + 0.5 * ops.Log(2 * math.pi * z))
    return ops.Sub(ops.Exp(logs), fit, name=name)
