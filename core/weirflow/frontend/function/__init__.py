"""`wf.function`: Python functions traced to graphs, one for each type of arguments."""
