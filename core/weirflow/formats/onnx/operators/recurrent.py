"""RNN, GRU and LSTM. Each is a cell that one loop runs over time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import weirflow as wf
from weirflow.formats.onnx.operators import activations as library
from weirflow.formats.onnx.operators.control_flow import repeat
from weirflow.formats.onnx.static import Tensor, known_dims, size_of, vector
from weirflow.formats.onnx.table import operator

Direction = Literal["forward", "reverse", "bidirectional"]
Activation = Callable[[Tensor], Tensor]
# From the input's share of the gates and the states, the new states. The first is the output.
Cell = Callable[..., list[Tensor]]


def _affine(x: Tensor, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


def _scaled_tanh(x: Tensor, alpha: float = 1.0, beta: float = 1.0) -> Tensor:
    return alpha * wf.tanh(beta * x)


def _clipped(function: Activation, bound: float) -> Activation:
    return lambda x: function(wf.clip_by_value(x, -bound, bound))


# Each activation, and the parameters that it takes from the node's lists.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    "relu": (lambda x: wf.nn.relu(x), ()),
    "tanh": (lambda x: wf.tanh(x), ()),
    "sigmoid": (lambda x: wf.sigmoid(x), ()),
    "softsign": (lambda x: wf.nn.softsign(x), ()),
    "softplus": (lambda x: wf.nn.softplus(x), ()),
    "affine": (_affine, ("alpha", "beta")),
    "scaledtanh": (_scaled_tanh, ("alpha", "beta")),
    "hardsigmoid": (library.hard_sigmoid, ("alpha", "beta")),
    "leakyrelu": (library.leaky_relu, ("alpha",)),
    "thresholdedrelu": (library.thresholded_relu, ("alpha",)),
    "elu": (library.elu, ("alpha",)),
}


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> Iterator[Activation]:
    left = {"alpha": list(alphas), "beta": list(betas)}
    for name in names:
        if name.lower() not in _ACTIVATIONS:
            raise ValueError(f"ONNX has no activation {name!r}.")
        function, wanted = _ACTIVATIONS[name.lower()]
        yield functools.partial(function, **{key: left[key].pop(0) for key in wanted if left[key]})


def _run_layer(
    make_cell: Callable[..., tuple[Cell, Tensor]],
    defaults: list[str],
    inputs: tuple[Tensor, Tensor, Tensor, Tensor, Tensor],
    initial: list[Tensor],
    *,
    direction: Direction,
    layout: int,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    hidden_size: int | None = None,
) -> tuple[Tensor, ...]:
    """`make_cell` gives one direction's cell, and the bias to add to the input's share."""
    x, w, r, bias, lengths = inputs
    count, gates, hidden = known_dims(r)
    if count != (2 if direction == "bidirectional" else 1) or hidden_size not in (None, hidden):
        raise ValueError(
            f"weights of shape {list(r.dims)} don't fit its direction and hidden_size."
        )
    functions = list(
        _activations(activations or defaults * count, activation_alpha, activation_beta)
    )
    if clip is not None:  # It holds for the gates, and not for what an LSTM makes of its cell.
        functions = [
            f if i % len(defaults) == 2 else _clipped(f, clip) for i, f in enumerate(functions)
        ]
    x = wf.transpose(x, [1, 0, 2]) if layout else x
    bias = wf.zeros([count, 2 * gates], x.dtype) if bias is None else bias
    zeros = wf.zeros(vector([size_of(x, 1), hidden]), x.dtype)
    runs = []
    for i in range(count):
        own = functions[i * len(defaults) : (i + 1) * len(defaults)]
        cell, offset = make_cell(i, r[i], bias[i, :gates], bias[i, gates:], *own)
        states = [zeros if s is None else s[:, i] if layout else s[i] for s in initial]
        shares = wf.matmul(x, w[i], transpose_b=True) + offset
        runs.append(_over_time(cell, shares, states, lengths, direction == "reverse" or i == 1))
    y, *finals = zip(*runs, strict=True)
    outputs = wf.transpose(wf.stack(y, 1), [2, 0, 1, 3]) if layout else wf.stack(y, 1)
    return outputs, *[wf.stack(final, layout) for final in finals]


def _over_time(
    cell: Cell, shares: Tensor, initial: list[Tensor], lengths: Tensor, backwards: bool
) -> list[Tensor]:
    """Every step's output, and the last states. Past its length, a sequence gives zeros."""

    def step(time: Tensor, states: list[Tensor]) -> tuple[Any, list[Tensor], list[Tensor]]:
        time = size_of(shares, 0) - 1 - time if backwards else time
        new = cell(wf.gather(shares, time), *states)
        if lengths is None:
            return True, new, new[:1]
        is_live = time < wf.cast(lengths, wf.int64)[:, None]
        kept = [wf.where(is_live, *pair) for pair in zip(new, states, strict=True)]
        return True, kept, [wf.where(is_live, new[0], wf.zeros_like(new[0]))]

    states, (y,) = repeat(step, size_of(shares, 0), True, initial, initial[:1])
    return [wf.reverse(y, [0]) if backwards else y, *states]


