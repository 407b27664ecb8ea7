"""`wf.Module`: an object that can list the variables and modules in its attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from weirflow.frontend import nest
from weirflow.frontend.scopes import name_scope
from weirflow.frontend.variables import Variable


class Module:
    """A base class for models. Attributes may hold variables and modules in any nest."""

    _is_module = True  # Tells `nest` not to take apart a module that is also a dataclass.

    def __init__(self, name: str | None = None) -> None:
        if name is not None and not name.isidentifier():
            raise ValueError(f"A module's name must be a Python identifier, not {name!r}.")
        self._name = name or _snake_case(type(self).__name__)
        with name_scope(self._name) as scope:
            self._scope_name = scope

    @property
    def name(self) -> str:
        """The name that it was given, or else that of its class in snake case."""
        return vars(self).get("_name") or _snake_case(type(self).__name__)

    @property
    def name_scope(self) -> Any:
        """A context in which new variables and nodes are named after this module."""
        return name_scope(vars(self).get("_scope_name") or self.name)

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate a method so that it runs in the module's name scope."""

        @functools.wraps(method)
        def scoped(self: Module, /, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Its own variables by attribute name, then those of each submodule. None comes twice."""
        return tuple(x for x in self._members({id(self)}) if isinstance(x, Variable))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        """Those of `variables` that are trainable."""
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        """Those of `variables` that are not trainable."""
        return tuple(variable for variable in self.variables if not variable.trainable)

    @property
    def submodules(self) -> tuple[Module, ...]:
        """The modules in its attributes, in theirs, and so on."""
        return tuple(x for x in self._members({id(self)}) if isinstance(x, Module))

    def _saved_children(self) -> dict[str, Any]:
        """Where a checkpoint or a saved model looks for more."""
        return dict(vars(self))

    def _members(self, seen: set[int]) -> list[Variable | Module]:
        own = []
        for leaf in nest.flatten(vars(self)):
            if isinstance(leaf, Variable | Module) and id(leaf) not in seen:
                seen.add(id(leaf))
                own.append(leaf)
        return own + [x for child in own if isinstance(child, Module) for x in child._members(seen)]


class Namespace(Module):
    """A module whose attributes may have any name, even that of a property such as `variables`."""

    def __getattribute__(self, name: str) -> Any:
        own = object.__getattribute__(self, "__dict__")
        is_shadowed = name in own and isinstance(getattr(Module, name, None), property)
        return own[name] if is_shadowed else object.__getattribute__(self, name)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
