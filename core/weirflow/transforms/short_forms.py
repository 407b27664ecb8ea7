"""`grad`, `value_and_grad`, `jvp` and `vjp`: derivatives as functions, spelled as in JAX.

Arguments and results may be nests. A derivative is always a tensor: zeros where nothing connects.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.conversion import convert_to_tensor
from weirflow.ir.origin import at, user_line
from weirflow.ir.shapes import format_dims
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops
from weirflow.transforms.activity import carries_gradient
from weirflow.transforms.cotangents import dense
from weirflow.transforms.forward import ForwardAccumulator
from weirflow.transforms.tape import GradientTape


def _map_tensors(function: Callable[[Any], Any], structure: Any) -> Any:
    """None is an empty part of a nest here, and not a leaf."""
    return nest.map_structure(lambda leaf: None if leaf is None else function(leaf), structure)


def _leaves(structure: Any) -> list[Any]:
    return [leaf for leaf in nest.flatten(structure) if leaf is not None]


def _packed_like(structure: Any, leaves: Sequence[Any]) -> Any:
    remaining = iter(leaves)
    return _map_tensors(lambda _: next(remaining), structure)


def _fresh(what: str, primals: Any) -> Any:
    """A tensor of its own for each leaf, so that no other use of the same value counts as it."""

    def copy(leaf: Any) -> Tensor:
        tensor = convert_to_tensor(leaf)
        if not carries_gradient(tensor):
            raise TypeError(
                f"{what}{at(user_line())} differentiates for floating-point and complex "
                f"arguments, but one is {tensor.dtype.name}.\nPass 1.0 for 1, or use wf.cast."
            )
        return ops.Identity(tensor)

    return _map_tensors(copy, primals)


def _results(what: str, result: Any, has_aux: bool) -> tuple[Any, tuple[Any, ...]]:
    """The value, as tensors, and the auxiliary value in a tuple if there is one."""
    if has_aux and not (isinstance(result, list | tuple) and len(result) == 2):
        raise TypeError(f"{what}{at(user_line())}: with has_aux, return a pair (value, aux).")
    value, *aux = result if has_aux else [result]
    return _map_tensors(convert_to_tensor, value), tuple(aux)


def _check_structure(what: str, primals: Any, directions: Any) -> None:
    try:
        nest.assert_same_structure(primals, directions, check_types=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what}{at(user_line())} must have the same structure.\n{error}") from None


def _positions(what: str, argnums: int | Sequence[int], count: int) -> list[int]:
    numbers = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-count <= number < count for number in numbers):
        raise TypeError(
            f"{what}{at(user_line())}: argnums is {argnums}, but the call has {count} positional "
            "arguments."
        )
    return [number % count for number in numbers]


def _value_and_grad(
    what: str, fun: Callable[..., Any], argnums: Any, has_aux: bool, args: Any, kwargs: Any
) -> tuple[Tensor, tuple[Any, ...], Any]:
    positions = _positions(what, argnums, len(args))
    args = [_fresh(what, x) if index in positions else x for index, x in enumerate(args)]
    primals = args[positions[0]] if isinstance(argnums, int) else tuple(args[i] for i in positions)
    sources = _leaves(primals)
    structure = nest.map_structure(lambda leaf: leaf, primals)  # `fun` may change its argument.
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        value, aux = _results(what, fun(*args, **kwargs), has_aux)
    if not isinstance(value, Tensor) or value.dims not in ((), None) or not value.dtype.is_floating:
        is_tensor = isinstance(value, Tensor)
        found = f"{value.dtype.name} of shape {format_dims(value.dims)}" if is_tensor else value
        raise TypeError(
            f"{what}{at(user_line())} needs a function that gives one floating-point scalar, but "
            f"it gave {found}.\nReduce it, as with wf.reduce_sum; or use has_aux, or wf.vjp."
        )
    gradients = tape.gradient(value, sources, unconnected_gradients="zero")
    return value, aux, _packed_like(structure, list(map(dense, gradients)))


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives `(value, gradient)`, or with `has_aux`, `((value, aux), gradient)`."""

    @functools.wraps(fun)
    def with_value(*args: Any, **kwargs: Any) -> Any:
        value, aux, found = _value_and_grad("value_and_grad", fun, argnums, has_aux, args, kwargs)
        return ((value, *aux) if has_aux else value), found

    return with_value


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of the scalar `fun` for the argument at `argnums`.

    For several positions it gives a tuple. With `has_aux`, `fun` returns `(value, aux)` and the
    result is `(gradient, aux)`.
    """

    @functools.wraps(fun)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        _, aux, found = _value_and_grad("grad", fun, argnums, has_aux, args, kwargs)
        return (found, *aux) if has_aux else found

    return gradient


def jvp(fun: Callable[..., Any], primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    """`(fun(*primals), its derivative along tangents)`, and then `aux` if it has one."""
    if not isinstance(primals, list | tuple) or not isinstance(tangents, list | tuple):
        raise TypeError(f"jvp{at(user_line())} takes primals and tangents as tuples or lists.")
    _check_structure("The primals and tangents of jvp", primals, tangents)
    primals = _fresh("jvp", primals)
    with ForwardAccumulator(_leaves(primals), _leaves(tangents)) as forward:
        value, aux = _results("jvp", fun(*primals), has_aux)
    return value, _map_tensors(lambda y: forward.jvp(y, "zero"), value), *aux


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`(fun(*primals), pull_back)`, and then `aux` if it has one.

    `pull_back` takes a cotangent like the value, and gives a tuple with one for each primal.
    """
    primals = _fresh("vjp", primals)
    sources, structure = _leaves(primals), nest.map_structure(lambda leaf: leaf, primals)
    with GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(sources)
        value, aux = _results("vjp", fun(*primals), has_aux)

    def pull_back(cotangent: Any) -> Any:
        if nest.is_nested(value):
            _check_structure("The value and the cotangent of vjp", value, cotangent)
        seeds = _leaves(cotangent) if nest.is_nested(value) else [cotangent]
        gradients = tape.gradient(_leaves(value), sources, seeds, "zero")
        return _packed_like(structure, list(map(dense, gradients)))

    return value, pull_back, *aux
