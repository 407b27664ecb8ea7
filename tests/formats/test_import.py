import numpy as np
import pytest
from google.protobuf import text_format

import weirflow as wf
from v1_graphs import Builder, const, node, session_on
from weirflow.formats.schema import message_class

v1 = wf.compat.v1
A = const("a", np.float32([1, 2]))


def graph_of(*nodes, **fields):
    return v1.GraphDef(node=nodes, **fields)


def run(graph_def, fetch, feeds=None):
    with session_on(graph_def) as session:
        return session.run(fetch, feeds)


def test_nodes_may_come_in_any_order_and_chains_may_be_long():
    chain = [node(f"n{i}", "Neg", f"n{i - 1}" if i else "a") for i in range(3001)]
    assert run(graph_of(*reversed(chain), A), "n3000:0").tolist() == [-1, -2]


def test_prefixes_mapped_inputs_and_returned_elements():
    graph_def = graph_of(A, node("b", "Neg", "a"), node("b_1", "Neg", "b:0"))
    with wf.Graph().as_default(), v1.Session() as session:
        assert wf.import_graph_def(graph_def) is None
        b, op = wf.import_graph_def(graph_def, {"a": wf.constant(5.0)}, ["b:0", "b_1"])
        assert (b.name, op.name, session.run(b)) == ("import_1/b:0", "import_1/b_1", -5)
        wf.constant(0, name="b")
        renamed = wf.import_graph_def(graph_def, return_elements=["b", "b_1"], name="")
        assert [each.name for each in renamed] == ["b_2", "b_1"]


def test_unknown_ops_are_all_listed():
    with pytest.raises(wf.errors.NotFoundError, match=r"Frob \(node 'x'\), Nicate .* op package"):
        run(graph_of(A, node("x", "Frob", "a"), node("y", "Nicate", "x")), "y:0")


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (node("out", "Neg", "gone"), "no such node"),
        (node("out", "Neg", "a", "^gone"), "no such node"),
        (node("out", "Neg", "a:1"), "no tensor 'a:1'"),
        (node("out", "Neg", "a:-1"), "no tensor"),
        (node("out", "Neg", "out"), "cycle"),
        (node("out", "Neg"), "too few inputs"),
        (node("out", "Neg", "a", "a"), "takes 1 inputs"),
        (node("out", "Neg", "a", T=wf.int32), "float32 where int32"),
        (node("out", "Neg", "a", T="float"), "kind type"),
        (node("out", "Neg", "a", colour=3), "no attribute 'colour'"),
        (node("out", "Cast", "a"), "'DstT' is missing"),
        (node("out", "MatMul", "a", "a"), "rank|matri"),
        (node("out", "Pack", "a", N=2**40), "too few inputs"),
        (node("out", "Unpack", "a", num=2**40), "outputs"),
        (node("out", "Const", dtype=wf.int32, value=np.float32(1)), "int32"),
        (node("out", "Assign", "a", "a"), "must be a variable"),
        (node("out", "While", "a"), "'cond' is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else value.op,
)
def test_a_bad_node_is_named_and_nothing_is_added(bad, words):
    with wf.Graph().as_default() as graph:
        with pytest.raises(wf.errors.InvalidArgumentError, match=words) as caught:
            wf.import_graph_def(graph_of(A, bad), name="")
        assert isinstance(caught.value, ValueError) and "'out'" in str(caught.value)
        assert graph.get_operations() == []
        assert wf.constant(1, name="a").name == "a:0"


@pytest.mark.parametrize(
    "options",
    [{"input_map": {"gone:0": 1.0}}, {"input_map": {"a:0": 1}}, {"return_elements": ["b"]}],
)
def test_bad_options_are_refused(options):
    with wf.Graph().as_default() as graph:
        with pytest.raises(ValueError, match=next(iter(options))):
            wf.import_graph_def(graph_of(A), **options)
        assert graph.get_operations() == []


def test_recorded_shapes_are_not_trusted():
    lie = v1.AttrValue(list={"shape": [{"dim": [{"size": 7}]}]})
    with wf.Graph().as_default():
        graph_def = graph_of(A, node("b", "Neg", "a", _output_shapes=lie))
        assert wf.import_graph_def(graph_def, return_elements=["b:0"])[0].shape == [2]


def test_a_newer_attribute_at_its_default_is_accepted():
    attribute = {"name": "colour", "default_value": {"i": 3}}
    op_list = message_class("OpList", __name__)(op=[{"name": "Neg", "attr": [attribute]}])
    with wf.Graph().as_default() as graph:
        wf.import_graph_def(graph_of(A, node("b", "Neg", "a", colour=3)), producer_op_list=op_list)
    assert len(graph.get_operations()) == 2


@pytest.mark.parametrize(("producer", "rank"), [(21, None), (22, 0)])
def test_old_placeholders_had_no_scalar_shape(producer, rank):
    x = node("x", "Placeholder", dtype=wf.float32, shape=[])
    with wf.Graph().as_default():
        graph_def = graph_of(x, versions={"producer": producer})
        assert wf.import_graph_def(graph_def, return_elements=["x:0"])[0].shape.rank == rank


