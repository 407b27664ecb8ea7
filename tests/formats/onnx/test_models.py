"""Calling, differentiating and training loaded models."""

import copy

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

import weirflow as wf  # noqa: E402
from onnx_models import floats, parse  # noqa: E402
from weirflow.onnx import backend  # noqa: E402

NETWORK = """g (float[n, 3, 8, 8] x) => (y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, w1)
    b = BatchNormalization(a, scale, shift, mean, variance)
    c = Tanh(b)
    d = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (c)
    e = Conv(d, w2)
    f = Add(d, e)
    h = GlobalAveragePool(f)
    y = Flatten(h)
}"""
POWERS = """g (float x, int64 n) => (y, all) {
    y, all = Loop(n, "", x) <body = b (int64 i, bool c, float p) => (bool go, float q, float row) {
        q = Mul(p, x)
        go = Less(q, limit)
        row = Identity(q)
    }>
}"""
SCALARS = 'g (float[n] a, float[n] b) => (sum, "x.1") { sum = Add(a, b)  "x.1" = Sub(a, b) }'


def network():
    vectors = {name: floats(4, seed=i) for i, name in enumerate(["scale", "shift", "mean"])}
    filters = {"w1": floats(4, 3, 3, 3) / 5, "w2": floats(4, 4, 1, 1)}
    return parse(NETWORK, variance=np.full(4, 2, np.float32), **vectors, **filters)


def op_types(model, *specs):
    return [node.type for node in model.get_concrete_function(*specs).graph.nodes]


def derivative(function, x):
    x = wf.constant(x)
    with wf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x).numpy()


