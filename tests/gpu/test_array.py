"""Moving elements on a GPU, at sizes that reach each width of word, tile edge and merge."""

import itertools

import numpy as np
import pytest

import weirflow as wf
from gpu.agreement import agrees, any_integers, is_refused, on_gpu, sprinkled, whole_numbers
from weirflow.devices.cuda import launching
from weirflow_ops.array.gpu import joining, regions
from weirflow_ops.array.gpu.words import divisor

pytestmark = pytest.mark.usefixtures("cupy")

WIDTHS = ["uint8", "float16", "float32", "int64", "complex128"]


def distinct(*shape, dtype="float32"):
    """Neighbours differ, so that any element in a wrong place shows."""
    return (np.arange(np.prod(shape, dtype=int)) * 7 % 251).reshape(shape).astype(dtype)


def below(limit, *shape, dtype="int32"):
    return np.random.default_rng(3).integers(0, limit, shape).astype(dtype)


def test_a_divisor_is_exact_for_the_largest_sizes():
    for value in 1, 2, 3, 7, 641, 2**31 - 1, 2**32 + 1, 2**62 + 1, 2**63 - 1:
        _, multiplier, shift = divisor(value)
        last = (2**63 - 1) // value * value
        for n in 0, value - 1, value, last - 1, last, 2**63 - 1:
            assert ((n * (multiplier % 2**64) >> 64) + n) >> shift == n // value


def test_shapes_need_no_wait(counts):
    with wf.device("/gpu:0"):
        x = wf.constant(distinct(30, 40))
        counts.clear()
        found = [wf.shape(x), *wf.shape_n([x, x], wf.int64), wf.size(x), wf.rank(x)]
    assert [y.numpy().tolist() for y in found] == [*[[30, 40]] * 3, 1200, 2]
    assert not counts["waits"] and not counts["launches"]


@pytest.mark.parametrize("dtype", WIDTHS)
def test_fills(dtype):
    on, off = np.array([201, 3], dtype)
    for size in 67, 4099:
        agrees("Fill", [size, 3], on)
    for axis in 0, 1, -1:
        agrees("OneHot", below(13, 9, 17) - 1, 11, on, off, axis=axis)


def test_ranges():
    agrees("Range", *np.float32([-1, 300, 0.1]))
    agrees("Range", *np.int64([2**62, -(2**62), -(2**55)]))
    agrees("Range", *np.int32([-(2**31), 2**31 - 1, 2**24]))


@pytest.mark.parametrize("dtype", WIDTHS)
def test_transposes(dtype):
    agrees("Transpose", distinct(65, 31, dtype=dtype), [1, 0])
    for perm in itertools.permutations(range(3)):
        agrees("Transpose", distinct(3, 33, 12, dtype=dtype), perm)
    agrees("Transpose", distinct(9, 40, 2, dtype=dtype), [1, 0, 2])


def test_repeats_and_reversals():
    x = distinct(9, 2, 3, 10)
    agrees("Transpose", x, [3, 2, 1, 0])
    agrees("Tile", x, [2, 1, 3, 1])
    agrees("BroadcastTo", x[:, :1, :1], [4, 9, 2, 3, 10])
    for axes in [0], [-1], [1, 3]:
        agrees("ReverseV2", x, axes)
    agrees("Reverse", x, [True, False, True, False])
    agrees("_RepeatIndices", below(4, 300), 300)


