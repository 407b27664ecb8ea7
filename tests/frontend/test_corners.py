"""Corners of the API where programs rely on just what TensorFlow does."""

import copy
import math
import pickle

import numpy as np
import pytest

import weirflow as wf

v1 = wf.compat.v1


def test_an_eager_shape_mistake_is_a_value_error_too():
    x, y = wf.zeros([2]), wf.zeros([3])
    x + x  # The next call takes the short way.
    for mistake in (lambda: x + y, lambda: x @ x, lambda: wf.reshape(x, [3])):
        with pytest.raises(ValueError) as caught:
            mistake()
        assert isinstance(caught.value, wf.errors.InvalidArgumentError)


def test_tensors_whose_shapes_do_not_broadcast_are_different():
    def compare(x):
        return x == [1, 2], x != wf.zeros([4])

    for run in (compare, wf.function(compare)):
        assert [bool(answer) for answer in run(wf.zeros([3]))] == [False, True]
    with pytest.raises(TypeError):
        wf.zeros([3]) == wf.zeros([2], wf.int32)  # noqa: B015


def test_rounding_and_formatting():
    x = wf.constant([0.5, 1.26])
    assert round(x).numpy().tolist() == [0, 1]
    assert np.allclose(wf.function(lambda x: round(x, 1))(x), [0.5, 1.3])
    assert f"{x}" == str(x.numpy())
    assert repr(wf.Variable(1)).endswith("numpy=1>")


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([np.float32(1), 2.0], wf.float32),
        ([np.ones(2, np.float32), [1, 2]], wf.float32),
        ([np.float64(1), 2], wf.float64),
        ([np.int64(1)], wf.int32),
        ([np.ones(2, np.uint8)], wf.int32),
        ([np.int64(2**40)], wf.int64),
        ([wf.constant(1, wf.int64)], wf.int64),
        ([1.0, 10**30], wf.float32),
    ],
)
def test_the_dtype_of_a_list(value, dtype):
    assert wf.constant(value).dtype == dtype


def test_a_huge_integer_beside_floats():
    assert wf.constant(1.0, wf.float64) * math.factorial(25) == float(math.factorial(25))
    with pytest.raises(ValueError, match="64 bits"):
        wf.constant(2**70)


def test_a_graph_tensor_has_no_numpy_method():
    assert not wf.function(lambda x: hasattr(x, "numpy"))(wf.constant(1))
    with pytest.raises(AttributeError, match="graph tensor"):
        wf.function(lambda x: x.numpy())(wf.constant(1))
    with pytest.raises(NotImplementedError, match=r"numpy at test_corners\.py"):
        wf.function(lambda x: np.sum(x))(wf.constant(1))


def test_name_scopes_name_variables():
    class Layer(wf.Module):
        @wf.function
        @wf.Module.with_name_scope
        def __call__(self):
            if not hasattr(self, "bias"):
                self.bias = wf.Variable(0.0, name="bias")

    with wf.name_scope("model"):
        layer = Layer()
        assert wf.get_current_name_scope() == "model"
    with layer.name_scope:
        assert wf.Variable(1.0, name="w").name == "model/layer/w:0"
    layer()
    assert layer.bias.name == "model/layer/bias:0"
    assert wf.Variable(1.0).name == "Variable:0"


def test_operators_name_their_nodes():
    with wf.Graph().as_default():
        x = wf.constant([[1.0]])
        made = [x + x, x - 1, 2 * x, x / x, x**2, x @ x, wf.add(x, x), x + 1]
    assert " ".join(y.op.name for y in made) == "add sub mul truediv pow matmul Add add_1"


def test_where_the_code_is_running():
    def where(x):
        return wf.inside_function(), wf.is_symbolic_tensor(x)

    assert where(wf.constant(1)) == (False, False)
    assert all(wf.function(where)(wf.constant(1)))
    clock = wf.function(wf.timestamp)
    assert 0 < clock() <= clock()


