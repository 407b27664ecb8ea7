"""`compat.v1.train.Saver`: checkpoints of a session's variables, by name."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from weirflow.formats.tensor_files import TensorFile
from weirflow.frontend.v1.collections import global_variables
from weirflow.frontend.variables import Variable
from weirflow.ir.errors import NotFoundError, UnimplementedError
from weirflow.ir.graph import SymbolicTensor
from weirflow.training.checkpoint import write_checkpoint
from weirflow.training.reader import CheckpointReader
from weirflow.training.state_file import Path, Retention, checkpoint_exists
from weirflow.training.values import assign_all, random_state, restore_random_state, values_of


class Saver:
    """Saves and restores `var_list`: a list, a dict by name, or by default the global variables.

    It adds no nodes to the graph. It also restores the checkpoints of TensorFlow's Saver.
    """

    def __init__(
        self,
        var_list: Sequence[Variable] | Mapping[str, Variable] | None = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if saver_def is not None or builder is not None or defer_build or write_version != 2:
            raise NotImplementedError(
                "Saver does not support saver_def, builder, defer_build or write_version."
            )
        self._variables = _by_name(global_variables() if var_list is None else var_list)
        if not self._variables and not allow_empty:
            raise ValueError("No variables to save. Make the Saver after the variables.")
        self._reshape, self._digits = reshape, 8 if pad_step_number else 1
        self._kept = Retention(max_to_keep, keep_checkpoint_every_n_hours)

    @property
    def last_checkpoints(self) -> list[str]:
        """The paths of those that it keeps, oldest first."""
        return list(self._kept.paths)

    def recover_last_checkpoints(self, checkpoint_paths: Sequence[str]) -> None:
        """Take over these checkpoints, so that they are deleted in their turn."""
        self._kept.paths = list(filter(checkpoint_exists, checkpoint_paths))

    set_last_checkpoints = recover_last_checkpoints

    def save(
        self,
        sess: Any,
        save_path: Path,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str:
        """Save at the path, plus a dash and the step if one is given, and return that path.

        With `write_meta_graph`, the session's graph is saved beside it for `import_meta_graph`.
        """
        path = os.fsdecode(save_path)
        if latest_filename and os.path.dirname(latest_filename):
            raise ValueError(f"latest_filename must be a name and not a path: {latest_filename}.")
        if global_step is not None:
            in_graph = sess is not None and isinstance(global_step, Variable | SymbolicTensor)
            path += f"-{int(sess.run(global_step) if in_graph else global_step):0{self._digits}}"
        arrays = values_of(self._variables, sess)
        write_checkpoint(path, TensorFile(arrays, {"random": random_state(sess)}))
        if write_meta_graph and sess is not None:
            _save_graph(sess.graph, f"{path}.{meta_graph_suffix}")
        if write_state:
            self._kept.add(path, latest_filename)
        return path

    def restore(self, sess: Any, save_path: Path | None) -> None:
        """Give every variable its saved value or, if one is missing or does not fit, none."""
        if save_path is None:
            raise ValueError("There is nothing to restore, since save_path is None.")
        reader = CheckpointReader(save_path)
        if missing := [name for name in self._variables if not reader.has_tensor(name)]:
            raise NotFoundError(
                f"{reader.path} has no value for {', '.join(missing)}, so nothing was restored. "
                "To restore only some variables, give the Saver a var_list."
            )
        matches = []
        for name, variable in self._variables.items():
            value = reader._value(name)
            if self._reshape and value.size == variable.shape.num_elements():
                value = value.reshape(variable.shape.as_list())
            matches.append((name, variable, value))
        assign_all(matches, reader.path, sess)
        restore_random_state(reader.random, sess)


def _save_graph(graph: Any, path: str) -> None:
    from weirflow.training.meta_graphs import write_meta_graph

    try:
        write_meta_graph(graph, path)
    except UnimplementedError as error:
        message = f"Only the variables are saved, as with write_meta_graph=False. {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _by_name(var_list: Any) -> dict[str, Variable]:
    named: dict[str, Variable] = {}
    is_named = isinstance(var_list, Mapping)
    for key, variable in var_list.items() if is_named else enumerate(var_list):
        if not isinstance(variable, Variable):
            raise TypeError(f"A Saver saves variables, not {variable!r}.")
        name = str(key) if is_named else variable.name.removesuffix(":0")
        if named.setdefault(name, variable) is not variable:
            raise ValueError(f"Two variables are named {name!r}. Give var_list as a dict by name.")
    return named
