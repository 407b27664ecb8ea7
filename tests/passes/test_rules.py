"""For each rule, a program on which it fires and a near miss on which it must not."""

from typing import Any, NamedTuple

import numpy as np
import pytest

import weirflow as wf
from optimising import optimised, ramp, repeat, run
from weirflow.passes.patterns import rules
from weirflow.registry import catalog

ODD = np.float32([[np.nan, np.inf, -np.inf], [0.0, -0.0, 2.5]])
INTS = np.int32([[-(2**31), 2**31 - 1, 0], [7, -3, 1]])
X, W, BIAS = ramp(2, 3), ramp(3, 4), ramp(4)
IMAGE, FILTER = ramp(1, 5, 5, 3), ramp(3, 3, 3, 4) / 9
PADDINGS = [[0, 0], [0, 0], [2, 1], [0, 1]]
HEADS = ramp(2, 16, 16) / 9
ANY, ROWS = [wf.TensorSpec(None)], [wf.TensorSpec([None, 3])]
raw = wf.raw_ops


class Case(NamedTuple):
    program: Any
    x: Any = ODD
    options: dict = {}  # noqa: RUF012


def loose(program, x=X, **options):
    return Case(program, x, {"tolerance": 1e-4, **options})


def vague(program, signature=ANY):
    return Case(program, X, {"signature": signature})


def conv(x, filters=FILTER):
    return wf.nn.conv2d(x, filters, 1, "SAME")


def slope_of_parts(part, x):
    """The gradient of a loop that adds up parts of x."""
    return wf.gradients(repeat(2, lambda i, y: y + wf.reduce_sum(part(i) ** 2), 0.0), x)


def patch(x, index=3):
    return wf.tensor_scatter_nd_update(x, [[index], [5]], [1.0, 2.0])


def both(first, then):
    """A program that returns the intermediate value too."""
    return lambda x: [y := first(x), then(y)]


def pooled_slope(activation):
    def program(x):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = wf.nn.max_pool2d(activation(x), 2, 1, "SAME")
        return tape.gradient(y, x, wf.ones_like(y) * 3)

    return program


def slope(step):
    def program(x):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = repeat(3, step, x)
        return tape.gradient(y, x)

    return program


def list_length(size):
    items = raw.TensorListReserve(element_shape=-1, num_elements=size, element_dtype=wf.int32)
    return raw.TensorListLength(input_handle=items)


def spelled_softmax(axis):
    def program(x):
        powers = wf.exp(x - wf.stop_gradient(wf.reduce_max(x, -1, keepdims=True)))
        return powers / wf.reduce_sum(powers, axis, keepdims=True)

    return program


def attention_weights(x):
    return wf.nn.softmax(wf.matmul(x, x, transpose_b=True))


def nchw(x):
    return wf.transpose(x, [0, 3, 1, 2])


def shaped(x, dims):
    return raw.EnsureShape(input=x, shape=dims)


