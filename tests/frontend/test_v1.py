import copy

import numpy as np
import pytest

import weirflow as wf
import weirflow.compat.v1 as tf


@pytest.fixture(autouse=True)
def session():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


def test_variables_are_shared_by_scoped_name():
    with tf.variable_scope("net") as net:
        first = tf.get_variable("w", [2, 3])
        with pytest.raises(ValueError, match="net/w already exists"):
            tf.get_variable("w", [2, 3])
        for _ in range(2):
            with tf.variable_scope(None, "layer", initializer=tf.ones_initializer()):
                tf.get_variable("b", [], trainable=False)
    with tf.variable_scope("other"), tf.variable_scope(net, reuse=True):
        assert tf.get_variable("w") is first
        with pytest.raises(ValueError, match="net/u does not exist"):
            tf.get_variable("u", [1])
        with pytest.raises(ValueError, match="another shape"):
            tf.get_variable("w", [3])
    assert [x.name for x in tf.global_variables()] == [
        "net/w:0",
        "net/layer/b:0",
        "net/layer_1/b:0",
    ]
    assert [x.name for x in net.trainable_variables()] == ["net/w:0"]


def test_a_variable_may_be_made_in_a_loop(session):
    def body(x):
        with tf.variable_scope("cell", reuse=tf.AUTO_REUSE):
            return x * tf.get_variable("w", [], initializer=tf.constant_initializer(3))

    y = tf.while_loop(lambda x: x < 20, body, [1.0])
    session.run(tf.global_variables_initializer())
    assert np.ravel(session.run(y)) == [27]


def test_collections_and_initialisation(session):
    count = tf.Variable([1, 2], False, [tf.GraphKeys.LOCAL_VARIABLES], name="count")
    copy = tf.Variable(count.initialized_value() * 2, name="copy")
    assert [x.name for x in tf.local_variables() + tf.global_variables()] == ["count:0", "copy:0"]
    session.run(tf.local_variables_initializer())
    assert session.run(tf.report_uninitialized_variables()).tolist() == [b"copy"]
    session.run(tf.global_variables_initializer())
    assert session.run(tf.scatter_add(copy, [0, 0], [10, 20])).tolist() == [32, 4]


@pytest.mark.parametrize(
    ("initializer", "variance"),
    [
        (tf.glorot_uniform_initializer(1), 2 / 300),
        (tf.glorot_normal_initializer(1), 2 / 300),
        (tf.initializers.he_normal(1), 2 / 100),
        (tf.random_normal_initializer(seed=1), 1),
        (wf.random_normal_initializer(seed=1), 0.05**2),
        (tf.orthogonal_initializer(seed=1), 1 / 200),
    ],
)
def test_initializers_have_their_variance(session, initializer, variance):
    assert session.run(initializer([100, 200])).var() == pytest.approx(variance, rel=0.05)


def test_losses_are_weighed_and_collected(session):
    tf.get_variable("w", initializer=[1.0, 2.0], regularizer=tf.reduce_sum)
    loss = tf.losses.mean_squared_error([1, 2, 3], [2.0, 4.0, 0.0], weights=[1, 2, 0])
    session.run(tf.global_variables_initializer())
    assert session.run([loss, tf.losses.get_total_loss()]) == [4.5, 7.5]


def test_each_namespace_has_all_of_its_twin():
    for name in dir(wf):
        if type(twin := getattr(wf, name, None)) is type(wf):
            assert set(dir(twin)) <= set(dir(getattr(tf, name))), name


def test_dimensions_do_arithmetic_with_unknown_sizes():
    three, unknown = tf.TensorShape([tf.Dimension(3), tf.Dimension(None)]).dims
    assert isinstance(three, tf.Dimension) and isinstance(unknown, tf.Dimension)
    sizes = [three + 2, 7 // three, 7 % three, three * unknown, 1 - unknown, unknown.merge_with(4)]
    assert [size.value for size in sizes] == [5, 2, 1, None, None, 4]
    assert (three == 3, three < unknown, unknown == unknown, unknown != 3) == (True, *[None] * 3)
    assert (three / 2, three - 4) == (1.5, -1)
    assert tf.zeros([three]).shape == [3] and tf.constant(three).dtype == tf.int32
    assert [size.value for size in copy.deepcopy([three, unknown])] == [3, None]
    for refused in (lambda: tf.Dimension(-1), lambda: three.merge_with(4)):
        with pytest.raises(ValueError, match=r"negative|incompatible"):
            refused()


def test_a_node_def_is_the_nodes_entry_in_the_graph_def():
    with tf.Graph().as_default() as graph:
        first, second = tf.split(tf.placeholder(tf.float32, [4, 2]), 2)
        with tf.device("/cpu:0"), tf.control_dependencies([tf.no_op()]):
            product = tf.matmul(first, second, transpose_a=True)
        assert [node.node_def for node in graph.get_operations()] == list(graph.as_graph_def().node)
        assert product.op.node_def.attr["transpose_a"].b
        loop = tf.while_loop(lambda x: x[0, 0] < 9, lambda x: x + second, [first])
        assert loop.op.node_def.op == "While"


def test_a_loss_over_many_halves_does_not_overflow(session):
    errors = np.ones(70_000, np.float16)
    loss = session.run(tf.losses.mean_squared_error(errors, 3 * errors))
    assert loss == 4 and loss.dtype == np.float16


def test_get_variable_passes_its_modes_on():
    on_read, total = wf.VariableSynchronization.ON_READ, wf.VariableAggregation.SUM
    variable = tf.get_variable("count", [], synchronization=on_read, aggregation=total)
    assert (variable.synchronization, variable.aggregation) == (on_read, total)
    assert not variable.trainable


def test_the_name_of_a_scope_is_no_pattern():
    dotted, other = (tf.make_template(x, lambda: tf.get_variable("w", [])) for x in ("a.b", "a_b"))
    dotted(), other()
    assert [x.name for x in dotted.trainable_variables] == ["a.b/w:0"]


def test_a_callable_counts_its_feeds(session):
    x = tf.placeholder(tf.float32)
    with pytest.raises(ValueError, match="takes 1 feeds, but got 2"):
        session.make_callable(x, [x])(1, 2)


def test_integer_losses_take_a_fractional_weight(session):
    loss = tf.losses.compute_weighted_loss([10, 20], 0.5)
    assert (loss.dtype, session.run(loss)) == (wf.int32, 7)
