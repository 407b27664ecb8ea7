"""`load_checkpoint`: the tensors of a checkpoint, ours or TensorFlow's, by name."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from weirflow.formats.tensor_files import read_tensor_file, reading
from weirflow.ir import dtypes
from weirflow.ir.errors import NotFoundError
from weirflow.ir.specs import Kind
from weirflow.training.state_file import SUFFIX, latest_checkpoint

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"  # TensorFlow ends a variable's key with it.


class MissingCheckpointError(NotFoundError, ValueError):
    """There is no checkpoint at a path."""


class CheckpointReader:
    """`objects` has, for each saved object, its children by name or a variable's key.
    It is None if the tensors were saved by name alone."""

    def __init__(self, filepattern: str | os.PathLike[str]) -> None:
        self.path = path = os.fsdecode(filepattern)
        self.random: dict[str, Any] | None = None
        self.objects: list[dict[str, int] | str] | None
        self._tensors: Any
        if os.path.exists(path + SUFFIX):
            self._read_ours(path + SUFFIX)
        elif os.path.exists(f"{path.removesuffix('.index')}.index"):
            from weirflow.formats.tensor_bundles import TensorBundle

            self._tensors = TensorBundle(path.removesuffix(".index"))
            self._names, self.objects = self._tensors.names(), self._tensors.objects()
        elif os.path.isfile(path):
            self._read_ours(path)
        else:
            hint = " For a folder, use train.latest_checkpoint." * os.path.isdir(path)
            raise MissingCheckpointError(f"There is no checkpoint at {path}.{hint}")
        with reading(path, "a checkpoint"):
            self._check_objects()

    def _read_ours(self, path: str) -> None:
        self._tensors, notes = read_tensor_file(path, "checkpoint")
        self._names, self.objects = list(self._tensors), notes.get("objects")
        with reading(path, "a checkpoint"):
            if random := notes.get("random"):
                streams = [
                    (tuple(map(int, op_seed)), np.array(state, np.int64).reshape(2))
                    for op_seed, state in random["streams"]
                ]
                self.random = {"seed": random["seed"], "streams": streams}

    def _check_objects(self) -> None:
        if self.objects is None:
            return
        numbers = range(len(self.objects))
        if not self.objects or not all(
            x in self._tensors
            if isinstance(x, str)
            else all(type(number) is int and number in numbers for number in x.values())
            for x in self.objects
        ):
            raise ValueError("its objects refer to some that are missing")

    def _key(self, name: str | bytes) -> str | None:
        name = os.fsdecode(name)
        spellings = (name, name.removesuffix(_VALUE), name + _VALUE)
        return next((key for key in spellings if key in self._tensors), None)

    def _kind(self, name: str) -> Kind:
        if isinstance(self._tensors, dict):
            return Kind(dtypes.as_dtype(self._tensors[name].dtype), self._tensors[name].shape)
        return self._tensors.kind(name)

    def _value(self, name: str | bytes) -> np.ndarray:
        if (key := self._key(name)) is None:
            raise NotFoundError(f"The checkpoint {self.path} has no tensor {name!r}.")
        return self._tensors[key]

    def has_tensor(self, tensor_str: str) -> bool:
        """Whether there is a value of that name."""
        return self._key(tensor_str) is not None

    def get_tensor(self, tensor_str: str) -> Any:
        """The value, as an array or a scalar of the caller's own."""
        return self._value(tensor_str).copy()[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int | None]]:
        """The shape of each value, by name."""
        return {name: list(self._kind(name).dims or ()) for name in self._names}

    def get_variable_to_dtype_map(self) -> dict[str, dtypes.DType]:
        """The dtype of each value, by name."""
        return {name: self._kind(name).dtype for name in self._names}

    def debug_string(self) -> bytes:
        """A line for each tensor, with its dtype and shape."""
        shapes = sorted(self.get_variable_to_shape_map().items())
        return "".join(
            f"{x} ({self._kind(x).dtype.name}) {shape}\n" for x, shape in shapes
        ).encode()


def load_checkpoint(ckpt_dir_or_file: str | os.PathLike[str]) -> CheckpointReader:
    """A reader for a checkpoint, or for the latest one in a folder."""
    path = os.fsdecode(ckpt_dir_or_file)
    latest = latest_checkpoint(path) if os.path.isdir(path) else path
    if latest is None:
        raise MissingCheckpointError(f"The folder {path} holds no checkpoint.")
    return CheckpointReader(latest)


def list_variables(ckpt_dir_or_file: str | os.PathLike[str]) -> list[tuple[str, list[int | None]]]:
    """The name and shape of each tensor in a checkpoint."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: str | os.PathLike[str], name: str) -> Any:
    """The value of one tensor in a checkpoint."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))
