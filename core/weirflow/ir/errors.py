"""The errors that running a graph raises. Names and codes are TensorFlow's."""

from __future__ import annotations

from typing import Any


class OpError(Exception):
    """An op failed. `message` gives the node, the user's line and the cause.

    Raise one as `InvalidArgumentError(message)`, or as TensorFlow spells it, with
    `(node_def, op, message)`.
    """

    error_code = 2

    def __init__(self, node_def: Any = None, op: Any = None, message: str | None = None) -> None:
        if message is None:
            node_def, message = None, str(node_def or "")
        super().__init__(message)
        self.node_def, self.op, self.message = node_def, op, message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message,)


class CancelledError(OpError):
    """The run was cancelled."""

    error_code = 1


class UnknownError(OpError):
    """A kernel or callback raised something that is not an `OpError`."""


class InvalidArgumentError(OpError):
    """An op was given a shape, dtype or value that it cannot take."""

    error_code = 3


class DeadlineExceededError(OpError):
    """The run took longer than its timeout."""

    error_code = 4


class NotFoundError(OpError):
    """An op, a node or a file does not exist."""

    error_code = 5


class AlreadyExistsError(OpError):
    """Something of that name exists already."""

    error_code = 6


class PermissionDeniedError(OpError):
    """A file may not be read or written."""

    error_code = 7


class ResourceExhaustedError(OpError):
    """There is not enough memory, or disk space."""

    error_code = 8


class FailedPreconditionError(OpError):
    """State is not ready, as when a variable is read before it is initialised."""

    error_code = 9


class AbortedError(OpError):
    """The run was abandoned."""

    error_code = 10


class OutOfRangeError(OpError):
    """Something was read past its end."""

    error_code = 11


class UnimplementedError(OpError):
    """The request is sound, but weirflow cannot do it."""

    error_code = 12


class InternalError(OpError):
    """weirflow or an op package is at fault."""

    error_code = 13


class UnavailableError(OpError):
    """A device or peer cannot be reached."""

    error_code = 14


class DataLossError(OpError):
    """A file is damaged."""

    error_code = 15


class UnauthenticatedError(OpError):
    """The caller has not shown who it is."""

    error_code = 16


BY_CODE = {kind.error_code: kind for kind in OpError.__subclasses__()}


class InaccessibleTensorError(TypeError, ValueError):
    """A graph tensor was used outside the graph, branch or loop body that made it."""


class OperatorNotAllowedInGraphError(TypeError):
    """Python asked for the value of a graph tensor, which has none until the graph runs."""


class NoNumpyMethodError(OperatorNotAllowedInGraphError, AttributeError):
    """`tensor.numpy()` in a graph. The second base is what TensorFlow raises."""


class NoArrayError(OperatorNotAllowedInGraphError, NotImplementedError):
    """NumPy was given a graph tensor. The second base is what TensorFlow raises."""
