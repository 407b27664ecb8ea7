"""The ways to write a program: eagerly, as a traced function, or as a graph for a session."""
