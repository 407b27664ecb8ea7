"""Raises a whole graph, so that it can be optimised and planned."""

from __future__ import annotations

from weirflow.frontend.graphs import Graph
from weirflow.frontend.scopes import working_in
from weirflow.transforms.raising.arrays import ListArrays
from weirflow.transforms.raising.builder import Builder
from weirflow.transforms.raising.frames import analyse
from weirflow.transforms.raising.steps import CannotRaise, refuse


def raise_control_flow(graph: Graph) -> Graph:
    """A graph without primitives that has this one's inputs, outputs and effects.

    Raises `CannotRaise`, which names the node in the way, if there is none: when the pattern is
    unusual, or when an output may be dead.
    """
    frame = analyse(graph.nodes)
    frame.check_always_live(graph.outputs)
    for node in graph.targets:
        if node not in frame.step_of or (frame.step_of[node].guard and not node.is_stateful):
            refuse(node, "it is to be run, but is inside a loop or a branch")
    raised = Graph(graph.parent, _function=graph.name or "raised")
    raised.seed = graph.seed
    inputs = {x: raised.add_input(x._kind, x.op.name) for x in graph.inputs}
    for old, new in inputs.items():
        new.op.device = old.op.device  # The task that reads the feed.
    given = {x.op for x in graph.inputs}
    roots = [*frame.step_of.values(), *(frame.maker[y] for y in graph.outputs)]
    steps = [step for step in frame.needed(roots, {}) if step.node not in given]
    builder = Builder(ListArrays(graph.nodes, graph.outputs), inputs)
    try:
        with working_in(raised):
            raised.finish(builder.build(frame, steps, {}, graph.outputs))
    except RecursionError:
        raise CannotRaise("The graph's loops and branches are nested too deeply.") from None
    for node in graph.targets:
        raised.targets += builder.after.get(frame.step_of[node], ())
    return raised
