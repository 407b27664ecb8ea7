"""Building graphs: names, edges, scopes, inferred shapes, and walks."""

import sys

import pytest

import weirflow as wf
from weirflow.ir import walks

v1 = wf.compat.v1


@pytest.fixture
def graph():
    with wf.Graph().as_default() as graph:
        yield graph


def test_a_node_knows_its_parts(graph):
    x = v1.placeholder(wf.float32, [None, 3], name="x")
    with wf.device("/cpu:0"), wf.control_dependencies([x]):
        line, y = sys._getframe().f_lineno, wf.matmul(x, x, transpose_a=True, name="y")
    node = graph.get_operation_by_name("y")
    assert (node.type, node.device, y.name, y.shape) == ("MatMul", "/device:CPU:0", "y:0", [3, 3])
    assert node.get_attr("transpose_a") and node.get_attr("T") is wf.float32
    assert list(node.control_inputs) == [x.op] and x.consumers() == [node]
    assert node.label == f"MatMul 'y' at test_graphs.py:{line}"
    assert graph.get_tensor_by_name("y:0") is y is node.outputs[0]


def test_names_are_scoped_and_unique(graph):
    def name(text):
        return wf.constant(0, name=text).op.name

    assert [name("a"), name("a_1"), name("a"), name("a_1")] == ["a", "a_1", "a_2", "a_1_1"]
    with wf.name_scope("outer") as outer, wf.name_scope("inner"):
        assert name("a") == "outer/inner/a"
        with graph.name_scope(None):
            assert name("b") == "b"
    with wf.name_scope("outer"):
        assert name("a") == "outer_1/a"
    with graph.name_scope(outer):
        assert name("a") == "outer/a"
    with pytest.raises(ValueError, match="not a valid name"):
        name("a:b")


@pytest.mark.parametrize(
    ("name", "error"),
    [("nothing:0", KeyError), ("x:1", KeyError), ("x", ValueError), ("x:y", ValueError)],
)
def test_a_name_that_is_no_tensors(graph, name, error):
    wf.constant(0, name="x")
    with pytest.raises(error):
        graph.get_tensor_by_name(name)


def test_control_dependencies_nest_and_can_be_cleared(graph):
    a, b = wf.no_op(), wf.no_op()
    with wf.control_dependencies([a]), wf.control_dependencies([b, a]):
        assert list(wf.no_op().control_inputs) == [a, b]
        with wf.control_dependencies(None):
            assert not wf.no_op().control_inputs


def test_graphs_are_independent(graph):
    x = wf.constant(1, name="x")
    with wf.Graph().as_default() as other:
        assert wf.constant(2, name="x").name == "x:0"
        with pytest.raises(ValueError, match="outside the graph"):
            x + 1
        with pytest.raises(ValueError, match="another graph"):
            wf.control_dependencies([x])
    assert v1.get_default_graph() is graph is not other


def test_a_refused_node_leaves_no_trace(graph):
    x = v1.placeholder(wf.float32, [2, 3])
    with pytest.raises(ValueError, match=r"MatMul 'y' at test_graphs.py:\d+: .*\[2, 3\]"):
        wf.matmul(x, x, name="y")
    assert graph.get_operations() == [x.op]
    assert wf.identity(x, name="y").name == "y:0"


def test_a_finalized_graph_runs_but_cannot_grow(graph):
    state = wf.Variable(3)
    graph.finalize()
    with pytest.raises(RuntimeError, match="finalized"):
        wf.no_op()
    with v1.Session() as session:
        session.run(state.initializer)
        assert session.run(state) == 3


def test_shapes_are_inferred_through_values_that_are_partly_known(graph):
    x = v1.placeholder(wf.float32, [None, 6])
    sizes = wf.shape(x)
    assert wf.reshape(x, [sizes[0], sizes[1] // 2, 2]).shape == [None, 3, 2]
    assert wf.zeros(wf.concat([sizes[::-1], [5]], 0)).shape == [6, None, 5]
    assert wf.get_static_value(sizes[1] * 2) == 12 and wf.get_static_value(sizes) is None
    assert wf.zeros(v1.placeholder_with_default([2, 3], [2])).shape == [None, None]


@pytest.mark.parametrize("use", [bool, int, float, lambda x: x.numpy(), lambda x: [1][x]])
def test_a_graph_tensor_has_no_python_value(graph, use):
    with pytest.raises(TypeError, match=r"test_graphs.py:\d+: 'x:0' is a graph tensor"):
        use(v1.placeholder(wf.int32, [], name="x"))


def test_walks_keep_program_order(graph):
    x = v1.placeholder(wf.float32)
    a, b, unused = -x, wf.sin(x), wf.cos(x)
    with wf.control_dependencies([unused]):
        y = b * a
    assert walks.ancestors([y]) == [x.op, a.op, b.op, y.op]
    assert walks.ancestors([y], until=lambda tensor: tensor is x) == [a.op, b.op, y.op]
    assert walks.ancestors([y], controls=True) == walks.live_nodes(graph, [y]) == graph.nodes
