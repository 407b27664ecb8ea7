"""From a structured graph to something that an executor runs."""