def test_a_template_shares_its_variables():
    def scale(x, start):
        return x * v1.get_variable("w", initializer=start)

    with wf.Graph().as_default(), v1.Session() as session:
        first, second = (v1.make_template("t", scale, start=start) for start in (2.0, 3.0))
        total = first(1.0) + first(1.0) + second(1.0)
        assert [w.name for w in v1.global_variables()] == ["t/w:0", "t_1/w:0"]
        assert [w.name for w in second.trainable_variables] == ["t_1/w:0"]
        session.run(v1.global_variables_initializer())
        assert session.run(total) == 7


def test_old_spellings():
    assert v1.convert_to_tensor(1, None, "x", wf.float64).dtype == wf.float64
    assert v1.constant([1, 2], shape=[2], verify_shape=True).shape == [2]
    with pytest.raises(TypeError, match="shape"):
        v1.constant(1, shape=[2], verify_shape=True)
    with pytest.raises(wf.errors.InvalidArgumentError, match="loss"):
        v1.verify_tensor_all_finite(math.nan, "loss")
    assert v1.setdiff1d([3, 1, 2], [1]).idx.numpy().tolist() == [0, 2]
    with wf.Graph().as_default():
        with wf.device("/cpu:0"):
            x = wf.constant(1)
        with v1.colocate_with(x):
            assert (x + 1).device == x.device


def test_raw_ops_lists_only_public_ops():
    assert "MatMul" in dir(wf.raw_ops)
    assert not [name for name in dir(wf.raw_ops) if name.startswith("_")]


@pytest.mark.parametrize("use", [wf.identity, lambda k: wf.stack([k, 1]), lambda k: wf.add(k, 1)])
def test_a_loop_integer_is_never_cut_to_32_bits(use):
    def power(n, then):
        k = 1
        for _ in wf.range(n):
            k *= 3
        return then(k)

    traced = wf.function(power)
    assert np.ravel(traced(wf.constant(2), lambda k: use(k)))[0] >= 9
    with pytest.raises(wf.errors.InvalidArgumentError, match="too large"):
        traced(wf.constant(30), lambda k: use(k))
    assert traced(wf.constant(30), lambda k: wf.cast(k, wf.int64)) == 3**30
    assert traced(wf.constant(30), lambda k: wf.constant(k, dtype=wf.float64)) == 3**30


def test_a_loop_number_takes_the_dtype_of_the_tensors_beside_it():
    total = wf.Variable(0.0, dtype=wf.float64)

    def program(x):
        count, rate = 0, 1.0
        for _ in x:
            count, rate = count + 1, rate * 0.1
        total.assign(rate)
        beside = [wf.maximum(count, x), wf.divide(x, count), wf.stack([rate, x[0]]), total * 1]
        return [*beside, wf.equal(wf.argmax(x), count)]

    x = wf.constant([1.0, 5.0], wf.float64)
    for found, expected in zip(wf.function(program)(x), program(x), strict=True):
        assert found.dtype == expected.dtype and np.array_equal(found, expected)


def test_builtins_take_captured_tensors():
    n = wf.constant(3)

    @wf.function
    def program(x):
        return n in (1, 3), n not in [3], min(n, 2), sorted(x, reverse=True)[0]

    assert [int(answer) for answer in program(wf.constant([4, 6, 5]))] == [1, 0, 2, 6]


def test_what_is_missing_says_what_to_use():
    with pytest.raises(AttributeError, match="dense matrices"):
        wf.linalg.LinearOperatorDiag([1.0])
    with pytest.raises(AttributeError, match=r"wf\.math"):
        wf.experimental.numpy.outer([1], [1])
    with pytest.raises(NotImplementedError, match="custom_gradient"):
        wf.Graph().gradient_override_map({"Sign": "Identity"})


@pytest.mark.parametrize("number", [float, np.float32])
def test_the_sign_of_a_zero_attribute_is_kept(number):
    def leak(alpha):
        return wf.raw_ops.LeakyRelu(wf.constant([-1.0]), alpha=number(alpha))

    for run in (leak, wf.function(leak)):
        assert [np.signbit(run(alpha))[0] for alpha in (0.0, -0.0, 0.0)] == [True, False, True]


