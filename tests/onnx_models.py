"""Small ONNX models for tests."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def parse(text, opset=21, **initializers):
    """A model from a graph in ONNX's text syntax, which functions may follow."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "my": 1]>{text}')
    for name, value in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def one_node(op, x, *constants, opset=21, outputs=1, **attrs):
    """A model of one node. Its first input is `x`, with an open first size; None is absent."""
    names = ["" if value is None else f"c{i}" for i, value in enumerate(constants)]
    results = [f"y{i}" for i in range(outputs)]
    dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], results, **attrs)],
        op,
        [helper.make_tensor_value_info("x", dtype, ["first", *x.shape[1:]])],
        [onnx.ValueInfoProto(name=name) for name in results],
        [
            numpy_helper.from_array(np.asarray(c), n)
            for c, n in zip(constants, names, strict=True)
            if n
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