KEYS = [
    *[np.s_[:, 4:12], np.s_[:, 1:9], np.s_[..., 5], np.s_[::-2, None, -1:2:-3]],
    *[np.s_[-2, ::2], np.s_[None, 1:70:3, ..., None], np.s_[:: 2**30, 3:]],
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_slices_and_their_gradients(key):
    def function(x):
        with wf.GradientTape() as tape:
            tape.watch(x)
            total = wf.reduce_sum(x[key] ** 2) + wf.reduce_sum(x[key]) + wf.slice(x, [1, 2], [1, 1])
        return x[key], tape.gradient(total, x)

    x, slope = distinct(80, 16), np.zeros((80, 16))
    slope[key] = 2 * x[key] + 1
    slope[1, 2] += 1
    with wf.device("/gpu:0"):
        found = function(wf.constant(x))
    np.testing.assert_array_equal(found[0], x[key], strict=True)
    np.testing.assert_array_equal(found[1], slope)


def test_writing_slices():
    x, bounds = distinct(50, 24), ([48, 4], [0, 20], [-2, 1])
    for shape in (24, 16), (16,), (24, 1), ():
        agrees("TensorStridedSliceUpdate", x, *bounds, -distinct(*shape))
    agrees(
        "_TensorSliceAdd", any_integers((50, 24), "int32"), [3, 1], any_integers((40, 20), "int32")
    )
    is_refused("Index 50 is out of range", "StridedSlice", x, [50], [0], [1], shrink_axis_mask=1)
    is_refused("does not fit", "Slice", x, [0, 20], [-1, 5])
    is_refused("does not fit", "_TensorSliceAdd", x, [-1, 0], x[:2])


def test_views_that_start_anywhere():
    x = distinct(4099, dtype="uint8")
    for start in 0, 1, 2, 4, 8:
        with wf.device("/gpu:0"):
            rows = wf.reshape(wf.constant(x)[start : start + 4080], [-1, 16])
        agrees("Tile", rows, [1, 2])
        agrees("ConcatV2", [rows, rows], 1)
        agrees("Pad", rows, [[1, 1], [16, 0]])
        agrees("GatherV2", rows, below(255, 99), 0)
        agrees("TensorScatterUpdate", rows, below(255, 255, 1), rows)
        agrees("Bitcast", wf.reshape(rows, [-1, 8]), type=wf.int64)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_joining_and_splitting(dtype):
    for sizes in [16, 0, 320], [1, 2, 0, 3] * 33:
        x = distinct(7, sum(sizes), 3, dtype=dtype)
        agrees("SplitV", x, sizes, 1, num_split=len(sizes))
        agrees("ConcatV2", np.split(x, np.cumsum(sizes)[:-1], 1), -2)
    x = distinct(7, 12, 3, dtype=dtype)
    for axis in range(-3, 0):
        agrees("Unpack", x, num=x.shape[axis], axis=axis)
        agrees("Pack", [x, x[::-1], x], axis=axis)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_padding_and_rolling(dtype):
    x = distinct(5, 20, 16, dtype=dtype)
    for paddings in [[0, 0], [3, 19], [0, 0]], [[4, 0], [0, 0], [4, 4]]:
        agrees("PadV2", x, paddings, np.array(253, dtype))
        agrees("MirrorPad", x, paddings, mode="REFLECT")
        agrees("MirrorPad", x, paddings, mode="SYMMETRIC")
    agrees("Pad", x[:, :0], [[1, 0], [2, 1], [0, 0]])
    agrees("Roll", x, [3, -4, 45], [0, -1, 0])
    agrees("Roll", x, -27, 1)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_gathering(dtype):
    x = distinct(4, 6, 30, 4, dtype=dtype)
    for axis, batch_dims in (0, 0), (2, 0), (2, 1), (2, 2), (3, -1):
        agrees("GatherV2", x, below(x.shape[axis], 4, 6, 3), axis, batch_dims=batch_dims)
    agrees("GatherNd", x, below(4, 50, 2))
    agrees("GatherNd", x, below(8, 50, 2) - 1, bad_indices_policy="IGNORE")
    for batch, steps in (0, 2), (2, 1), (1, -1):
        lengths = below(x.shape[steps] + 1, x.shape[batch])
        agrees("ReverseSequence", x, lengths, batch_dim=batch, seq_dim=steps)


@pytest.mark.parametrize("bad", [-1, 40, 2**31 - 1, -(2**31)])
def test_bad_indices(bad):
    x, indices = distinct(40, 8), sprinkled(below(40, 300), bad)
    pairs = np.stack([indices, indices % 8], 1)
    is_refused(f"{bad} is out of range", "GatherV2", x, indices, 0)
    is_refused(f"{bad}.* is out of range", "GatherNd", x, pairs)
    is_refused(
        f"{bad}.* is out of range", "TensorScatterAdd", x, indices[:, None], distinct(300, 8)
    )
    is_refused(f"{bad} is out of range", "DynamicPartition", indices, indices, num_partitions=40)
    is_refused("out of (range|bounds)", "UnravelIndex", indices, [5, 8])
    is_refused("not a permutation", "InvertPermutation", indices)
    is_refused("does not fit", "ReverseSequence", distinct(300, 39), indices, seq_dim=1)
    is_refused("out of range", "GatherV2", x[:0], indices, 0)


@pytest.mark.parametrize("count", [1, 256, 257, 2500])
def test_scattered_repeats_have_the_cpus_bits(count):
    random = np.random.default_rng(count)
    table, updates = random.random((200, 3), "f"), random.random((count, 3), "f") + 0.5
    for kind in "Add", "Sub", "Update":
        agrees(f"TensorScatter{kind}", table, below(200, count, 1), updates)
    agrees("_TensorScatterDiv", table, below(200, count, 1), updates)
    agrees(
        "ScatterNd",
        below(5, count, 2) - 1,
        updates[:, 0].round(),
        [3, 3],
        bad_indices_policy="IGNORE",
    )


def test_rows_with_very_many_updates():
    indices = np.where(below(9, 3000, 1) < 2, below(30, 3000, 1)[::-1], below(3, 3000, 1) * 7)
    table, updates = whole_numbers((30, 5)), whole_numbers((3000, 5), low=-999, high=999)
    agrees("TensorScatterSub", table, indices, updates)
    agrees("TensorScatterMax", table, indices, sprinkled(updates, np.nan, np.inf))
    agrees("_TensorScatterMul", table.astype("int32"), indices, updates.astype("int32") | 1)


def test_scattered_quotients():
    table, indices = np.full((300, 2), -128, "int8"), below(300, 400, 1)
    divisors = whole_numbers((400, 2), "int8") | 1
    with np.errstate(over="ignore"):
        agrees("_TensorScatterDiv", table, indices, divisors)
    is_refused("division by zero", "_TensorScatterDiv", table, indices, sprinkled(divisors, 0))
    table, divisors = whole_numbers((300, 2), "complex64"), whole_numbers((400, 2), "complex64")
    agrees("_TensorScatterDiv", table, indices, divisors + 0.5, tolerance=1e-5)


def test_an_embedding_and_its_gradient_replay_without_a_wait_in_between(counts):
    @wf.function
    def train(table, tokens):
        for _ in wf.range(5):
            rows = wf.gather(table, tokens)
            table = wf.tensor_scatter_nd_sub(table, tokens[:, None], 0.25 * rows)
        return table

    table, tokens = whole_numbers((200, 4)), below(200, 300)
    with wf.device("/gpu:0"):
        given = wf.constant(table), wf.constant(tokens)
        train(*given)
        counts.clear()
        found = train(*given)
    assert (counts["replays"], counts["waits"]) == (5, 1)
    np.testing.assert_allclose(found, train(table, tokens), rtol=1e-6)


def test_where():
    for shape in (0, 3), (31, 3), (70, 67):
        for share in 0, 1, 9:
            agrees("Where", below(9, *shape) < share)
    agrees("Where", sprinkled(whole_numbers((40, 9), "float16"), np.nan, -0.0))


def test_blocks_that_take_several_turns(monkeypatch):
    monkeypatch.setattr(launching, "_MOST_BLOCKS", 2)
    monkeypatch.setattr(joining, "_MOST_BLOCKS_A_PART", 2)
    monkeypatch.setattr(regions, "_MOST_TILES_AT_ONCE", 2)
    x = distinct(77, 71)
    agrees("Transpose", x, [1, 0])
    agrees("ReverseV2", x, [1])
    agrees("ConcatV2", [x, x[:, :3], x], 1)
    agrees("TensorScatterAdd", x, below(77, 700, 1), distinct(700, 71))


def test_partitions_are_stitched_together_again():
    data, parts = distinct(20, 35, 3), below(4, 20, 35) * 2
    agrees("DynamicPartition", data, parts, num_partitions=9)
    places = on_gpu("DynamicPartition", np.arange(700).reshape(20, 35), parts, num_partitions=7)
    pieces = on_gpu("DynamicPartition", data, parts, num_partitions=7)
    (merged,) = on_gpu("DynamicStitch", [each.astype("int32") for each in places], pieces)
    np.testing.assert_array_equal(merged, data.reshape(-1, 3))
    agrees("DynamicStitch", [below(900, 20, 35), below(50, 35)], [data, -data[0]])
    is_refused("negative, but one is -1", "DynamicStitch", [parts - 1], [data])


def test_indices():
    agrees("InvertPermutation", np.random.default_rng(0).permutation(700).astype("int32"))
    agrees("UnravelIndex", below(35, 20, 30), [5, 7])


@pytest.mark.parametrize("dtype", [wf.float16, wf.bfloat16, wf.float32, wf.float64])
def test_check_numerics(dtype):
    x = sprinkled(whole_numbers((3000,), dtype.as_numpy_dtype), dtype.max, dtype.min)
    np.testing.assert_array_equal(on_gpu("CheckNumerics", x, message="loss")[0], x)
    for kind, values in {
        "NaN": [np.nan],
        "Inf": [-np.inf],
        "Inf and NaN": [np.inf, -np.nan],
    }.items():
        is_refused(
            f"loss : Tensor had {kind} values",
            "CheckNumerics",
            sprinkled(x, *values),
            message="loss",
        )


def test_check_numerics_in_a_loop_is_raised_at_its_end(counts):
    @wf.function
    def grow(x):
        for _ in wf.range(9):
            x = wf.debugging.check_numerics(x * x, "square")
        return x

    with wf.device("/gpu:0"):
        ones, twos = wf.ones([100]), wf.fill([100], 2.0)
        grow(ones)
        counts.clear()
        grow(ones)
        assert counts["waits"] == 1
        with pytest.raises(wf.errors.InvalidArgumentError, match="square : Tensor had Inf values"):
            grow(twos)
