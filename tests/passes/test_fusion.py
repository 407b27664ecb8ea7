"""Element-wise chains, and the reductions beside them."""

import numpy as np
import pytest

import weirflow as wf
from optimising import optimised, ramp, run
from weirflow import extend

X = ramp(2, 3)


@extend.elementwise("TestFusionCube(x: T) -> y: T", types={"T": extend.FLOATS})
def cube(x):
    """x to the third."""
    return x * x * x


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_chain_with_a_strangers_op_and_two_results_is_one_kernel(dtype):
    def program(x):
        y = wf.tanh(x * 3 + 1)
        return y, wf.where(x > 0, cube(y), -x)

    x = np.array([np.nan, np.inf, -0.0, 0.3, -7], dtype)
    assert optimised(program, x).ops == ["_Fused"]


def test_small_operand_is_not_recomputed_across_a_broadcast():
    outcome = optimised(lambda x, row: wf.sin(x * wf.exp(row)), X, ramp(3))
    assert outcome.ops == ["Exp", "_Fused"]


def test_scalar_work_joins_unless_it_is_needed_as_a_scalar():
    assert optimised(lambda x, h: x * wf.exp(h), X, 0.5).ops == ["_Fused"]
    assert optimised(lambda x, h: [e := wf.exp(h), x * e], X, 0.5).ops == ["Exp", "Mul"]


def test_no_cycle_through_another_kernel():
    def program(x):
        y = wf.exp(-x)
        return wf.sin(y + wf.cumsum(y))

    assert optimised(program, X).ops == ["_Fused", "Cumsum", "_Fused"]


def test_unknown_shapes_fuse_where_they_are_sure_to_agree():
    def program(x, y):
        a = wf.exp(x * 2)
        return a, wf.sin(a + y) * 3

    outcome = optimised(program, X[:1], X, signature=[wf.TensorSpec(None)] * 2)
    assert outcome.ops == ["_Fused", "_Fused"]


def test_long_and_wide_chains_are_cut():
    def program(x):
        total = x
        for row in wf.unstack(x):
            total = wf.sin(total) * 0.5 + row
        return total

    assert 1 < optimised(program, ramp(300, 2)).count("_Fused") < 30


@pytest.mark.parametrize("executor", ["plan", "frames"])
def test_errors_name_the_users_op_and_line(executor):
    def program(n, divisor):
        n = n % (divisor + 1) + 1
        n = wf.math.floordiv(n, divisor, name="share")
        return n * 2

    line = program.__code__.co_firstlineno + 2
    assert optimised(program, 5, 2).count("_Fused")
    with pytest.raises(wf.errors.InvalidArgumentError, match=f"FloorDiv 'share' at .*:{line}"):
        run(program, 5, 0, optimize=True, executor=executor)
    with pytest.raises(wf.errors.InvalidArgumentError, match=r"AddV2 .*broadcast"):
        specs = [wf.TensorSpec([None])] * 2
        run(lambda x, y: -(x + y), ramp(2), ramp(3), signature=specs, executor=executor)


def test_failure_does_not_move_past_an_effect():
    v = wf.Variable(0)

    def program(n):
        quotient = 6 // n
        v.assign(1)
        return quotient + 1

    with pytest.raises(wf.errors.InvalidArgumentError):
        run(program, 0, optimize=True, executor="plan")
    assert v.numpy() == 0


def layer_norm(x, scale):
    x -= wf.reduce_mean(x, -1, keepdims=True)
    variance = wf.reduce_mean(x * x, x.shape.rank - 1, keepdims=True)
    return x * wf.math.rsqrt(variance + 1e-5) * scale, variance


@pytest.mark.parametrize("dims", [(301, 300), (3, 37, 700), (17, 5000), (30001, 3)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_layer_norm_is_one_kernel_with_the_same_bits(dims, dtype):
    outcome = optimised(layer_norm, ramp(*dims, dtype=dtype), ramp(dims[-1], dtype=dtype))
    assert outcome.ops == ["_RowBlocks"]


@pytest.mark.parametrize(
    ("program", "dims"),
    [
        (lambda x: wf.reduce_sum(x * x, 1), (301, 300)),
        (lambda x: wf.sqrt(wf.reduce_sum(wf.square(x[:, None] - x), -1)), (67, 67)),
        (lambda x: wf.reduce_max(wf.reduce_sum(x * x[:1], -1), -1), (203, 17, 30)),
        (lambda x: wf.nn.softmax(x + x[:, :1]), (21, 30, 40, 9)),
    ],
)
def test_rows_may_be_matrices_or_single_values(program, dims):
    assert optimised(program, ramp(*dims)).ops[-1] == "_RowBlocks"


def test_scaled_softmax_is_one_kernel():
    assert optimised(lambda x: wf.nn.softmax(x * 0.3), ramp(4, 130, 130)).ops == ["_RowBlocks"]


@pytest.mark.parametrize(
    ("program", "dims"),
    [
        (lambda x: x - wf.reduce_mean(x, 0, keepdims=True), (300, 300)),
        (lambda x: x - wf.reduce_mean(x, 1), (300, 300)),
        (lambda x: x - wf.reduce_mean(x, 1, keepdims=True), (30, 30)),
        (lambda x: wf.nn.softmax(x + x[0]), (3, 200, 200)),
    ],
)
def test_rows_are_left_alone_otherwise(program, dims):
    assert not optimised(program, ramp(*dims)).count("_RowBlocks")
