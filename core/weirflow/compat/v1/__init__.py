"""TensorFlow 1's spelling: graphs, sessions and placeholders. It has all of `weirflow` too."""

from weirflow._namespace import lazy as _lazy

__getattr__, __dir__ = _lazy(__name__, inherits="weirflow")
