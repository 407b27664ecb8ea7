"""`make_template`: a function whose calls share the variables that `get_variable` gives it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from weirflow.frontend.v1.variable_scopes import VariableScope, variable_scope


class Template:
    """Its first call opens a variable scope of its own, and later calls reuse that."""

    def __init__(
        self, name: str, func: Callable[..., Any], unique_name: str | None, custom_getter: Any
    ) -> None:
        self.name, self.func = name, func
        self.variable_scope: VariableScope | None = None
        self._unique_name, self._custom_getter = unique_name, custom_getter
        self._has_variables = False

    def _scope(self) -> VariableScope:
        if self.variable_scope is None:
            getter = self._custom_getter
            with variable_scope(self._unique_name, self.name, custom_getter=getter) as scope:
                self.variable_scope = scope
        return self.variable_scope

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with variable_scope(self._scope(), reuse=self._has_variables or None):
            result = self.func(*args, **kwargs)
        self._has_variables = True
        return result

    @property
    def global_variables(self) -> list[Any]:
        return self._scope().global_variables() if self._has_variables else []

    @property
    def trainable_variables(self) -> list[Any]:
        return self._scope().trainable_variables() if self._has_variables else []


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Template:
    """`func_` with `kwargs` bound, making its variables on the first call and sharing them after.

    Its scope is inside that of the first call or, with `create_scope_now_`, the current one.
    """
    func = functools.partial(func_, **kwargs) if kwargs else func_
    template = Template(name_, func, unique_name_, custom_getter_)
    if create_scope_now_:
        template._scope()
    return template
