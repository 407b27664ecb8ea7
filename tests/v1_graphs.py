"""Writes GraphDefs with control flow laid out as TensorFlow 1 lays it out."""

import contextlib
import itertools

import numpy as np

import weirflow as wf

v1 = wf.compat.v1


def attr_value(value):
    if isinstance(value, v1.AttrValue):
        return value
    if isinstance(value, wf.DType):
        return v1.AttrValue(type=value.as_datatype_enum)
    if isinstance(value, np.ndarray | np.generic):
        return v1.AttrValue(tensor=wf.make_tensor_proto(value))
    if isinstance(value, list):
        sizes = [{"size": -1 if size is None else size} for size in value]
        return v1.AttrValue(shape={"dim": sizes})
    if isinstance(value, str):
        return v1.AttrValue(s=value.encode())
    return v1.AttrValue(**{{bool: "b", int: "i", float: "f"}[type(value)]: value})


def node(name, op, *inputs, **attrs):
    attrs = {key: attr_value(value) for key, value in attrs.items()}
    return v1.NodeDef(name=name, op=op, input=inputs, attr=attrs)


def const(name, value, *controls):
    value = np.asarray(value)
    return node(name, "Const", *controls, value=value, dtype=wf.as_dtype(value.dtype))


@contextlib.contextmanager
def session_on(graph_def):
    with wf.Graph().as_default() as graph:
        wf.import_graph_def(graph_def, name="")
        with v1.Session(graph=graph) as session:
            yield session


class Scope:
    """A branch or loop body. `admit` brings in a tensor from the scope around it."""

    def __init__(self, parent=None, admit=None, pivot=None):
        self.parent, self.admit, self.pivot = parent, admit, pivot
        self.admitted = {}


class Builder:
    """Tensors are names. Using one from an outer scope adds the Switches and Enters on the way."""

    def __init__(self):
        self.graph_def = v1.GraphDef(versions={"producer": 1000})
        self.scope = Scope()
        self.homes = {}
        self.numbers = itertools.count()

    def raw(self, scope, op, *inputs, name=None, **attrs):
        name = name or f"{op}_{next(self.numbers)}"
        self.graph_def.node.append(node(name, op, *inputs, **attrs))
        self.homes[name] = scope
        return name

    def seen_from(self, scope, tensor):
        if self.homes[tensor.partition(":")[0]] is scope:
            return tensor
        if tensor not in scope.admitted:
            scope.admitted[tensor] = scope.admit(self.seen_from(scope.parent, tensor))
        return scope.admitted[tensor]

    def op(self, op, *inputs, **attrs):
        inputs = [self.seen_from(self.scope, x) for x in inputs]
        if self.scope.pivot and all(x.startswith("Enter") for x in inputs):
            inputs.append(f"^{self.scope.pivot}")
        return self.raw(self.scope, op, *inputs, **attrs)

    def placeholder(self, name, dtype=wf.float64, shape=()):
        return self.op("Placeholder", name=name, dtype=dtype, shape=list(shape))

    def const(self, value):
        value = np.asarray(np.int32(value) if isinstance(value, int) else value)
        return self.op("Const", value=value, dtype=wf.as_dtype(value.dtype))

    def cond(self, pred, true_fn, false_fn):
        outer, results = self.scope, []
        pred = self.op("Identity", pred)
        for side, fn in enumerate((false_fn, true_fn)):
            scope = self.scope = Scope(outer)
            scope.admit = lambda x: f"{self.raw(scope, 'Switch', x, pred)}:{side}"
            scope.pivot = self.raw(scope, "Identity", scope.admit(pred))
            results.append([self.seen_from(scope, x) for x in fn()])
        self.scope = outer
        return [self.raw(outer, "Merge", *pair) for pair in zip(*results, strict=True)]

    def loop(self, cond, body, initial):
        outer, frame = self.scope, f"frame_{next(self.numbers)}"
        initial = [self.op("Identity", x) for x in initial]
        scope = self.scope = Scope(outer)
        scope.admit = lambda x: self.raw(scope, "Enter", x, frame_name=frame, is_constant=True)
        nexts = [f"{frame}/next_{index}" for index in range(len(initial))]
        enters = [self.raw(scope, "Enter", x, frame_name=frame) for x in initial]
        merges = [self.raw(scope, "Merge", *pair) for pair in zip(enters, nexts, strict=True)]
        scope.pivot = merges[0]
        go = self.op("LoopCond", cond(*merges))
        switches = [self.raw(scope, "Switch", merge, go) for merge in merges]
        values = [self.raw(scope, "Identity", f"{switch}:1") for switch in switches]
        scope.pivot = values[0]
        for name, result in zip(nexts, body(*values), strict=True):
            self.op("NextIteration", result, name=name)
        self.scope = outer
        return [self.raw(outer, "Exit", switch) for switch in switches]

    def repeat(self, count, body, initial):
        """`for i in range(count): values = body(i, *values)`."""
        return self.loop(
            lambda i, *_: self.op("Less", i, count),
            lambda i, *values: [self.op("AddV2", i, self.const(1)), *body(i, *values)],
            [self.const(0), *initial],
        )[1:]
