"""Matching a program's objects with a checkpoint's, now and as the program makes more."""

from __future__ import annotations

import warnings
from typing import Any

from weirflow.frontend import variables
from weirflow.frontend.module import Module
from weirflow.frontend.variables import Variable
from weirflow.ir.graph import SymbolicTensor
from weirflow.training.objects import ancestry, children_of, find_objects
from weirflow.training.reader import CheckpointReader
from weirflow.training.values import MismatchError, assign_all, restore_random_state


class Restoration:
    """Walks the program's objects beside the saved ones.

    A value whose variable does not exist yet waits. The modules that might come to hold it keep
    this object alive, and each new variable calls `look_again` before it is used.
    """

    def __init__(self, roots: list[Module], reader: CheckpointReader) -> None:
        """Each of `roots` is matched with the saved root. The first reaches all variables."""
        self.path = reader.path
        self._objects = reader.objects or _by_name(roots[0], reader)
        self.unused = {key: reader._value(key) for key in self._objects if isinstance(key, str)}
        self.restored: dict[int, Variable] = {}
        self.for_session: list[Any] = []  # A graph's variables, with their values.
        self._parents: list[list[int]] = [[] for _ in self._objects]
        for number, saved in enumerate(self._objects):
            for child in () if isinstance(saved, str) else saved.values():
                self._parents[child].append(number)
        self._open: list[tuple[Any, int]] = []  # Objects that lack children which were saved.
        self._is_looking = False
        self._match([(root, 0) for root in roots], is_first=True)
        restore_random_state(reader.random)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # A copy of a module waits for nothing.

    def look_again(self) -> None:
        """Restore the variables that have been attached since."""
        if self._is_looking:
            return
        self._is_looking = True
        try:
            self._match(self._open)
        except MismatchError:  # Said once, or every new variable would raise it.
            self._open = []
            variables.restorations.discard(self)
            raise
        finally:
            self._is_looking = False

    def _match(self, starts: list[tuple[Any, int]], is_first: bool = False) -> None:
        pending, seen, matches, still_open = list(starts), set(), {}, []
        for value, number in pending:
            if (id(value), number) in seen:
                continue
            seen.add((id(value), number))
            saved = self._objects[number]
            if isinstance(saved, str):
                if isinstance(value, Variable) and saved in self.unused:
                    matches[id(value)] = (saved, value, self.unused[saved])
            else:
                own = children_of(value)
                pending += [(own[name], child) for name, child in saved.items() if name in own]
                still_open.append((value, number))
        if matches or is_first:
            self._assign(list(matches.values()), still_open if is_first else None)
            self._keep_open(still_open)

    def _assign(self, matches: list[Any], superseding: list[tuple[Any, int]] | None) -> None:
        symbolic = [x for x in matches if isinstance(x[1].handle, SymbolicTensor)]
        assign_all([x for x in matches if not isinstance(x[1].handle, SymbolicTensor)], self.path)
        self.for_session += symbolic
        for key, variable, _ in matches:
            self.unused.pop(key, None)
            self.restored[id(variable)] = variable
            variable._stop_waiting()
        for value, _ in superseding or ():
            if earlier := isinstance(value, Module) and vars(value).pop("_restoration", None):
                earlier._open = [pair for pair in earlier._open if pair[0] is not value]

    def _keep_open(self, candidates: list[tuple[Any, int]]) -> None:
        waiting = [
            n for n, x in enumerate(self._objects) if isinstance(x, str) and x in self.unused
        ]
        leading = ancestry(waiting, self._parents)
        self._open = [(value, number) for value, number in candidates if number in leading]
        for value, _ in self._open:
            if isinstance(value, Module):
                vars(value)["_restoration"] = self
        (variables.restorations.add if self._open else variables.restorations.discard)(self)


def _by_name(root: Any, reader: CheckpointReader) -> list[dict[str, int] | str]:
    """A Saver's checkpoint as objects: the program's own, with each variable keyed by its name."""
    objects: list[dict[str, int] | str] = []
    for found in find_objects(root):
        name = isinstance(found.value, Variable) and found.value.name.removesuffix(":0")
        objects.append(name if name and reader.has_tensor(name) else found.children)
    return objects + list(reader._names)


class LoadStatus:
    """What a restore did. If it left variables as they were and nobody asks, it warns."""

    def __init__(self, root: Any, restoration: Restoration | None, random: Any = None) -> None:
        self._root, self._restoration, self._random = root, restoration, random
        self._unreported = self._unmatched() if restoration else []

    def __del__(self) -> None:
        if self._restoration and vars(self).get("_unreported"):
            warnings.warn(
                f"{self._restoration.path} has no value for {', '.join(self._unreported)}. If that "
                "is as intended, call expect_partial() on what restore returns.",
                RuntimeWarning,
                stacklevel=2,
            )

    def _variables(self) -> dict[str, Variable]:
        return {x.path: x.value for x in find_objects(self._root) if isinstance(x.value, Variable)}

    def _unmatched(self) -> list[str]:
        restored = self._checked().restored
        left = [path for path, x in self._variables().items() if id(x) not in restored]
        return [path for path in left if path != "save_counter"]

    def _checked(self) -> Restoration:
        self._unreported = []
        if self._restoration is None:
            raise AssertionError(
                "No checkpoint was given (the path is None), so none was restored."
            )
        self._restoration.look_again()
        return self._restoration

    def expect_partial(self) -> LoadStatus:
        """Say that some variables are meant to be left out."""
        self._unreported = []
        return self

    def assert_nontrivial_match(self) -> LoadStatus:
        """Raise AssertionError if no variable was restored."""
        restoration = self._checked()
        if len(self._unmatched()) == len(self._variables().keys() - {"save_counter"}):
            raise AssertionError(f"Nothing in {restoration.path} matches the program's variables.")
        return self

    def assert_existing_objects_matched(self) -> LoadStatus:
        """Raise AssertionError if some variable was not restored."""
        if unmatched := self._unmatched():
            raise AssertionError(f"{self._checked().path} has no value for {', '.join(unmatched)}.")
        return self

    def assert_consumed(self) -> LoadStatus:
        """Raise AssertionError unless the variables and the saved values match one to one."""
        restoration = self._checked()
        if restoration.unused:
            unused = ", ".join(restoration.unused)
            raise AssertionError(f"No variable took these values of {restoration.path}: {unused}.")
        return self.assert_existing_objects_matched()

    def run_restore_ops(self, session: Any = None) -> None:
        """Give a graph's variables their saved values in a session."""
        from weirflow.frontend.session import get_default_session

        restoration, session = self._checked(), session or get_default_session()
        assign_all(restoration.for_session, restoration.path, session)
        restore_random_state(self._random, session)

    def initialize_or_restore(self, session: Any = None) -> None:
        """In a session, initialise a graph's variables, and then restore those that were saved."""
        for variable in self._variables().values():
            if variable.initializer is not None:
                variable.initializer.run(session=session)  # type: ignore[attr-defined]
        if self._restoration is not None:
            self.run_restore_ops(session)
