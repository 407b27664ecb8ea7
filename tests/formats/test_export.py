import numpy as np
import pytest

import weirflow as wf
from v1_graphs import Builder, session_on

v1 = wf.compat.v1


def branches_in_a_loop(x):
    def body(i, y):
        y = wf.cond(i % 2 == 0, lambda: wf.sin(y) * x, lambda: y + 1)
        return i + 1, wf.switch_case(i, [lambda: y, lambda: -y, lambda: y * y])

    return wf.while_loop(lambda i, y: i < 4, body, [0, x])[1]


def scan(x):
    return wf.scan(lambda total, item: total * item, x)


def slope(x):
    return wf.gradients(branches_in_a_loop(x), x)[0]


def counted(x):
    total = v1.Variable([0.0, 0.0])

    def body(i):
        total.assign_add(x)
        total.assign(total * 2)
        return [i + 1]

    with wf.control_dependencies([total.initializer]):
        done = wf.while_loop(lambda i: i < 3, body, [0])
    with wf.control_dependencies(wf.nest.flatten(done)):
        return total.read_value()


PROGRAMS = [branches_in_a_loop, scan, slope, counted]


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_graph_means_the_same_when_read_back(program):
    feeds = {"x:0": [0.5, 2.0]}
    with wf.Graph().as_default() as graph, v1.Session() as session:
        wf.identity(program(v1.placeholder(wf.float32, [2], "x")), name="y")
        expected = session.run("y:0", feeds)
    with session_on(v1.GraphDef.FromString(graph.as_graph_def().SerializeToString())) as session:
        np.testing.assert_allclose(session.run("y:0", feeds), expected, rtol=1e-6)


def test_nodes_keep_their_names_edges_devices_and_attributes():
    with wf.Graph().as_default() as graph:
        a = wf.constant([[1, 2]], name="a")
        with wf.control_dependencies([wf.no_op("first")]), wf.device("/cpu:0"):
            wf.matmul(a, a, transpose_b=True, name="b")
    b = graph.as_graph_def(add_shapes=True).node[-1]
    assert (b.name, b.op, b.input, b.device) == (
        "b",
        "MatMul",
        ["a", "a", "^first"],
        "/device:CPU:0",
    )
    assert b.attr["transpose_b"].b and b.attr["T"].type == wf.int32.as_datatype_enum
    assert [dim.size for dim in b.attr["_output_shapes"].list.shape[0].dim] == [1, 1]


def test_a_v1_loop_keeps_its_back_edges():
    g = Builder()
    (y,) = g.repeat(g.const(3), lambda i, y: [g.op("AddV2", y, y)], [g.const(1.0)])
    with session_on(g.graph_def) as session, session_on(session.graph.as_graph_def()) as again:
        assert again.run(f"{y}:0") == 8


def test_python_callbacks_cannot_be_written():
    with wf.Graph().as_default() as graph:
        wf.numpy_function(lambda: 1.0, [], wf.float64, name="callback")
    with pytest.raises(wf.errors.UnimplementedError, match="callback"):
        graph.as_graph_def()


def test_freezing():
    with wf.Graph().as_default() as graph, v1.Session() as session:
        weight = v1.Variable([1.0, 2.0], name="weight")
        wf.multiply(weight, 3.0, name="y")
        wf.identity(wf.cond(wf.constant(True), lambda: weight * 1, lambda: weight * 2), name="z")
        session.run(weight.initializer)
        freeze = v1.graph_util.convert_variables_to_constants
        frozen = freeze(session, graph.as_graph_def(), ["y"])
        with pytest.raises(wf.errors.UnimplementedError, match="cannot be frozen"):
            freeze(session, graph.as_graph_def(), ["z"])
    with session_on(frozen) as session:
        assert session.run("y:0").tolist() == [3, 6]
