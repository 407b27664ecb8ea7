"""The random ops that GraphDefs hold, each in terms of the stateless ones.

weirflow's own functions never make these.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from weirflow.extend import (
    DATA,
    FLOATS,
    INDICES,
    Dims,
    Draw,
    DType,
    Node,
    Op,
    Sample,
    Tensor,
    Traits,
    constant_value,
    int64,
    op,
    ops,
    random_key,
    uint64,
)
from weirflow_ops.random import basic, choices, distributions

_SEEDS = "seed: int = 0, seed2: int = 0"
_STATEFUL = Traits(stateful=True)
_KEYED = "key: uint64, counter: uint64, alg: int32"
_KEYS = (np.array([3], np.uint64), np.array([2**63, 5], np.uint64), 1)


def _fresh_key(node: Node) -> Tensor:
    """Seeds of zero mean none."""
    return random_key((node.attrs["seed"] * 0x9E3779B1 + node.attrs["seed2"]) % 2**63 or None)


def _as_seed(key: Tensor, counter: Tensor) -> Tensor:
    key, counter = ops.Cast(key, DstT=int64), ops.Cast(counter, DstT=int64)
    return ops.Pack([ops.BitwiseXor(key[0], counter[1]), counter[0]])


def _check_algorithm(alg: Tensor) -> None:
    if (value := constant_value(alg)) is not None:
        basic.check_algorithm(value.tolist())


def _shaped(signature: str, plain: Op, types: dict[str, Sequence[DType]], stateful: bool) -> Op:
    """An op that draws what `plain` draws, in the shape that is its first input."""

    def dims(node: Node) -> Dims:
        if not stateful:
            _check_algorithm(node.inputs[3])
        return basic.requested_dims(node.inputs[0])

    seeded = "a fresh seed on each run" if stateful else "a key and a counter for a seed"
    dims.__doc__ = f"{plain.name}, with {seeded}."
    definition = op(signature, types=types, traits=Traits(stateful=stateful))(dims)
    definition.no_gradient()
    return definition


def _define_stateful(name: str, plain: Op) -> None:
    signature = f"{name}(shape: T, *, dtype: type, {_SEEDS}) -> output: dtype"
    definition = _shaped(signature, plain, {"dtype": FLOATS, "T": INDICES}, stateful=True)

    @definition.composite
    def _(node: Node) -> Tensor:
        return plain(node.inputs[0], _fresh_key(node), dtype=node.attrs["dtype"])

    @definition.samples
    def _(draw: Draw) -> Iterator[Sample]:
        yield Sample([2, 3], dtype=draw.dtype)
        yield Sample([0], dtype=draw.dtype, seed=1, seed2=2)


def _define_keyed(plain: Op) -> None:
    dtypes = plain.signature.types["dtype"]
    bounded = len(plain.signature.inputs) > 2
    rest = "minval: dtype, maxval: dtype" if bounded else f"*, dtype: type = {dtypes[0].name}"
    signature = f"{plain.name}V2(shape: Tshape, {_KEYED}, {rest}) -> output: dtype"
    definition = _shaped(signature, plain, {"dtype": dtypes, "Tshape": INDICES}, stateful=False)

    @definition.composite
    def _(node: Node) -> Tensor:
        shape, key, counter, _, *bounds = node.inputs
        attrs = {} if bounded else {"dtype": node.attrs["dtype"]}
        return plain(shape, _as_seed(key, counter), *bounds, **attrs)

    @definition.samples
    def _(draw: Draw) -> Iterator[Sample]:
        if bounded:
            yield Sample([2, 3], *_KEYS, draw.array(1), draw.array(9))
        else:
            yield Sample([2, 3], *_KEYS, dtype=draw.dtype)


_define_stateful("RandomUniform", basic.uniform_op)
_define_stateful("RandomStandardNormal", basic.normal_op)
_define_stateful("TruncatedNormal", basic.truncated_normal_op)
_define_keyed(basic.uniform_op)
_define_keyed(basic.normal_op)
_define_keyed(basic.truncated_normal_op)
_define_keyed(basic.uniform_int_op)
_define_keyed(basic.full_int_op)


def _with_samples(definition: Op, inputs: Callable[[Draw], Sequence[object]]) -> None:
    definition.samples(lambda draw: [Sample(*inputs(draw))])


@op(
    "StatelessRandomGetKeyCounter(seed: Tseed) -> key: uint64, counter: uint64",
    types={"Tseed": INDICES},
)
def key_counter_op(node: Node) -> list[Dims]:
    """The key and counter that stand for a seed."""
    basic.check_seed(node.inputs[0])
    return [(1,), (2,)]


@key_counter_op.composite
def _(node: Node) -> list[Tensor]:
    seed = ops.Cast(node.inputs[0], DstT=int64)
    return [ops.Cast(part, DstT=uint64) for part in (seed[:1], seed[1] * np.array([1, 0]))]


_with_samples(key_counter_op, lambda draw: [draw(2)])


@op(f"StatelessShuffle(value: T, {_KEYED}) -> output: T", types={"T": DATA})
def keyed_shuffle_op(node: Node) -> Dims:
    """The rows in an order that depends only on the key and the counter."""
    _check_algorithm(node.inputs[3])
    return node.inputs[0].dims


@keyed_shuffle_op.composite
def _(node: Node) -> Tensor:
    return choices.stateless_shuffle(node.inputs[0], _as_seed(*node.inputs[1:3]))


_with_samples(keyed_shuffle_op, lambda draw: [draw(4, 2), *_KEYS])


@op(f"RandomShuffle(value: T, *, {_SEEDS}) -> output: T", types={"T": DATA}, traits=_STATEFUL)
def shuffle_op(node: Node) -> Dims:
    """The rows in a fresh order on each run."""
    return node.inputs[0].dims


@shuffle_op.composite
def _(node: Node) -> Tensor:
    return choices.stateless_shuffle(node.inputs[0], _fresh_key(node))


@shuffle_op.gradient
def _(node: Node, dy: Tensor) -> None:
    # The composite's gradient would draw another order.
    raise LookupError("RandomShuffle has no gradient. wf.random.shuffle makes ops that do.")


_with_samples(shuffle_op, lambda draw: [draw(4, 2)])


@op(
    f"Multinomial(logits: T, num_samples: int32, *, {_SEEDS}, output_dtype: type = int64)"
    " -> output: output_dtype",
    types={"T": FLOATS, "output_dtype": INDICES},
    traits=_STATEFUL,
)
def multinomial_op(node: Node) -> Dims:
    """StatelessMultinomial, with a fresh seed on each run."""
    return choices.categorical_dims(*node.inputs)


@multinomial_op.composite
def _(node: Node) -> Tensor:
    dtype = node.attrs["output_dtype"]
    return choices.multinomial_op(*node.inputs, _fresh_key(node), output_dtype=dtype)


multinomial_op.no_gradient()
_with_samples(multinomial_op, lambda draw: [draw(2, 3), 4])


def _dims_for_each(node: Node) -> Dims:
    outer, inner = basic.requested_dims(node.inputs[0]), node.inputs[1].dims
    return None if outer is None or inner is None else outer + inner


@op(
    f"RandomGamma(shape: S, alpha: T, *, {_SEEDS}) -> output: T",
    types={"T": FLOATS, "S": INDICES},
    traits=_STATEFUL,
)
def gamma_op(node: Node) -> Dims:
    """`shape` fresh gamma values for each element of `alpha`."""
    return _dims_for_each(node)


@gamma_op.composite
def _(node: Node) -> Tensor:
    whole = distributions.followed_by(*node.inputs)
    return distributions.gamma_op(whole, _fresh_key(node), node.inputs[1])


@gamma_op.gradient
def _(node: Node, dy: Tensor) -> list[Tensor | None]:
    return [None, distributions.by_alpha(dy, node.inputs[1], node.outputs[0])]


_with_samples(gamma_op, lambda draw: [[2], draw(3, low=0.1)])


@op(
    f"RandomPoissonV2(shape: S, rate: R, *, {_SEEDS}, dtype: type = int64) -> output: dtype",
    types={"R": distributions.COUNTS, "S": INDICES, "dtype": distributions.COUNTS},
    traits=_STATEFUL,
)
def poisson_op(node: Node) -> Dims:
    """`shape` fresh Poisson counts for each element of `rate`."""
    return _dims_for_each(node)


@poisson_op.composite
def _(node: Node) -> Tensor:
    whole, dtype = distributions.followed_by(*node.inputs), node.attrs["dtype"]
    return distributions.poisson_op(whole, _fresh_key(node), node.inputs[1], dtype=dtype)


poisson_op.no_gradient()
_with_samples(poisson_op, lambda draw: [[2], draw(3, low=0.1)])
