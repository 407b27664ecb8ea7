"""`get_variable` and `variable_scope`: variables that are shared by name."""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import enum
import inspect
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

from weirflow.frontend.conversion import convert_to_tensor
from weirflow.frontend.scopes import executing_eagerly, get_default_graph, init_scope, name_scope
from weirflow.frontend.v1 import initializers
from weirflow.frontend.v1.collections import GraphKeys, add_to_collection, get_collection
from weirflow.frontend.v1.state import Variable
from weirflow.frontend.variable_modes import VariableSynchronization
from weirflow.ir import dtypes
from weirflow.ir.shapes import are_compatible, as_dims, format_dims, is_known


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE


@dataclasses.dataclass(eq=False)
class VariableScope:
    """A prefix for the names of variables, with defaults for `get_variable`."""

    reuse: Any
    name: str = ""
    initializer: Any = None
    regularizer: Any = None
    custom_getter: Any = None
    original_name_scope: str = ""
    dtype: Any = dtypes.float32
    constraint: Any = None

    def reuse_variables(self) -> None:
        """From now on `get_variable` finds variables here, and makes none."""
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        """Set the default initializer of new variables."""
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        """Set the default regularizer of new variables."""
        self.regularizer = regularizer

    def set_custom_getter(self, custom_getter: Any) -> None:
        """Set the function that `get_variable` calls in this scope."""
        self.custom_getter = custom_getter

    def set_dtype(self, dtype: Any) -> None:
        """Set the default dtype of new variables."""
        self.dtype = dtype

    def get_collection(self, name: Any) -> list[Any]:
        """The items of a collection that are in this scope."""
        return get_collection(name, re.escape(self._inside("")))

    def global_variables(self) -> list[Variable]:
        """The global variables in this scope."""
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def trainable_variables(self) -> list[Variable]:
        """The trainable variables in this scope."""
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def local_variables(self) -> list[Variable]:
        """The local variables in this scope."""
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    def _inside(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name


class _Store(threading.local):
    """A graph's named variables, which all threads share, and each thread's place among scopes."""

    def __init__(self, variables: dict[str, Variable]) -> None:
        self.variables = variables
        self.scope = VariableScope(False)
        self.opened: collections.Counter[str] = collections.Counter()


def _store() -> _Store:
    with init_scope():
        return vars(get_default_graph()).setdefault("_variable_store", _Store({}))


def get_variable_scope() -> VariableScope:
    """The innermost variable scope."""
    return _store().scope


@contextlib.contextmanager
def variable_scope(
    name_or_scope: str | VariableScope | None,
    default_name: str | None = None,
    values: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    reuse: Any = None,
    dtype: Any = None,
    use_resource: bool | None = None,
    constraint: Any = None,
    auxiliary_name_scope: bool = True,
) -> Iterator[VariableScope]:
    """Prefix the names that `get_variable` is given, and those of new nodes.

    With `reuse=True` variables must exist already, and with AUTO_REUSE they may. Inner scopes
    inherit that and the other defaults. Given a scope, it goes back into that one.
    """
    _refuse_partitioner(partitioner)
    store = _store()
    outer, opened = store.scope, store.opened.copy()
    if name_or_scope is None:
        if reuse:
            raise ValueError("To reuse variables, give the scope's name and not a default_name.")
        name_or_scope = _unused_name(store, default_name)
    if isinstance(name_or_scope, VariableScope):
        scope, label = copy.copy(name_or_scope), name_or_scope.name.rpartition("/")[2]
    elif isinstance(name_or_scope, str):
        scope, label = dataclasses.replace(outer, name=outer._inside(name_or_scope)), name_or_scope
    else:
        raise TypeError(f"Expected a name or a VariableScope, but got {name_or_scope!r}.")
    scope.reuse = reuse or scope.reuse
    defaults = {
        "initializer": initializer,
        "regularizer": regularizer,
        "dtype": dtype,
        "constraint": constraint,
        "custom_getter": custom_getter and _chained(custom_getter, scope.custom_getter),
    }
    vars(scope).update({key: value for key, value in defaults.items() if value is not None})
    with contextlib.ExitStack() as stack:
        if label and auxiliary_name_scope:
            prefix = stack.enter_context(name_scope(label))
            if isinstance(name_or_scope, str):
                scope.original_name_scope = prefix
        store.scope = scope
        store.opened[scope.name] += 1
        try:
            yield scope
        finally:
            store.scope = outer
            if isinstance(name_or_scope, VariableScope):
                store.opened = opened
            else:  # Default names start again each time that this scope is entered.
                for inner in [name for name in store.opened if name.startswith(f"{scope.name}/")]:
                    del store.opened[inner]


def _unused_name(store: _Store, default_name: str | None) -> str:
    if default_name is None:
        raise TypeError("A variable scope needs a name or a default_name.")
    name, number = default_name, 0
    while store.opened[store.scope._inside(name)]:
        number += 1
        name = f"{default_name}_{number}"
    return name


def _chained(getter: Callable[..., Any], outer: Callable[..., Any] | None) -> Callable[..., Any]:
    if outer is None:
        return getter
    return lambda plain, *args, **kwargs: getter(
        lambda *args, **kwargs: outer(plain, *args, **kwargs), *args, **kwargs
    )


def _refuse_partitioner(partitioner: Any) -> None:
    if partitioner is not None:
        raise NotImplementedError("Variables cannot be partitioned. Leave out `partitioner`.")


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: Any = None,
    aggregation: Any = None,
) -> Any:
    """Make the variable of this name in the current scope or, if the scope reuses, find it.

    `initializer` is an initializer, a function of no arguments, or the value itself. By default
    floats are drawn by `glorot_uniform_initializer`, and other dtypes start as zeros.
    """
    _refuse_partitioner(partitioner)
    scope = get_variable_scope()
    initializer = scope.initializer if initializer is None else initializer
    is_on_read = VariableSynchronization(synchronization or 0) is VariableSynchronization.ON_READ
    options = {
        "shape": shape,
        "dtype": dtype,
        "initializer": initializer,
        "regularizer": regularizer or scope.regularizer,
        "reuse": scope.reuse,
        "trainable": not is_on_read if trainable is None else trainable,
        "collections": collections,
        "validate_shape": validate_shape,
        "constraint": constraint or scope.constraint,
    }
    # Only if they are given, since a custom getter need not take them.
    modes = {"synchronization": synchronization, "aggregation": aggregation}
    options |= {key: mode for key, mode in modes.items() if mode is not None}
    if getter := custom_getter or scope.custom_getter:
        options["dtype"] = dtype or scope.dtype
        return getter(_find_or_make, scope._inside(name), **options)
    return _find_or_make(scope._inside(name), **options)


