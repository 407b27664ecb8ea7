"""What a GPU kernel may use beside CuPy. Importing it does not import CuPy."""

from weirflow.devices.cuda.expressions import elementwise
from weirflow.devices.cuda.launching import Module, empty, fault, output, table, zeros

__all__ = ["Module", "elementwise", "empty", "fault", "output", "table", "zeros"]