def test_inputs_and_outputs_go_by_position_or_name():
    model = wf.onnx.load(parse(SCALARS))
    assert [(port.name, port.shape) for port in model.inputs] == [("a", ("n",)), ("b", ("n",))]
    for result in model([3], [1]), model([3], b=[1]), model({"b": [1], "a": [3]}):
        assert result[0] == result.sum == [4]
        assert result[1] == result["x.1"] == [2]


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ([[1]], {}, "'b' is missing"),
        ([[1], [1]], {"c": [1]}, "'c' is not one of them"),
        ([[1], [1]], {"a": [1]}, "given twice"),
        ([[1], [[1]]], {}, r"'b' must have shape \['n'\]"),
        ([[1], ["text"]], {}, "'b' doesn't fit"),
        ([[1, 2], [1, 2, 3]], {}, r"node 'sum' \(Add\)"),
    ],
)
def test_wrong_inputs_are_named(args, kwargs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        wf.onnx.load(parse(SCALARS))(*args, **kwargs)


def test_an_initializer_is_the_default_of_its_input():
    model = wf.onnx.load(parse(SCALARS, b=np.ones(1, np.float32)))
    assert model([3]).sum == [4]
    assert model([3], b=[2]).sum == [5]


def test_a_convolutional_network_transposes_once():
    assert op_types(wf.onnx.load(network()), wf.TensorSpec([2, 3, 8, 8])).count("Transpose") == 1


def test_shape_arithmetic_folds_and_any_number_of_shapes_works():
    text = """g (float[a, b] x) => (y) {
        s = Shape(x)  n = ReduceProd(s)  t = Concat <axis = 0> (one, n)  y = Reshape(x, t)
    }"""
    model = wf.onnx.load(parse(text, one=[1]))
    assert set(op_types(model, wf.TensorSpec([2, 3]))) == {"Placeholder", "Const", "Reshape"}
    for size in range(1, 9):
        np.testing.assert_array_equal(model(floats(size, 2)), floats(size, 2).reshape(1, -1))


def test_weights_have_the_gradient_that_differences_give():
    model, x = wf.onnx.load(network(), trainable=True), floats(2, 3, 8, 8)
    assert set(model.weights) == {"w1", "w2", "scale", "shift"}
    assert len(model.trainable_variables) == 4
    weight, step = model.weights["w1"], floats(4, 3, 3, 3, seed=1) * 1e-3
    with wf.GradientTape() as tape:
        loss = wf.reduce_sum(model(x))
    predicted = np.sum(tape.gradient(loss, weight) * step)
    weight.assign_add(step)
    assert wf.reduce_sum(model(x)) - loss == pytest.approx(predicted, rel=0.05)


def test_a_copy_has_weights_of_its_own():
    model, x = wf.onnx.load(network(), trainable=True), floats(2, 3, 8, 8)
    before, twin = model(x), copy.deepcopy(model)
    model.weights["shift"].assign_add(wf.ones([4]))
    np.testing.assert_array_equal(twin(x), before)
    assert not np.allclose(model(x), before)


def test_a_model_can_be_saved_in_our_format(tmp_path):
    model, x = wf.onnx.load(network(), trainable=True), floats(2, 3, 8, 8)
    wf.saved_model.save(model, tmp_path, signatures=model.get_concrete_function())
    (y,) = wf.saved_model.load(tmp_path).signatures["serving_default"](x=x).values()
    np.testing.assert_allclose(y, model(x), atol=1e-6)


def test_a_saved_model_keeps_its_input_names_after_calls(tmp_path):
    model = wf.onnx.load(network())
    for batch in range(1, 7):
        model(x := floats(batch, 3, 8, 8))
    signature = model.get_concrete_function(wf.TensorSpec([None, 3, 8, 8], name="x"))
    wf.saved_model.save(model, tmp_path, signatures=signature)
    (y,) = wf.saved_model.load(tmp_path).signatures["serving_default"](x=x).values()
    np.testing.assert_allclose(y, model(x), atol=1e-6)


def test_weights_can_be_chosen():
    assert list(wf.onnx.load(network(), trainable=["mean"]).weights) == ["mean"]
    assert list(wf.onnx.load(network(), trainable=lambda name: "2" in name).weights) == ["w2"]
    with pytest.raises(ValueError, match="no float initializer 'w3'"):
        wf.onnx.load(network(), trainable=["w3"])


def test_if_takes_and_differentiates_one_branch():
    text = """g (float x) => (y) {
        c = Greater(x, zero)
        y = If(c) <then_branch = t () => (a) { a = Mul(x, x) },
                   else_branch = e () => (b) { b = Neg(x) }>
    }"""
    model = wf.onnx.load(parse(text, zero=np.float32(0)))
    assert "If" in op_types(model)
    assert [derivative(model, 3.0), derivative(model, -3.0)] == [6, -1]


def test_a_branch_that_is_not_taken_need_not_fit():
    text = """g (float[n] x, bool c) => (y) {
        y = If(c) <then_branch = t () => (a) { a = Add(x, w) },
                   else_branch = e () => (b) { b = Neg(x) }>
    }"""
    model = wf.onnx.load(parse(text, w=floats(3)))
    assert wf.function(lambda c: model([1, 2], c))(wf.constant(False)).numpy().tolist() == [-1, -2]
    with pytest.raises(wf.errors.InvalidArgumentError, match=r"node 'a' \(Add\)"):
        model([1, 2], True)


def test_loop_ends_at_its_limit_or_its_condition():
    model = wf.onnx.load(parse(POWERS, limit=np.float32(20)))
    assert "While" in op_types(model)
    rows = [model(2, n).all.numpy().tolist() for n in (0, 2, 100)]
    assert rows == [[], [4, 8], [4, 8, 16, 32]]
    assert derivative(lambda x: model(x, 2).all, 2.0) == 4 + 12


def test_scan_follows_its_axes_and_directions():
    text = """g (float[2] s, float[2, n] x) => (total, sums) {
        total, sums = Scan(s, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = b (a, item) => (c, row) { c = Add(a, item)  row = Identity(c) }>
    }"""
    model, x = wf.onnx.load(parse(text)), floats(2, 5)
    np.testing.assert_allclose(model([0, 0], x).sums, x[:, ::-1].cumsum(1)[:, ::-1], 1e-5)
    np.testing.assert_array_equal(derivative(lambda x: model([0, 0], x).sums, x)[0], range(1, 6))


def test_a_sequence_that_grows_with_the_data_runs_op_by_op():
    text = """g (float[1] x, int64 n) => (y) {
        empty = SequenceEmpty()
        items = Loop(n, "", empty) <body = b (i, c, s) => (c, t) { t = SequenceInsert(s, x) }>
        y = ConcatFromSequence <axis = 0> (items)
    }"""
    model = wf.onnx.load(parse(text))
    assert model([7], 3).numpy().tolist() == [7, 7, 7]
    assert derivative(lambda x: model(x, 4), [1.0]) == [4]
    with pytest.raises(wf.errors.UnimplementedError, match=r"(?s)\(Loop\).*outside wf.function"):
        wf.function(lambda n: model([7], n))(wf.constant(3, wf.int64))


def test_functions_take_attributes_and_defaults():
    text = """g (float x) => (y) { a = my.Scale <by = 5.0> (x)  y = my.Scale(a) }
        <domain: "my", opset_import: ["": 21]>
        Scale <by: float = 2.0> (v) => (w) {
            k = Constant <value_float: float = @by> ()
            w = Mul(v, k)
        }
    """
    assert wf.onnx.load(parse(text))(1) == 10


def test_the_backend_gives_arrays():
    (total, _) = backend.run_model(parse(SCALARS), [floats(2), floats(2)])
    np.testing.assert_array_equal(total, 2 * floats(2), strict=True)
    node = onnx.helper.make_node("StringConcat", ["a", "b"], ["c"])
    assert backend.run_node(node, [np.array(["é"]), np.array(["a"])])["c"].tolist() == ["éa"]
    assert not backend.is_compatible(parse("g (x) => (y) { y = my.Unknown(x) }"))
    assert not backend.supports_device("CUDA")