def get_local_variable(name: str, *args: Any, **kwargs: Any) -> Any:
    """`get_variable` for one that is neither trained nor saved."""
    given = inspect.signature(get_variable).bind(name, *args, **kwargs).arguments
    keys = [*(given.get("collections") or ()), GraphKeys.LOCAL_VARIABLES]
    given.update(trainable=False, collections=keys)
    return get_variable(**given)


def _find_or_make(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    **options: Any,
) -> Variable:
    known = _store().variables
    dims = as_dims([shape] if isinstance(shape, int) else shape)
    if name in known and reuse:
        found = known[name]
        if (
            not are_compatible(dims, found.dims)
            or dtypes.as_dtype(dtype or found.dtype) != found.dtype
        ):
            raise ValueError(
                f"The variable {name} is {found.dtype.name}{format_dims(found.dims)}, and cannot "
                "be shared with another shape or dtype."
            )
        return found
    if reuse and reuse is not AUTO_REUSE:
        raise ValueError(
            f"The variable {name} does not exist, or was not made by get_variable. "
            "To make it, open its scope with reuse=AUTO_REUSE."
        )
    with init_scope(), name_scope(None):
        if name in known and not executing_eagerly():
            raise ValueError(
                f"The variable {name} already exists. To share it, open its scope with "
                "reuse=True or reuse=AUTO_REUSE."
            )
        with name_scope(f"{name}/Initializer/"):
            value = _initial_value(name, dims, dtype, initializer)
        variable = known[name] = Variable(value, name=name, **options)
        if regularizer is not None:
            with name_scope(f"{name}/Regularizer/"):
                if (loss := regularizer(variable)) is not None:
                    add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _initial_value(name: str, dims: Any, dtype: Any, initializer: Any) -> Any:
    if initializer is not None and not callable(initializer):
        value = convert_to_tensor(initializer, dtype)
        if not are_compatible(dims, value.dims):
            raise ValueError(
                f"The initial value of {name} does not have shape {format_dims(dims)}."
            )
        return value
    if isinstance(initializer, type):
        initializer = initializer()
    if initializer is not None and not inspect.signature(initializer).parameters:
        return convert_to_tensor(initializer(), dtype)
    if not is_known(dims):
        raise ValueError(f"The new variable {name} needs a whole shape, not {format_dims(dims)}.")
    dtype = dtypes.as_dtype(dtype or get_variable_scope().dtype)
    if initializer is None:
        initializer = initializers.GlorotUniform() if dtype.is_floating else initializers.Zeros()
    return initializer(list(dims), dtype=dtype)
