"""Dtypes, shapes, nodes and graphs. Nothing here imports the rest of the project."""