@operator("RNN")
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    h: Tensor = None,
    *,
    direction: Direction = "forward",
    layout: Literal[0, 1] = 0,
    **options: Any,
) -> tuple[Tensor, ...]:
    def make_cell(_: int, r: Tensor, wb: Tensor, rb: Tensor, f: Activation) -> tuple[Cell, Tensor]:
        return lambda share, h: [f(share + wf.matmul(h, r, transpose_b=True))], wb + rb

    options |= {"direction": direction, "layout": layout}
    return _run_layer(make_cell, ["Tanh"], (x, w, r, bias, lengths), [h], **options)


@operator("GRU")
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    h: Tensor = None,
    *,
    direction: Direction = "forward",
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
    **options: Any,
) -> tuple[Tensor, ...]:
    def make_cell(
        _: int, r: Tensor, wb: Tensor, rb: Tensor, f: Activation, g: Activation
    ) -> tuple[Cell, Tensor]:
        sizes = [2 * r.dims[1], r.dims[1]]
        (r_gates, r_new), (rb_gates, rb_new) = wf.split(r, sizes), wf.split(rb, sizes)

        def cell(share: Tensor, h: Tensor) -> list[Tensor]:
            gates, new = wf.split(share, sizes, 1)
            update, reset = wf.split(f(gates + wf.matmul(h, r_gates, transpose_b=True)), 2, 1)
            if linear_before_reset:
                new += reset * (wf.matmul(h, r_new, transpose_b=True) + rb_new)
            else:
                new += wf.matmul(reset * h, r_new, transpose_b=True) + rb_new
            return [(1 - update) * g(new) + update * h]

        return cell, wb + wf.concat([rb_gates, wf.zeros_like(rb_new)], 0)

    options |= {"direction": direction, "layout": layout}
    return _run_layer(make_cell, ["Sigmoid", "Tanh"], (x, w, r, bias, lengths), [h], **options)


@operator("LSTM")
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor = None,
    lengths: Tensor = None,
    h: Tensor = None,
    c: Tensor = None,
    peepholes: Tensor = None,
    *,
    direction: Direction = "forward",
    layout: Literal[0, 1] = 0,
    input_forget: int = 0,
    **options: Any,
) -> tuple[Tensor, ...]:
    def make_cell(
        index: int, r: Tensor, wb: Tensor, rb: Tensor, f: Activation, g: Activation, out: Activation
    ) -> tuple[Cell, Tensor]:
        peeks = None if peepholes is None else wf.split(peepholes[index], 3)

        def cell(share: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
            write, show, keep, new = wf.split(share + wf.matmul(h, r, transpose_b=True), 4, 1)
            if peeks:
                write, keep = write + peeks[0] * c, keep + peeks[2] * c
            write = f(write)
            c = (1 - write if input_forget else f(keep)) * c + write * g(new)
            return [f(show + peeks[1] * c if peeks else show) * out(c), c]

        return cell, wb + rb

    options |= {"direction": direction, "layout": layout}
    defaults = ["Sigmoid", "Tanh", "Tanh"]
    return _run_layer(make_cell, defaults, (x, w, r, bias, lengths), [h, c], **options)
