"""Raising: Switch, Merge, Enter, Exit and NextIteration, in their usual patterns, to If and While.

`frames` works out when each node is live, `schedule` groups nodes into branches, `arrays` turns
tensor arrays into lists, and `builder` makes the new nodes. `whole` does that to a graph that is
about to run, and `view` to the part of one that a gradient passes through.
"""

from weirflow.transforms.raising.steps import CannotRaise
from weirflow.transforms.raising.view import differentiable_view
from weirflow.transforms.raising.whole import raise_control_flow

__all__ = ["CannotRaise", "differentiable_view", "raise_control_flow"]
