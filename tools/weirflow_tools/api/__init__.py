"""The public API as data: the reference under docs/api, and the list of what has been released."""
