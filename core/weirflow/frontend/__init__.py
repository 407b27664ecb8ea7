"""The ways to write a program: eagerly, as a traced function, or as a graph for a session."""

from weirflow.frontend import operators as operators  # Gives tensors their operators.
