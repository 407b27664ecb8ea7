"""`compat.v1.losses`: weighted losses that add themselves to a collection."""

from __future__ import annotations

from typing import Any

import weirflow as wf
from weirflow.frontend.v1.collections import GraphKeys, add_to_collection, get_collection
from weirflow.ir.tensor import Tensor


class Reduction:
    """How the weighted losses of the elements become one number."""

    NONE = "none"
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"


_LOSSES, _USUAL = GraphKeys.LOSSES, Reduction.SUM_BY_NONZERO_WEIGHTS


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """Weigh the losses and reduce them. `weights` is a scalar, or has the losses' rank."""
    with wf.name_scope(scope or "weighted_loss"):
        losses = wf.convert_to_tensor(losses)
        dtype = losses.dtype
        if dtype.is_integer or dtype.size == 2:  # Too narrow for a weight, a sum or a count.
            losses = wf.cast(losses, wf.float64 if dtype.is_integer else wf.float32)
        weights = wf.cast(weights, losses.dtype)
        if weights.ndim and losses.ndim is not None and weights.ndim != losses.ndim:
            raise ValueError(f"Weights of shape {weights.shape} do not fit losses {losses.shape}.")
        weights = wf.broadcast_to(weights, wf.shape(losses))
        loss = losses * weights
        if reduction != Reduction.NONE:
            loss = wf.reduce_sum(loss)
        if reduction not in (Reduction.NONE, Reduction.SUM):
            loss = wf.math.divide_no_nan(loss, wf.cast(_count(weights, reduction), loss.dtype))
        loss = wf.cast(loss, dtype) if loss.dtype is not dtype else loss
        add_loss(loss, loss_collection)
        return loss


def _count(weights: Tensor, reduction: str) -> Tensor:
    if reduction == Reduction.MEAN:
        return wf.reduce_sum(weights)
    if reduction == Reduction.SUM_OVER_BATCH_SIZE:
        return wf.size(weights)
    if reduction == Reduction.SUM_BY_NONZERO_WEIGHTS:
        return wf.math.count_nonzero(weights)
    raise ValueError(f"{reduction!r} is not one of the values of losses.Reduction.")


def _paired(labels: Any, predictions: Any) -> tuple[Tensor, Tensor]:
    predictions = wf.convert_to_tensor(predictions)
    if not predictions.dtype.is_floating:
        predictions = wf.cast(predictions, wf.float32)
    labels = wf.cast(labels, predictions.dtype)
    labels.shape.assert_is_compatible_with(predictions.shape)
    return labels, predictions


def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The absolute errors, weighed and reduced."""
    errors = wf.abs(wf.subtract(*_paired(labels, predictions)))
    return compute_weighted_loss(errors, weights, scope, loss_collection, reduction)


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The squared errors, weighed and reduced."""
    errors = wf.math.squared_difference(*_paired(labels, predictions))
    return compute_weighted_loss(errors, weights, scope, loss_collection, reduction)


def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: float = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """A loss that is quadratic for errors up to `delta`, and linear beyond."""
    size = wf.abs(wf.subtract(*_paired(labels, predictions)))
    near = wf.minimum(size, delta)
    errors = 0.5 * near * near + delta * (size - near)
    return compute_weighted_loss(errors, weights, scope, loss_collection, reduction)


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The cross-entropy of independent yes-or-no labels."""
    labels, logits = _paired(multi_class_labels, logits)
    labels = labels * (1 - label_smoothing) + 0.5 * label_smoothing
    errors = wf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)
    return compute_weighted_loss(errors, weights, scope, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: float = 0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The cross-entropy of one-hot labels."""
    labels, logits = _paired(onehot_labels, logits)
    if label_smoothing:
        classes = wf.cast(wf.shape(labels)[-1], labels.dtype)
        labels = labels * (1 - label_smoothing) + label_smoothing / classes
    errors = wf.nn.softmax_cross_entropy_with_logits(wf.stop_gradient(labels), logits)
    return compute_weighted_loss(errors, weights, scope, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = _LOSSES,
    reduction: str = _USUAL,
) -> Tensor:
    """The cross-entropy of labels that are class numbers. They may have a last axis of size 1."""
    logits = wf.convert_to_tensor(logits)
    labels, weights = (
        wf.squeeze(x, -1) if x.ndim and x.ndim == logits.ndim else x
        for x in map(wf.convert_to_tensor, (labels, weights))
    )
    errors = wf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    return compute_weighted_loss(errors, weights, scope, loss_collection, reduction)


def add_loss(loss: Tensor, loss_collection: str | None = _LOSSES) -> None:
    """Add a loss to the collection, if a graph is being built."""
    if loss_collection and not wf.executing_eagerly():
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = _LOSSES) -> list[Tensor]:
    """The losses that have been added."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    """What the variables' regularizers gave."""
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(
    scope: str | None = None, name: str = "total_regularization_loss"
) -> Tensor:
    """The sum of `get_regularization_losses`."""
    return wf.add_n(get_regularization_losses(scope) or [wf.constant(0.0)], name=name)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """The sum of all losses."""
    penalties = get_regularization_losses(scope) if add_regularization_losses else []
    return wf.add_n(get_losses(scope) + penalties, name=name)