def test_v1_variables():
    graph_def = graph_of(
        A,
        node("v", "VariableV2", dtype=wf.float32, shape=[2]),
        node("start", "Assign", "v", "a"),
        node("step", "AssignAdd", "v", "a"),
        node("after", "Identity", "v", "^step"),
        node("ready", "IsVariableInitialized", "v"),
    )
    with session_on(graph_def) as session:
        assert not session.run("ready:0")
        session.run("start")
        assert session.run("after:0").tolist() == [2, 4]
        assert session.run("v:0").tolist() == [2, 4]


def test_old_versions_of_ops():
    graph_def = graph_of(
        A,
        const("images", np.float32([[[[3, 6]]]])),
        node("top", "TopK", "a", k=1),
        node(
            "norm",
            "BatchNormWithGlobalNormalization",
            *["images", "a", "a", "a", "a"],
            variance_epsilon=2.0,
            scale_after_normalization=True,
        ),
    )
    value, index, normalised = run(graph_def, ["top:0", "top:1", "norm:0"])
    assert (value.tolist(), index.tolist()) == ([2], [1])
    np.testing.assert_allclose(normalised.ravel(), [2 / 3**0.5 + 1, 6], rtol=1e-6)


def with_function(body_op, *nodes):
    library = f"""library {{ function {{
        signature {{
            name: "f" attr {{ name: "U" type: "type" }}
            input_arg {{ name: "x" type_attr: "U" }} output_arg {{ name: "y" type_attr: "U" }}
        }}
        node_def {{
            name: "n" op: "{body_op}" input: "x" attr {{ key: "T" value {{ placeholder: "U" }} }}
        }}
        ret {{ key: "y" value: "n:y:0" }}
    }} }}"""
    return text_format.Merge(library, graph_of(A, *nodes))


def test_functions_are_inlined():
    f = v1.AttrValue(func={"name": "f", "attr": {"U": {"type": "DT_FLOAT"}}})
    calls = node("b", "f", "a", U=wf.float32), node("b/n", "PartitionedCall", "b", f=f)
    first, second = run(with_function("Square", *calls), ["b:0", "b/n:0"])
    assert (first.tolist(), second.tolist()) == ([1, 4], [1, 16])


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(ValueError, match="calls itself"):
        run(with_function("f", node("b", "f", "a")), "b:0")


def test_calls_that_multiply_are_refused_before_they_are_inlined():
    def function(level):
        calls = [node(name, f"f{level - 1}") for name in "pq"] if level else []
        return {"signature": {"name": f"f{level}"}, "node_def": calls}

    with pytest.raises(ValueError, match="limit"):
        run(graph_of(node("b", "f40"), library={"function": map(function, range(41))}), "b")


def test_graph_util():
    graph_def = graph_of(A, node("b", "Identity", "a"), node("c", "Identity", "b"))
    graph_def.node.extend([node("d", "Neg", "c:0"), node("other", "Neg", "a")])
    cut = v1.graph_util.extract_sub_graph(graph_def, ["d"])
    assert [each.name for each in cut.node] == ["a", "b", "c", "d"]
    assert v1.graph_util.remove_training_nodes(cut) == graph_of(
        A, node("d", "Neg", "a"), library={}, versions={}
    )


def test_optionals_and_the_zeros_of_a_list():
    types = v1.AttrValue(list={"type": ["DT_FLOAT", "DT_INT32"]})
    shapes = v1.AttrValue(list={"shape": [{"unknown_rank": True}, {}]})
    graph_def = graph_of(
        A,
        const("any", np.int32(-1)),
        node("list", "TensorListFromTensor", "a", "any"),
        node("shape", "TensorListElementShape", "list", shape_type=wf.int64),
        node("zeros", "ZerosLike", "list"),
        node("length", "TensorListLength", "zeros"),
        node("some", "OptionalFromValue", "a", "length"),
        node("got", "OptionalGetValue", "some", output_types=types, output_shapes=shapes),
        node("none", "OptionalNone"),
        node("has", "OptionalHasValue", "none"),
    )
    results = run(graph_def, ["got:0", "got:1", "has:0", "shape:0"])
    assert [result.tolist() for result in results] == [[1, 2], 2, False, []]


def test_a_v1_loop_inside_a_function():
    g = Builder()
    (y,) = g.repeat(g.const(3), lambda i, y: [g.op("Square", y)], [g.placeholder("x")])

    @wf.function
    def power(x):
        return wf.import_graph_def(g.graph_def, {"x:0": x}, [f"{y}:0"])[0]

    x = wf.constant(2.0, wf.float64)
    assert power(x) == 256
    with wf.GradientTape() as tape:
        tape.watch(x)
        result = power(x)
    assert tape.gradient(result, x) == 1024