CASES = {
    "drop_identity": (Case(lambda x: wf.stop_gradient(x)), Case(lambda x: -x)),
    "drop_proven_check": (Case(lambda x: shaped(x, [None, 3])), vague(lambda x: shaped(x, [2, 3]))),
    "materialise_shape": (
        vague(lambda x: wf.shape(x)[1], ROWS),
        vague(lambda x: wf.shape(x)[0], ROWS),
    ),
    "materialise_length": (
        Case(lambda n: list_length(2), 3),
        Case(list_length, 3),
    ),
    "fill_known_shape": (Case(lambda x: raw.OnesLike(x=x)), vague(lambda x: raw.OnesLike(x=x))),
    "broadcast_late": (
        Case(lambda x: wf.exp(wf.broadcast_to(x[1], [4, 3])) + x[0]),
        Case(lambda x: x[1] + wf.zeros([2, 3])),
    ),
    "drop_one": (Case(lambda x: 1.0 * x / 1.0), Case(lambda x: x * wf.ones([2, 1, 1]))),
    "drop_zero": (Case(lambda x: x - 0.0 + -0.0), Case(lambda x: (x + 0.0, 0.0 - x, x - -0.0))),
    "cancel_involution": (Case(lambda n: wf.negative(-n), INTS), Case(lambda x: -abs(-x))),
    "negate_comparison": (Case(lambda n: ~(n < 1), INTS), Case(lambda x: ~(x < 1))),
    "select_known": (
        Case(lambda x: wf.where(True, x, 0.0)),
        Case(lambda x: wf.where(True, 0.0, x)),
    ),
    "select_same": (
        Case(lambda x: wf.where(x > 0, x, x)),
        Case(lambda x: wf.where(x > 0, row := x[1], row)),
    ),
    "drop_cast": (
        Case(lambda x: raw.Cast(x=x, DstT=wf.float32)),
        Case(lambda x: wf.cast(x, wf.float64)),
    ),
    "cancel_casts": (
        Case(lambda n: wf.cast(wf.cast(n, wf.int64), wf.int32), INTS),
        Case(lambda n: wf.cast(wf.cast(n, wf.float32), wf.int32), INTS),
    ),
    "divide_by_power_of_two": (Case(lambda x: x / -8.0), Case(lambda x: (x / 3.0, x / 2.0**-140))),
    "expand_small_power": (loose(lambda x: x**2 + x**3, ODD), Case(lambda x: (x**0.7, 2.0**x))),
    "reshape_whole_slice": (Case(lambda x: x[:, None]), Case(lambda x: (x[::-1], x[1:]))),
    "read_window": (
        Case(lambda x: repeat(2, lambda i, y: y + x[i, 1:], x[0, :2])),
        Case(lambda x: repeat(2, lambda i, y: y + x[i, :] + wf.reduce_sum(x[:i]), x[0])),
    ),
    "add_to_window": (
        Case(lambda x: slope_of_parts(lambda i: x[i, 1:], x), X),
        Case(lambda x: slope_of_parts(lambda i: x[0, i : i + 2], x), X),
    ),
    "select_before_updating": (
        Case(
            lambda x: (wf.where(x[0] > 0, patch(x), x), wf.where(x[0] > 0, x, patch(x, 9))),
            ramp(200),
        ),
        Case(lambda x: wf.where(x > 0, patch(x), x), ramp(200)),
    ),
    "spell_out_integer_product": (
        Case(lambda n: (wf.matmul(n, n + 1, True), wf.matmul(n, n + 1, False, True)), INTS),
        loose(lambda x: x @ W),
    ),
    "divide_by_constant": (loose(lambda x: x / 3.0, fast_math=True), Case(lambda x: x / 3.0)),
    "hoist_common_factor": (
        Case(lambda n: n * n[0] + n[1] * n, INTS),
        Case(lambda x: x * x[0] + x[1] * x),
    ),
    "combine_small_operands": (
        Case(lambda n: (n + n[0, 1]) + n[1, 0], INTS),
        Case(lambda x: (x + 1e8) + -1e8),
    ),
    "flatten_sum": (Case(lambda n: n + -n + abs(n), INTS), Case(lambda n: n + -n + n[0], INTS)),
    "drop_sum_of_one": (Case(lambda x: raw.AddN(inputs=[x])), Case(lambda x: wf.add_n([x, x]))),
    "drop_same_shape": (
        Case(lambda x: wf.tile(wf.reshape(x, [2, -1]), [1, 1])),
        vague(lambda x: wf.reshape(x, [-1, 3]), ROWS),
    ),
    "merge_reshapes": (
        Case(lambda x: wf.reshape(wf.expand_dims(x, 0), [6])),
        vague(lambda x: wf.reshape(wf.reshape(x, [3, -1]), [-1])),
    ),
    "merge_transposes": (
        Case(lambda x: wf.transpose(wf.transpose(x, [1, 2, 0]), [1, 0, 2]), ramp(2, 3, 4)),
        Case(lambda x: wf.transpose(-wf.transpose(x))),
    ),
    "drop_transpose": (Case(lambda x: wf.transpose(x[:1])), Case(lambda x: wf.transpose(x))),
    "transpose_late": (
        Case(lambda x: wf.transpose(wf.tanh(nchw(x) + ramp(3, 1, 1)), [0, 2, 3, 1]), IMAGE),
        Case(lambda x: nchw(x) + wf.reshape(x, [3, 5, 5]), IMAGE),
    ),
    "combine_channels_last": (
        Case(
            lambda x: (y := nchw(x), wf.where(y > 0, wf.transpose(x[0]), y), wf.add_n([y, -y])),
            IMAGE,
        ),
        Case(lambda x: (y := wf.transpose(x, [0, 2, 1, 3]), y + 1), IMAGE),
    ),
    "pool_channels_last": (
        Case(lambda x: wf.nn.max_pool2d(nchw(x), [3, 2], [1, 2], PADDINGS, "NCHW"), IMAGE),
        Case(lambda x: wf.nn.max_pool2d(nchw(x), 2, 1, "SAME"), IMAGE),
    ),
    "join_channels_last": (
        Case(lambda x: wf.concat([wf.reshape(x, [1, 3, 5, 5]), nchw(x)], -2), IMAGE),
        Case(lambda x: wf.concat([wf.transpose(x), wf.transpose(-x)], 1), IMAGE),
    ),
    "split_channels_last": (
        Case(lambda x: (wf.split(nchw(x), 3, 1), wf.split(nchw(x), [2, 3], -1)), IMAGE),
        Case(lambda x: wf.split(wf.transpose(x), 3), IMAGE),
    ),
    "crop_channels_last": (
        Case(lambda x: wf.pad(wf.slice(nchw(x), [0, 1, 2, 0], [1, 2, 3, -1]), PADDINGS), IMAGE),
        Case(lambda x: wf.pad(wf.transpose(x), PADDINGS), IMAGE),
    ),
    "drop_empty_reduction": (
        Case(lambda x: raw.Sum(input=x, reduction_indices=np.int32([]))),
        Case(lambda x: wf.reduce_sum(x, 0)),
    ),
    "drop_single_part": (Case(lambda x: wf.split(x, 1)), Case(lambda x: wf.split(x, 2))),
    "cancel_stacking": (
        Case(lambda x: wf.unstack(wf.stack([x, -x]))),
        Case(lambda x: wf.unstack(wf.stack([x, -x]), axis=1)),
    ),
    "index_stack": (
        Case(lambda x: wf.stack([x, -x])[-1]),
        Case(lambda x: (wf.stack([x, -x], 1)[1], wf.stack([x, -x])[1:])),
    ),
    "recompute_saved": (
        Case(slope(lambda i, y: wf.sin(y) * wf.cast(i, y.dtype) * y), X),
        Case(slope(lambda i, y: wf.tanh(y)), X),
    ),
    "mask_before_spreading": (
        Case(pooled_slope(wf.nn.relu), np.concatenate([ODD, -X, X, X]).reshape(1, 4, 3, 2)),
        Case(pooled_slope(lambda x: wf.nn.relu(x) - 1), IMAGE),
    ),
    "slice_before_product": (
        loose(lambda x: wf.slice(wf.matmul(x, x, transpose_b=True), [0, 2], [-1, 5]), ramp(9, 3)),
        loose(lambda x: wf.slice(x @ W, [1, 2], [-1, 2]), ramp(9, 3)),
    ),
    "absorb_transpose": (
        loose(lambda x: wf.transpose(x) @ x),
        loose(lambda x: wf.transpose(x, [1, 0, 2]) @ x, ramp(2, 2, 2)),
    ),
    "transpose_product": (
        loose(lambda x: wf.transpose(x @ W)),
        loose(both(lambda x: x @ W, wf.transpose)),
    ),
    "flatten_batches": (
        loose(lambda x: x @ W, IMAGE),
        loose(lambda x: wf.matmul(x, ramp(5, 2), adjoint_a=True), IMAGE),
    ),
    "fold_scale": (
        loose(lambda x: (conv(x) + BIAS) * BIAS[::-1], IMAGE),
        loose(lambda x: (conv(x) * np.float32([1, 2, np.inf, 4]), BIAS / conv(-x)), IMAGE),
    ),
    "fold_shift": (
        loose(lambda x: conv(x) - BIAS + BIAS[::-1], IMAGE),
        loose(lambda x: conv(x) - ramp(5, 1), IMAGE),
    ),
    "add_in_product": (loose(lambda x: BIAS + x @ W), loose(lambda x: x @ W + x[:, :1])),
    "accumulate_products": (
        loose(lambda x: wf.add_n([x @ W, -x @ W, abs(x) @ W])),
        loose(both(lambda x: x @ W, lambda y: wf.add_n([y, -y]))),
    ),
    "add_in_convolution": (
        loose(lambda x: wf.nn.bias_add(conv(x), BIAS), IMAGE),
        loose(both(conv, lambda y: y + BIAS), IMAGE),
    ),
    "clip_as_relu6": (
        loose(lambda x: wf.minimum(wf.maximum(conv(x), 0), 6), IMAGE),
        loose(lambda x: wf.minimum(wf.maximum(conv(x), 0), 5), IMAGE),
    ),
    "activate_in_layer": (
        loose(lambda x: (wf.nn.relu(x @ W + BIAS), wf.nn.relu6(-x @ W + BIAS)), ODD),
        loose(both(lambda x: x @ W + BIAS, wf.nn.relu)),
    ),
    "fuse_attention": (
        loose(lambda x: attention_weights(x) @ x, HEADS),
        loose(lambda x: [weights := attention_weights(x), weights @ x], HEADS),
    ),
    "recognise_softmax": (
        loose(spelled_softmax(-1), ramp(40, 33), fast_math=True),
        loose(spelled_softmax(0), ramp(33, 33), fast_math=True),
    ),
    "softmax_in_place": (
        loose(lambda x: wf.nn.softmax(x, 1), ramp(2, 7, 9, 17)),
        loose(lambda x: wf.transpose(wf.nn.softmax(nchw(x)), [0, 3, 1, 2]), ramp(2, 7, 9, 17)),
    ),
    "join_heads_in_attention": (
        loose(lambda x: wf.transpose(attention_weights(x) @ x, [1, 0, 2]), HEADS),
        loose(lambda x: wf.transpose(attention_weights(x) @ x, [2, 0, 1]), HEADS),
    ),
}


