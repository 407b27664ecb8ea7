"""`random.Generator`: a random stream whose state is a variable."""

from __future__ import annotations

import enum
import operator
import os
from typing import Any

import numpy as np

import weirflow as wf
from weirflow.frontend.locks import new_lock
from weirflow.ir.dtypes import float32, int32, int64, uint64
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops

# What one draw adds to the counter. It is large, so that nearby states give unrelated streams.
_STEP = np.array([0x1E3779B97F4A7C15, 0, 0], np.int64)

_making_global = new_lock()


class Algorithm(enum.Enum):
    """weirflow has only Philox, and refuses THREEFRY."""

    PHILOX = 1
    THREEFRY = 2
    AUTO_SELECT = 3


def _check_algorithm(alg: Any) -> None:
    if getattr(alg, "value", alg) not in (None, "philox", "auto_select", 1, 3):
        raise ValueError(f"The only random algorithm is 'philox', but {alg!r} was asked for.")


def _as_state(values: Any) -> Any:
    """Three int64s. Larger numbers wrap around."""
    if wf.is_tensor(values):
        return wf.ensure_shape(wf.cast(values, int64), [3])
    if np.shape(values) != (3,):
        raise ValueError(f"A generator's state is three integers, not {values!r}.")
    return np.array([operator.index(value) % 2**64 for value in values], np.uint64).view(np.int64)


def create_rng_state(seed: Any, alg: Any) -> Any:
    """The state that `Generator.from_seed` starts in: two words of counter, and the key."""
    _check_algorithm(alg)
    if wf.is_tensor(seed):
        words = wf.concat([wf.zeros([3], int64), wf.reshape(wf.cast(seed, int64), [-1])[:3]], 0)
        return _as_state(words[-3:])
    if np.ndim(seed) == 0:
        number = operator.index(seed)
        return _as_state([number >> 64, number >> 128, number])
    return _as_state([0, 0, 0, *list(seed)[:3]][-3:])


def _from_key_counter(key: Any, counter: Any) -> Any:
    if wf.is_tensor(key) or wf.is_tensor(counter):
        return wf.concat([wf.cast(counter, int64), [wf.cast(key, int64)]], 0)
    return [*counter, key]


class Generator(wf.Module):
    """A stream of random numbers that gives the same draws eagerly and in graphs.

    Make one with `from_seed`. Its `state` is a variable, so `wf.function` sees it advance.
    """

    def __init__(
        self, copy_from: Generator | None = None, state: Any = None, alg: Any = None
    ) -> None:
        super().__init__()
        _check_algorithm(alg)
        if (copy_from is None) == (state is None):
            raise ValueError("Give either copy_from or state, or use Generator.from_seed.")
        if isinstance(state, wf.Variable):
            if state.dtype is not int64 or state.dims != (3,):
                raise ValueError(f"A generator's state is three int64s, not {state!r}.")
            self.state = state
        else:
            start = _as_state(state if copy_from is None else copy_from.state)
            self.state = wf.Variable(start, trainable=False, name="StateVar")

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Generator:
        """A generator with this state."""
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Generator:
        """A generator for an integer, or a vector of up to three."""
        return cls(state=create_rng_state(seed, alg))

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Generator:
        """A generator that the operating system seeds."""
        return cls(state=np.frombuffer(os.urandom(24), np.int64), alg=alg)

    @classmethod
    def from_key_counter(cls, key: Any, counter: Any, alg: Any) -> Generator:
        """A generator with this key and counter."""
        return cls(state=_from_key_counter(key, counter), alg=alg)

    def reset(self, state: Any) -> None:
        """Go on from this state."""
        self.state.assign(_as_state(state))

    def reset_from_seed(self, seed: Any) -> None:
        """Start again, as `from_seed` would."""
        self.reset(create_rng_state(seed, None))

    def reset_from_key_counter(self, key: Any, counter: Any) -> None:
        """Go on from this key and counter."""
        self.reset(_from_key_counter(key, counter))

    @property
    def algorithm(self) -> int:
        """The number of `Algorithm.PHILOX`, which is the only one."""
        return Algorithm.PHILOX.value

    @property
    def key(self) -> Tensor:
        """The part of the state that draws leave alone."""
        return self.state[2]

    def skip(self, delta: Any) -> Tensor:
        """Advance as `delta` draws would, whatever their sizes. Returns the state before."""
        step = wf.cast(delta, int64) * _STEP
        return self._advance(step) - step

    def _advance(self, step: Any) -> Tensor:
        return self.state._in_turn(ops._AddAndRead, step)

    def _next_seed(self) -> Tensor:
        low, high, key = wf.unstack(self._advance(_STEP), 3)
        return wf.stack([wf.bitwise.bitwise_xor(key, high), low])

    def normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = float32,
        name: str | None = None,
    ) -> Tensor:
        """Normal values."""
        return wf.random.stateless_normal(shape, self._next_seed(), mean, stddev, dtype, name)

    def truncated_normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = float32,
        name: str | None = None,
    ) -> Tensor:
        """Normal values within two deviations of the mean."""
        seed = self._next_seed()
        return wf.random.stateless_truncated_normal(shape, seed, mean, stddev, dtype, name)

    def uniform(
        self,
        shape: Any,
        minval: Any = 0,
        maxval: Any = None,
        dtype: Any = float32,
        name: str | None = None,
    ) -> Tensor:
        """Uniform values in [minval, maxval)."""
        return wf.random.stateless_uniform(shape, self._next_seed(), minval, maxval, dtype, name)

    def uniform_full_int(self, shape: Any, dtype: Any = uint64, name: str | None = None) -> Tensor:
        """Integers whose every bit is random."""
        return self.uniform(shape, None, None, dtype, name)

    def binomial(
        self, shape: Any, counts: Any, probs: Any, dtype: Any = int32, name: str | None = None
    ) -> Tensor:
        """The number of successes in `counts` trials."""
        return wf.random.stateless_binomial(shape, self._next_seed(), counts, probs, dtype, name)

    def make_seeds(self, count: Any = 1) -> Tensor:
        """Seeds for stateless functions, as the columns of a matrix."""
        return self.uniform_full_int([2, count], int64)

    def split(self, count: int = 1) -> list[Generator]:
        """Independent generators."""
        return [
            Generator(state=row) for row in wf.unstack(self.uniform_full_int([count, 3], int64))
        ]


_global: Generator | None = None


def get_global_generator() -> Generator:
    """The process's generator. It starts in an unpredictable state."""
    global _global
    if _global is None:
        with _making_global, wf.init_scope():
            _global = _global or Generator.from_non_deterministic_state()
    return _global


def set_global_generator(generator: Generator) -> None:
    """Replace the process's generator. Functions that are already traced keep the old one."""
    global _global
    _global = generator
