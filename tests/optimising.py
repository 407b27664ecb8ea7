"""For tests of the optimiser: what it makes of a program, and whether the results agree."""

import collections
from typing import NamedTuple

import numpy as np

import weirflow as wf
from weirflow.lowering import settings
from weirflow.lowering.specialise import State, specialise
from weirflow.passes.options import Options
from weirflow.passes.pipeline import optimise


class Outcome(NamedTuple):
    graph: object
    deeds: collections.Counter

    def count(self, op, graph=None):
        return sum(node.type == op for node in (graph or self.graph).walk())

    @property
    def ops(self):
        return [n.type for n in self.graph.walk() if n.type not in ("Const", "Placeholder")]

    @property
    def loops(self):
        return [node for node in self.graph.walk() if node.type == "While"]


def ramp(*dims, dtype=np.float32):
    """Numbers of both signs, the same on each call."""
    return (3 * np.random.default_rng(len(dims)).normal(size=dims)).astype(dtype)


def run(program, *inputs, signature=None, **changes):
    with settings.override(**changes):
        results = wf.function(program, input_signature=signature)(*map(wf.constant, inputs))
    return [np.asarray(y) for y in wf.nest.flatten(results)]


def optimised(program, *inputs, signature=None, tolerance=0, off=(), **options):
    """The optimised graph, once both executors have given the unoptimised results with it.

    Without a tolerance, the results must have the same bits, but for those of a NaN.
    """
    options = Options(disabled=frozenset(off), **options)
    wanted = run(program, *inputs, signature=signature, optimize=False)
    for executor in ("plan", "frames"):
        changes = {"optimize": True, "options": options, "executor": executor}
        found = run(program, *inputs, signature=signature, **changes)
        for got, want in zip(found, wanted, strict=True):
            if tolerance:
                np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)
                continue
            np.testing.assert_array_equal(got, want, strict=True)
            if want.dtype.kind == "f":
                assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()
    traced = wf.function(program, input_signature=signature)
    source = traced.get_concrete_function(*(signature or map(wf.constant, inputs))).graph
    graph = specialise(source, source.outputs, [x._kind for x in source.inputs], State())
    deeds = collections.Counter()
    for (_, deed), count in optimise(graph, options).items():
        deeds[deed] += count
    return Outcome(graph, deeds)


def repeat(count, step, value):
    return wf.while_loop(lambda i, _: i < count, lambda i, v: (i + 1, step(i, v)), (0, value))[1]