@pytest.mark.parametrize("rule", CASES)
def test_rule_fires(rule):
    program, x, options = CASES[rule][0]
    assert optimised(program, x, **options).deeds[rule]


@pytest.mark.parametrize("rule", CASES)
def test_rule_holds_back(rule):
    program, x, options = CASES[rule][1]
    assert not optimised(program, x, **options).deeds[rule]


@pytest.mark.parametrize("rule", ["drop_one", "add_in_product"])
def test_rule_can_be_turned_off(rule):
    program, x, options = CASES[rule][0]
    assert not optimised(program, x, off=[rule], **options).deeds[rule]


def test_every_built_in_rule_has_its_cases():
    catalog.load_rewrites()
    ours = {name for name, rule in rules.items() if rule.place[0].startswith("weirflow.")}
    assert ours == {*CASES, "open_batch_norm"}  # Only `weirflow optimize` meets that one.


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_convolution_with_batch_norm_is_one_kernel_a_layer(layout):
    filters, moments = ramp(3, 3, 4, 4) / 9, abs(ramp(4, 4))

    def program(x):
        for _ in range(3):
            x = wf.nn.conv2d(x, filters, 1, "SAME", data_format=layout)
            norm = wf.compat.v1.nn.fused_batch_norm
            x = wf.nn.relu(norm(x, *moments, data_format=layout, is_training=False)[0])
        return x

    ends = ["Transpose"] * (layout == "NCHW")
    outcome = optimised(program, ramp(2, 4, 4, 4), tolerance=1e-3)
    assert outcome.ops == [*ends, *["_Conv2DAdd"] * 3, *ends]