def test_branches_may_give_slices_and_tensors():
    def slices(x, dtype=wf.int32):
        return wf.IndexedSlices(x[:1], wf.constant([1], dtype), wf.shape(x))

    @wf.function
    def choose(pred, x):
        if pred:
            y, z = slices(x), x
        else:
            y, z = x, slices(x)
        pair = wf.cond(pred, lambda: {"a": slices(x), "b": x}, lambda: {"a": x, "b": slices(x)})
        wide = wf.cond(pred, lambda: slices(x), lambda: slices(x, wf.int64))
        assert isinstance(wf.cond(pred, lambda: slices(x), lambda: slices(x)), wf.IndexedSlices)
        return wf.stack([y, z, pair["a"], pair["b"], wide])

    x, sparse, full = wf.constant([3, 4]), [0, 3], [3, 4]
    assert choose(wf.constant(True), x).numpy().tolist() == [sparse, full, sparse, full, sparse]
    assert choose(wf.constant(False), x).numpy().tolist() == [full, sparse, full, sparse, sparse]


def test_a_loop_that_is_traced_again_keeps_its_names():
    def grow(x):
        count = 0
        while wf.size(x) < 9:
            with wf.name_scope("step"):
                x, count = wf.concat([x, x], 0, name="double"), count + 1
        return wf.concat([x, x], 0, name="step/double"), count

    graph = wf.function(grow).get_concrete_function(wf.ones([1])).graph
    names = [node.name for node in graph.walk()]
    assert sorted(name for name in names if "double" in name) == ["step/double", "step/double_1"]
    assert len(set(names)) == len(names)


def test_einsum_names_the_line_of_a_size_mismatch():
    def multiply(x):
        return wf.einsum("ij,jk->ik", x, x)

    place = rf"Einsum at test_corners.py:{multiply.__code__.co_firstlineno + 1}: .* sizes 3 and 2"
    for run in (multiply, wf.function(multiply)):
        with pytest.raises(wf.errors.InvalidArgumentError, match=place) as caught:
            run(wf.ones([2, 3]))
        assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("value", [1.5, 2.0, 3.0, -0.5, math.nan])
def test_only_whole_floats_are_in_a_range(value):
    @wf.function
    def is_member(x):
        return x in range(3), float(x) in range(3)

    assert [bool(found) for found in is_member(wf.constant(value))] == [value in range(3)] * 2


def test_a_copy_of_a_variable_keeps_its_settings():
    variable = wf.Variable(1.0, constraint=abs, aggregation=wf.VariableAggregation.SUM)
    for twin in (copy.deepcopy(variable), pickle.loads(pickle.dumps(variable))):
        wf.optimizers.SGD(1.0).apply([3.0], [twin])
        assert (float(twin), float(variable)) == (2, 1)
        assert twin.aggregation is wf.VariableAggregation.SUM
    variable.constraint = lambda x: x
    assert copy.deepcopy(variable).constraint is variable.constraint
    with pytest.warns(RuntimeWarning, match="without its constraint"):
        assert float(pickle.loads(pickle.dumps(variable))) == 1


@pytest.mark.parametrize("invariants", [[[]], [[], {"other": []}], [[], 3]])
def test_shape_invariants_must_be_nested_like_the_variables(invariants):
    with pytest.raises(ValueError, match=r"test_corners.py:\d+: `shape_invariants` must have"):
        wf.while_loop(lambda *_: False, lambda *same: same, [0, {"x": 1}], invariants)


@pytest.mark.parametrize("digits", [1, 0, -1, -2])
def test_integers_round_as_in_python(digits):
    numbers = [-250, -15, -14, 0, 5, 15, 16, 25, 150, 2**60 + 1]
    found = round(wf.constant(numbers, wf.int64), digits)
    assert found.numpy().tolist() == [round(number, digits) for number in numbers]
