"""Translators against ONNX's reference evaluator: traced, with an open size, and op by op."""

import numpy as np
import pytest

pytest.importorskip("onnx")
from onnx.reference import ReferenceEvaluator

import weirflow as wf
from onnx_models import floats, one_node, parse

f32 = np.float32
IMAGES, SIGNALS, STEPS, TABLE = floats(2, 4, 7, 6), floats(2, 4, 9), floats(5, 2, 3), floats(3, 5)
BYTES = np.random.default_rng(0).integers(0, 256, (3, 600), np.uint8)
SIGNED = BYTES[::-1].astype(np.int8)


def case(op, *inputs, **attrs):
    return pytest.param(op, inputs, attrs, id=op)


def recurrent(gates, directions=1):
    rows = 4 * gates
    return (
        STEPS,
        floats(directions, rows, 3),
        floats(directions, rows, 4),
        floats(directions, 2 * rows),
    )


CASES = [
    case("Div", np.array([7, -7]), -2),
    case("Mod", np.array([7, -7]), 3, fmod=1),
    case("Pow", TABLE, 3),
    case("Clip", TABLE, None, f32(0.3)),
    case("BitShift", np.array([200, 3], np.uint8), np.array([1, 9], np.uint8), direction="RIGHT"),
    case("Elu", TABLE, alpha=0.5),
    case("PRelu", IMAGES, floats(4, 1, 1)),
    case("Gelu", TABLE, approximate="tanh"),
    case("Mish", TABLE),
    case("Softmax", IMAGES, axis=1),
    case("LogSoftmax", np.array([[1, 1, 0], [3, -2, 0]], f32)),
    case("Hardmax", IMAGES, axis=2),
    case("Shape", IMAGES, start=-3, end=-1),
    case("Reshape", IMAGES, [0, -1, 3]),
    case("Flatten", IMAGES, axis=-1),
    case("Unsqueeze", TABLE, [-1, 0]),
    case("Expand", TABLE[:, :1], [2, 1, 4]),
    case("Concat", IMAGES, IMAGES[:1], axis=0),
    case("Split", TABLE, axis=1, num_outputs=2, outputs=2),
    case("Slice", IMAGES, [-1, 1], [-(2**63), 2**63 - 1], [0, -1], [-1, 2]),
    case("Pad", TABLE, [1, 4, 0, 2], mode="reflect"),
    case("Pad", TABLE, [1, 2], None, [-1], mode="wrap"),
    case("DepthToSpace", IMAGES, blocksize=2, mode="CRD"),
    case("Trilu", IMAGES, -1, upper=0),
    case("OneHot", np.array([0, -1, 7]), 3, np.array([2, 5], f32), axis=0),
    case("Gather", TABLE, [[-1, 0]]),
    case("GatherElements", TABLE, [[-1, 0], [2, 2], [1, 0]], axis=1),
    case("GatherND", IMAGES, [[-1, 2], [0, -3]]),
    case("ScatterElements", TABLE, [[1, 1]], floats(1, 2), axis=1, reduction="mul"),
    case("ScatterND", TABLE, [[-1], [0]], floats(2, 5)),
    case("TopK", TABLE, [2], axis=0, largest=0, outputs=2),
    case("NonZero", TABLE > 0),
    case("ReduceL2", IMAGES, [1, -1], keepdims=0),
    case("ReduceMean", IMAGES, axes=[2], opset=13),
    case("ArgMax", np.array([[1, 3, 3], [2, 2, 0]], f32), axis=1, select_last_index=1),
    case("CumSum", TABLE, 1, exclusive=1, reverse=1),
    case("MatMul", IMAGES, floats(6)),
    case("Gemm", TABLE, floats(2, 5), floats(2), transB=1, alpha=0.5, beta=2.0),
    case("Einsum", IMAGES, floats(6, 2), equation="... i, i j -> ... j"),
    case("BatchNormalization", IMAGES, floats(4), floats(4, seed=1), floats(4), abs(floats(4))),
    case("InstanceNormalization", SIGNALS, floats(4), floats(4, seed=1)),
    case("GroupNormalization", IMAGES, floats(4), floats(4, seed=1), num_groups=2),
    case("LayerNormalization", IMAGES, floats(7, 6), floats(6), axis=2, outputs=3),
    case("Conv", IMAGES, floats(6, 2, 3, 2), floats(6), group=2, pads=[1, 0, 2, 1], strides=[2, 1]),
    case("Conv", IMAGES, floats(8, 1, 2, 2), group=4, dilations=[2, 2], strides=[2, 2]),
    case("Conv", SIGNALS, floats(3, 4, 4), auto_pad="SAME_LOWER"),
    case("Conv", floats(1, 4, 3, 4, 5), floats(2, 2, 2, 2, 2), group=2, pads=[1, 0, 0, 0, 1, 0]),
    case("ConvTranspose", SIGNALS, floats(4, 2, 4), floats(2), strides=[3], pads=[2, 1]),
    case("ConvTranspose", IMAGES, floats(4, 2, 3, 3), strides=[2, 2], output_padding=[1, 0]),
    case("MaxPool", IMAGES, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    case("MaxPool", IMAGES, kernel_shape=[2, 2], dilations=[2, 1], outputs=2),
    case("AveragePool", SIGNALS, kernel_shape=[3], pads=[1, 2], strides=[2]),
    case("LpPool", IMAGES, kernel_shape=[2, 3], p=3),
    case("Resize", IMAGES, None, np.array([1, 1, 2, 1.5], f32)),
    case("Resize", IMAGES, None, None, [3, 11], axes=[2, 3], mode="cubic", antialias=1),
    case("GridSample", IMAGES, floats(2, 3, 3, 2), padding_mode="reflection"),
    case("QuantizeLinear", TABLE, abs(floats(5)) / 50, np.arange(5, dtype=np.int8)),
    case("DequantizeLinear", BYTES, floats(3, 2), axis=1, block_size=300),
    case("DynamicQuantizeLinear", TABLE, outputs=3),
    case("MatMulInteger", BYTES | 192, (BYTES | 192).T, np.uint8(1), np.uint8(2)),
    case("MatMulInteger", BYTES, SIGNED.T, np.uint8(200), np.int8([0, 0, 0])),
    case("MatMulInteger", SIGNED, SIGNED.T, np.int8(-7), np.int8([5, -128, 0])),
    case("MatMulInteger", SIGNED.reshape(3, 20, 30), BYTES.reshape(3, 30, 20)),
    case("MatMulInteger", BYTES, SIGNED[0], None, np.int8(3)),
    case("RNN", *recurrent(1), hidden_size=4),
    case("GRU", *recurrent(3), hidden_size=4, linear_before_reset=1, outputs=2),
    case("LSTM", *recurrent(4, 2), hidden_size=4, direction="bidirectional", outputs=2),
    case("DFT", floats(2, 6, 2), 8, inverse=1),
    case("STFT", floats(2, 20, 1), 3, floats(8), 8),
    case("Attention", IMAGES, IMAGES[:, :2], IMAGES[:, 2:], is_causal=1, opset=23),
]


def assert_same(found, expected):
    for mine, theirs in zip(wf.nest.flatten(found), expected, strict=True):
        assert mine.dtype == theirs.dtype
        assert mine.shape == theirs.shape
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-5)
        else:
            np.testing.assert_array_equal(mine, theirs)