@pytest.mark.parametrize("multiplier", [1, 2, 3])
def test_depthwise_layer_is_one_kernel(multiplier):
    def program(x):
        y = wf.nn.depthwise_conv2d(x, ramp(3, 2, 3, multiplier), [1] * 4, "SAME")
        return wf.minimum(wf.maximum(y + ramp(3 * multiplier), 0), 6)

    assert optimised(program, IMAGE).ops == ["_Conv2DAdd"]


@pytest.mark.parametrize("batch", [2, None])
def test_a_network_with_channels_first_and_its_gradient_keep_them_last(batch):
    def program(x, w, b):
        def layer(x):
            return wf.nn.bias_add(wf.nn.conv2d(x, w, 1, "SAME", "NCHW"), b, "NCHW")

        with wf.GradientTape() as tape:
            tape.watch([w, b])
            x = wf.nn.max_pool2d(wf.nn.relu(layer(x)), 3, 2, "SAME", "NCHW")
            y = wf.compat.v1.nn.fused_batch_norm(layer(x), b, b, data_format="NCHW")[0]
            x = wf.concat([y * wf.sigmoid(y) + x, x], 2)
            y = layer(wf.nn.avg_pool2d(x, 2, 1, "SAME", "NCHW"))
        return [y, *tape.gradient(y, [w, b], y)] if batch else y

    inputs = ramp(2, 4, 6, 7), ramp(3, 3, 4, 4) / 9, BIAS
    signature = [wf.TensorSpec(dims) for dims in [(batch, 4, 6, 7), (3, 3, 4, 4), (4,)]]
    assert optimised(program, *inputs, signature=signature, tolerance=1e-3).count("Transpose") == 2


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: wf.nn.depthwise_conv2d(x, ramp(2, 2, 3, 2), [1] * 4, "VALID"),
        lambda x: wf.matmul(x[0, 0], ramp(6, 3), transpose_b=True),
    ],
)
def test_scales_fold_into_other_layouts_of_weights(layer):
    assert optimised(lambda x: layer(x) / ramp(6), IMAGE, tolerance=1e-4).deeds["fold_scale"]


