"""The graph optimiser. `pipeline.optimise` is the way in; docs/optimiser.md says what it does."""
