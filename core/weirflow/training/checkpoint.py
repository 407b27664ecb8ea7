"""`train.Checkpoint` and `train.CheckpointManager`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from weirflow.formats.files import make_folder
from weirflow.formats.tensor_files import TensorFile, write_tensor_file
from weirflow.frontend import nest
from weirflow.frontend.module import Module, Namespace
from weirflow.frontend.scopes import working_in
from weirflow.frontend.variables import Variable
from weirflow.ir import dtypes
from weirflow.runtime.dispatch import current
from weirflow.training import state_file
from weirflow.training.objects import children_of, find_objects
from weirflow.training.reader import CheckpointReader
from weirflow.training.restoration import LoadStatus, Restoration
from weirflow.training.state_file import Path
from weirflow.training.values import random_state, value_of, values_of


def write_checkpoint(path: str, contents: TensorFile) -> None:
    make_folder(os.path.dirname(path))
    write_tensor_file(path + state_file.SUFFIX, "checkpoint", contents)


def _session(options: Any) -> Any:
    """The default session, if a graph is being built for one."""
    if options is not None:
        raise NotImplementedError("Checkpoints take no options.")
    if (graph := current().graph) is None:
        return None
    if graph.building_function:
        raise NotImplementedError(
            "A checkpoint cannot be saved or restored in a traced function. Do it between calls."
        )
    from weirflow.frontend.session import get_default_session

    return get_default_session()


class Checkpoint(Namespace):
    """Saves and restores the variables that its attributes reach, by their paths.

    Each keyword is a variable, a module, an optimiser, a random generator, or a nest of those.
    The attributes of `root` count as the checkpoint's own.
    """

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        if root is not None and not isinstance(root, Module):
            raise ValueError(f"The root of a checkpoint must be a wf.Module, not {root!r}.")
        for name, value in kwargs.items():
            if not (nest.is_nested(value) or isinstance(value, Variable | Module)):
                raise ValueError(
                    f"`{name}` cannot be saved, since it is not a wf.Variable, a wf.Module or a "
                    f"nest of them, but {value!r:.200}."
                )
            if children_of(root).get(name, value) is not value:
                raise ValueError(f"The root has another attribute that is named `{name}`.")
        vars(self).update(kwargs, _root=root)
        with working_in(None):
            self.save_counter = Variable(0, False, name="save_counter", dtype=dtypes.int64)

    def _saved_children(self) -> dict[str, Any]:
        own = dict(vars(self))
        return children_of(own.pop("_root")) | own

    def write(self, file_prefix: Path, options: Any = None) -> str:
        """Save at exactly this path, and return it. The file is the path plus `.safetensors`."""
        session, path = _session(options), os.fsdecode(file_prefix)
        found = find_objects(self)
        variables = {x.path: x.value for x in found if isinstance(x.value, Variable)}
        arrays = values_of(variables, session)
        objects = [x.path if isinstance(x.value, Variable) else x.children for x in found]
        write_checkpoint(
            path, TensorFile(arrays, {"objects": objects, "random": random_state(session)})
        )
        return path

    def _write_numbered(self, prefix: Path, number: Any, options: Any) -> str:
        """Count one more save, unless it fails."""
        _session(options)
        count = int(value_of(self.save_counter))
        self._set_count(count + 1)
        try:
            if isinstance(number, Variable):
                number = value_of(number, _session(options))
            return self.write(
                f"{os.fsdecode(prefix)}-{count + 1 if number is None else int(number)}"
            )
        except BaseException:
            self._set_count(count)
            raise

    def _set_count(self, count: int) -> None:
        with working_in(None):
            self.save_counter.assign(count)

    def save(self, file_prefix: Path, options: Any = None) -> str:
        """Save at `file_prefix`, a dash and the number of this save, and return that path."""
        path = self._write_numbered(file_prefix, None, options)
        state_file.write_state([path])
        return path

    def restore(self, save_path: Path | None, options: Any = None) -> LoadStatus:
        """Give the variables their saved values; for None, do nothing.

        If a dtype or shape differs, it raises ValueError and changes nothing. A variable that is
        made later, as an optimiser's are, gets its value before it is first used.
        """
        _session(options)
        if save_path is None:
            return LoadStatus(self, None)
        reader = CheckpointReader(save_path)
        roots = [x for x in (self, vars(self)["_root"]) if x is not None]
        return LoadStatus(self, Restoration(roots, reader), reader.random)

    read = restore


class CheckpointManager:
    """Numbers a checkpoint's saves in a folder, and keeps the last `max_to_keep` (None for all).

    It takes over the checkpoints that the folder lists. With `checkpoint_interval`, a save does
    nothing until the variable `step_counter` has advanced that far since the last.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Path,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Variable | None = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"max_to_keep must be positive, or None to keep all: {max_to_keep}.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("A checkpoint_interval needs a step_counter.")
        self.checkpoint, self.directory = checkpoint, os.fsdecode(directory)
        self.checkpoint_interval = checkpoint_interval
        self._prefix = os.path.join(self.directory, checkpoint_name)
        self._step_counter, self._init_fn = step_counter, init_fn
        self._last_step: int | None = None
        state = state_file.get_checkpoint_state(directory)
        self._kept = state_file.Retention(max_to_keep, keep_checkpoint_every_n_hours, state)

    @property
    def checkpoints(self) -> list[str]:
        """The paths of those that it keeps, oldest first."""
        return list(self._kept.paths)

    @property
    def latest_checkpoint(self) -> str | None:
        """The prefix of the newest checkpoint, or None."""
        return self._kept.paths[-1] if self._kept.paths else None

    def _step(self) -> int | None:
        counter = self._step_counter
        return None if counter is None else int(value_of(counter, _session(None)))

    def _is_due(self, step: int | None, check_interval: bool) -> bool:
        if self.checkpoint_interval is None or step is None or self._last_step is None:
            return True
        is_early = check_interval and step < self._last_step + self.checkpoint_interval
        return step != self._last_step and not is_early

    def save(
        self, checkpoint_number: Any = None, check_interval: bool = True, options: Any = None
    ) -> str | None:
        """Save, delete the oldest if there are too many, and return the path."""
        if not self._is_due(step := self._step(), check_interval):
            return None
        path = self.checkpoint._write_numbered(self._prefix, checkpoint_number, options)
        self._kept.add(path)
        self._last_step = step
        return path

    def restore_or_initialize(self) -> str | None:
        """Restore the latest checkpoint and return its path. If there is none, call `init_fn`."""
        if (path := self.latest_checkpoint) is not None:
            self.checkpoint.restore(path)
            self._last_step = self._step()
        elif self._init_fn is not None:
            self._init_fn()
        return path

    def sync(self) -> None:
        """Returns at once, since `save` returns only when the file is on the disk."""