@pytest.mark.parametrize("power", [4, -1, -2, -3, 0.5, 1.5, -0.5, -1.5, -2.5])
def test_small_powers_keep_their_special_cases(power):
    edges = [0.0, np.inf, np.nan, 1e-40, 1e-20, 1e-12, 0.3, 7.0, 1e12, 1e20, 3e38]
    x = np.float32([edges, np.negative(edges)])
    assert (
        optimised(lambda x: x**power, x, tolerance=1e-6, off=["elementwise_fusion"]).count("Pow")
        == 0
    )
    (found,), (wanted,) = [run(lambda x: x**power, x, optimize=flag) for flag in (True, False)]
    np.testing.assert_allclose(found, wanted, rtol=3e-7, atol=1e-44)
    assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_windows_wrap_and_clamp_as_slices_do(dtype):
    def program(x, start):
        def step(i, total):
            k = start + wf.cast(i, dtype)
            parts = (
                x[k : k + 2],
                x[k - 1 : k + 1, 1],
                x[k % 8 - 4, -2:],
                x[1:9, k // 3],
                x[k + 1 : k],
            )
            return total * 2 + sum(wf.reduce_sum(y) + wf.size(y) for y in parts)

        return repeat(13, step, 0)

    x = np.arange(20, dtype=np.int32).reshape(4, 5) ** 2
    assert optimised(program, x, dtype(-6)).deeds["read_window"] == 5
    with pytest.raises(wf.errors.InvalidArgumentError, match="-6"):
        run(program, x, dtype(-18))


@pytest.mark.parametrize("axis", [1, -1])
def test_a_loop_computes_no_gradient_for_its_inputs(axis):
    inputs, weights = ramp(9, 2), ramp(5, 3) / 9
    step = lambda i, state: wf.tanh(wf.concat([inputs, state], axis) @ weights)  # noqa: E731
    assert optimised(slope(step), ramp(9, 3), tolerance=1e-4).deeds["slice_before_product"]
