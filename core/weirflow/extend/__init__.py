"""All that an op package may import. See docs/writing-ops.md."""

from weirflow._namespace import lazy as _lazy

__getattr__, __dir__ = _lazy(__name__)
