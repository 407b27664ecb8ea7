"""TensorFlow 1's `Variable`, and the functions that update a variable."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import weirflow as wf
from weirflow.frontend import variables
from weirflow.frontend.v1.collections import GraphKeys, global_variables, local_variables
from weirflow.ir.tensor import Tensor
from weirflow.registry.catalog import ops


class _AnyVariable(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        """Every variable counts as a `compat.v1.Variable`, whoever made it."""
        return type.__instancecheck__(variables.Variable if cls is Variable else cls, instance)


class Variable(variables.Variable, metaclass=_AnyVariable):
    """A variable that goes into the given `collections` in place of GLOBAL_VARIABLES."""

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Iterable[Any] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: Any = None,
        constraint: Any = None,
        use_resource: bool | None = None,
        synchronization: Any = None,
        aggregation: Any = None,
        shape: Any = None,
    ) -> None:
        if collections is not None and not isinstance(collections, list | tuple | set):
            raise ValueError(f"`collections` must be a list of names, not {collections!r}.")
        super().__init__(
            initial_value,
            trainable,
            validate_shape,
            caching_device,
            name,
            variable_def,
            dtype,
            import_scope,
            constraint,
            synchronization,
            aggregation,
            shape,
        )
        if collections is not None and self.initializer is not None:
            self.graph.get_collection_ref(GraphKeys.GLOBAL_VARIABLES).pop()
            for key in dict.fromkeys(collections):
                if not (self.trainable and key == GraphKeys.TRAINABLE_VARIABLES):
                    self.graph.add_to_collection(key, self)


def _variable(ref: Any) -> Any:
    if not isinstance(ref, variables.Variable):
        raise TypeError(f"Only a variable can be updated, and this is {ref!r}.")
    return ref


def assign(
    ref: Any,
    value: Any,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Any:
    """Give a variable a new value. Returns the variable as it is afterwards."""
    return _variable(ref).assign(value, name=name)


def assign_add(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """Add to a variable. Returns the variable as it is afterwards."""
    return _variable(ref).assign_add(value, name=name)


def assign_sub(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """Subtract from a variable. Returns the variable as it is afterwards."""
    return _variable(ref).assign_sub(value, name=name)


def _scatter(method: str) -> Callable[..., Any]:
    def scatter(
        ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        """Combine `updates` with those parts of a variable. Returns it as it is afterwards."""
        update = getattr(_variable(ref), method)
        if method.startswith("scatter_nd"):
            return update(indices, updates, name=name)
        return update(
            wf.IndexedSlices(wf.convert_to_tensor(updates, ref.dtype), indices), name=name
        )

    scatter.__name__ = scatter.__qualname__ = method
    return scatter


scatter_update = _scatter("scatter_update")
scatter_add = _scatter("scatter_add")
scatter_sub = _scatter("scatter_sub")
scatter_mul = _scatter("scatter_mul")
scatter_div = _scatter("scatter_div")
scatter_min = _scatter("scatter_min")
scatter_max = _scatter("scatter_max")
scatter_nd_update = _scatter("scatter_nd_update")
scatter_nd_add = _scatter("scatter_nd_add")
scatter_nd_sub = _scatter("scatter_nd_sub")


def is_variable_initialized(variable: variables.Variable) -> Tensor:
    """Whether the variable has a value."""
    return ops.VarIsInitializedOp(variable.handle)


def report_uninitialized_variables(
    var_list: Iterable[variables.Variable] | None = None,
    name: str = "report_uninitialized_variables",
) -> Tensor:
    """The names of those variables that have no value; by default, of all the graph's."""
    chosen = global_variables() + local_variables() if var_list is None else list(var_list)
    names = wf.constant(np.array([x.name.removesuffix(":0") for x in chosen], object), wf.string)
    if not chosen:
        return wf.identity(names, name=name)
    lacks_value = ~wf.stack([is_variable_initialized(variable) for variable in chosen])
    return wf.boolean_mask(names, lacks_value, name=name)


def enable_resource_variables() -> None:
    """Changes nothing, since every variable is a resource variable."""


def resource_variables_enabled() -> bool:
    """Always true."""
    return True
