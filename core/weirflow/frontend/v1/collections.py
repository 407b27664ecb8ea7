"""The default graph's collections, and the lists of variables among them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import weirflow as wf
from weirflow.frontend import variable_creation
from weirflow.frontend.scopes import get_default_graph
from weirflow.frontend.variables import Variable


class GraphKeys:
    """The names of the usual collections."""

    GLOBAL_VARIABLES = VARIABLES = variable_creation.GLOBAL_VARIABLES
    TRAINABLE_VARIABLES = variable_creation.TRAINABLE_VARIABLES
    LOCAL_VARIABLES = "local_variables"
    METRIC_VARIABLES = "metric_variables"
    MODEL_VARIABLES = "model_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    ACTIVATIONS = "activations"
    BIASES = "biases"
    GLOBAL_STEP = "global_step"
    INIT_OP = "init_op"
    LOSSES = "losses"
    REGULARIZATION_LOSSES = "regularization_losses"
    SUMMARIES = "summaries"
    TABLE_INITIALIZERS = "table_initializer"
    TRAIN_OP = "train_op"
    UPDATE_OPS = "update_ops"
    WEIGHTS = "weights"


def add_to_collection(name: Any, value: Any) -> None:
    """Append to a collection of the default graph."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: str | Iterable[Any], value: Any) -> None:
    """Append to each of these collections, once."""
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    """A copy of a collection; with `scope`, only the items whose name starts with that pattern."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    """The collection itself, which may be changed."""
    return get_default_graph().get_collection_ref(key)


def global_variables(scope: str | None = None) -> list[Variable]:
    """The variables that a Saver saves."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    """The variables that an optimiser updates."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    """The variables that are not saved."""
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def model_variables(scope: str | None = None) -> list[Variable]:
    """The collection MODEL_VARIABLES."""
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Variable]:
    """The variables of which an ExponentialMovingAverage is kept."""
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Any:
    """A node that gives these variables their initial values."""
    return wf.group([variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Any:
    """A node that initialises `global_variables()`."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Any:
    """A node that initialises `local_variables()`."""
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Any:
    """A node that runs the collection TABLE_INITIALIZERS."""
    return wf.group(get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)