@pytest.mark.parametrize(("op", "inputs", "attrs"), CASES)
def test_operator(op, inputs, attrs):
    proto, x = one_node(op, *inputs, **attrs), wf.constant(inputs[0])
    expected = ReferenceEvaluator(proto).run(None, {"x": inputs[0]})
    model = wf.onnx.load(proto)
    assert_same(wf.function(model.__call__, autograph=False)(x), expected)
    assert_same(wf.onnx.load(proto).get_concrete_function()(x), expected)
    wf.config.run_functions_eagerly(True)
    try:
        assert_same(model(x), expected)
    finally:
        wf.config.run_functions_eagerly(False)


@pytest.mark.parametrize(
    "body",
    [
        "y = Concat <axis = 1> (t, x)",
        "y = Mul(t, row)",
        "y = Softmax <axis = 1> (t)",
        "y = ReduceSum <keepdims = 0> (t, two)",
        "y = Slice(t, zero, two, two)",
        "y = Pad(t, pads)",
        "y, z = Split <axis = 1, num_outputs = 2> (t)",
        "y = Shape(t)",
        "u = Transpose <perm = [0, 1, 3, 2]> (t)  y = MatMul(u, t)",
    ],
)
def test_operators_after_a_convolution_see_channels_first(body):
    proto = parse(
        f"g (float[2, 4, 7, 6] x) => (y) {{ t = Conv(x, w) {body} }}",
        w=floats(4, 4, 1, 1),
        row=floats(6),
        zero=[0],
        two=[2],
        pads=[0, 1, 2, 0, 0, 0, 0, 3],
    )
    assert_same(wf.onnx.load(proto)(IMAGES), ReferenceEvaluator(proto).run(None, {"x": IMAGES}))


def test_softmax_before_opset_13_spans_the_trailing_axes():
    y = wf.onnx.load(one_node("Softmax", IMAGES, axis=2, opset=11))(IMAGES)
    np.testing.assert_allclose(y, np.exp(IMAGES) / np.exp(IMAGES).sum((2, 3), keepdims=True), 1e-5)


@pytest.mark.parametrize(("start", "end", "kept"), [(-9, -9, [0]), (1, 2**63 - 1, [1, 0])])
def test_a_backward_slice_is_clamped_as_onnx_runtime_does(start, end, kept):
    model = wf.onnx.load(one_node("Slice", TABLE, [start], [end], [0], [-1]))
    np.testing.assert_array_equal(model(TABLE), TABLE[kept])


def test_a_recurrent_layer_stops_at_each_length():
    def run(x, lengths):
        inputs = x, *recurrent(4, 2)[1:], lengths
        return wf.onnx.load(one_node("LSTM", *inputs, direction="bidirectional", outputs=3))(x)

    y, h, c = run(STEPS, np.array([5, 2], np.int32))
    short = run(STEPS[:2, 1:], None)
    assert_same([y[:2, :, 1:], h[:, 1:], c[:, 1:]], [part.numpy() for part in short])
    assert not y[2:, :, 1].numpy().any()


def test_random_operators_draw_anew_on_each_call():
    model = wf.onnx.load(parse("g () => (y) { y = RandomNormal <shape = [50]> () }"))
    assert not np.array_equal(model(), model())
