"""What reading a graph raises. TensorFlow programs catch ValueError, so these are that too."""

from __future__ import annotations

from weirflow.ir.errors import DataLossError, InvalidArgumentError, NotFoundError


class InvalidGraphError(InvalidArgumentError, ValueError):
    """A graph is not well formed."""


class UnknownOpError(NotFoundError, ValueError):
    """A graph uses ops that no installed package has."""


class UnreadableFileError(DataLossError, ValueError):
    """A file is cut short, damaged, or of another kind."""
