"""Graphs that span the logical devices of one process."""

import threading

import numpy as np
import pytest

import weirflow as wf
from weirflow.devices import inventory
from weirflow.lowering.distribution import partitions_of
from weirflow.lowering.settings import current_settings, override
from weirflow.lowering.specialise import State, specialise

v1 = wf.compat.v1


@pytest.fixture(autouse=True)
def three_cpus(monkeypatch):
    monkeypatch.setattr(inventory._Chosen, "cpus", None)
    monkeypatch.setattr(inventory._Chosen, "is_soft", False)
    (cpu,) = wf.config.list_physical_devices("CPU")
    wf.config.set_logical_device_configuration(cpu, [wf.config.LogicalDeviceConfiguration()] * 3)


@pytest.fixture
def session():
    with wf.Graph().as_default(), v1.Session() as session:
        yield session


def on(index, compute):
    with wf.device(f"/cpu:{index}"):
        return compute()


def parts_of(function, *arguments):
    graph = wf.function(function).get_concrete_function(*arguments).graph
    with override(executor="plan"):
        return partitions_of(
            specialise(graph, graph.outputs, None, State()), State(), current_settings()
        )


def crossings(parts):
    return sorted((edge.source.cpu, edge.target.cpu) for edge in parts.transfers)


def cut_loop(n, x, **options):
    def step(i, y):
        return i + 1, on(0, lambda: wf.sin(on(1, lambda: y * x)))

    return wf.while_loop(lambda i, _: i < n, step, (0, x), **options)[1]


def test_names_merge_as_blocks_nest():
    with wf.Graph().as_default(), wf.device("/job:worker/cpu:0"), wf.device("/task:2/CPU:1"):
        assert wf.constant(0).device == "/job:worker/task:2/device:CPU:1"
        with wf.device(None):
            assert wf.constant(0).device == ""
    for name in ("/task:x", "/cpu:0:1", "cpu 0"):
        with pytest.raises(ValueError, match="not a device name"):
            wf.device(name)


def test_logical_devices_can_be_listed_and_used():
    devices = wf.config.list_logical_devices()
    assert [device.name for device in devices] == [f"/device:CPU:{k}" for k in range(3)]
    assert wf.config.list_logical_devices("GPU") == []
    with wf.device(devices[2]):
        assert wf.Variable(0).device == "/job:localhost/replica:0/task:0/device:CPU:2"


@pytest.mark.parametrize("name", ["/cpu:3", "/gpu:0", "/job:other", "/replica:1"])
def test_a_missing_device_is_refused_unless_placement_is_soft(name):
    with pytest.raises(wf.errors.InvalidArgumentError, match=r"CPU:0, .*CPU:1, .*CPU:2\."):
        wf.device(name)
    wf.config.set_soft_device_placement(True)

    @wf.function
    def f(x):
        with wf.device(name):
            return on(1, lambda: x + 1) * 2

    assert f(wf.constant(1)) == 4


def test_a_graph_that_lands_on_one_device_is_not_partitioned():
    assert parts_of(lambda x: wf.exp(on(2, lambda: x * x)) + x, wf.constant(1.0)) is None


def test_a_tensor_crosses_once_for_each_destination():
    def f(x):
        y = on(0, lambda: x * x)
        return [on(k, lambda: wf.sin(y) + wf.cos(y) * y) for k in (1, 1, 2)]

    assert crossings(parts_of(f, wf.constant(1.0))) == [(0, 1), (0, 2)]


def test_an_unplaced_node_goes_to_its_largest_input():
    def f(x):
        return on(1, lambda: wf.reduce_sum(x)) * on(2, lambda: wf.tile(x, [100]))

    assert crossings(parts_of(f, wf.ones([3]))) == [(1, 2)]


def test_ops_on_a_variable_are_on_its_device():
    v = on(2, lambda: wf.Variable(1.0))
    parts = parts_of(lambda x: on(1, lambda: v * x), wf.constant(1.0))
    assert crossings(parts) == [(2, 1)]


def test_gradients_are_on_the_devices_of_their_nodes(session):
    x = v1.placeholder(wf.float32, [])
    (slope,) = wf.gradients(on(1, lambda: wf.sin(x)), x)
    assert slope.device == "/device:CPU:1"


def test_the_cotangents_of_a_pipeline_flow_only_backwards():
    def step(i, low, high):
        low = on(1, lambda: wf.sin(low))
        return i + 1, low, on(2, lambda: high * low)

    def f(x):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = on(0, lambda: wf.while_loop(lambda i, *_: i < 5, step, (0, x, x))[2])
        return tape.gradient(y, x)

    edges = parts_of(f, wf.constant(1.0)).transfers
    forward = [edge for edge in edges if (edge.source.cpu, edge.target.cpu) == (1, 2)]
    assert {edge.label.split()[0] for edge in forward} - {"Exit"} == {"Sin", "_ListTake"}


def test_a_loop_on_one_device_is_one_node():
    def f(x):
        y = on(1, lambda: wf.while_loop(lambda y: y < 100, lambda y: [y * 2], [x])[0])
        return on(0, lambda: y + 1)

    types = [node.type for node in parts_of(f, wf.constant(1)).graph.nodes]
    assert types.count("_Plan") == 1
    assert "Enter" not in types


def test_each_part_of_a_loop_has_its_own_frame_and_gets_a_capture_once():
    def f(n, x):
        return cut_loop(n, on(2, lambda: x * 2))

    graph = parts_of(f, wf.constant(3), wf.constant(1.0)).graph
    frames = {node.attrs["frame_name"] for node in graph.nodes if node.type == "Enter"}
    assert frames == {"while/task:0/device:CPU:0", "while/task:0/device:CPU:1"}
    in_root = [n for n in graph.nodes if n.type == "_Recv" and not n.control_inputs]
    assert sorted(node.device[-1] for node in in_root) == ["0", "1"]


@pytest.mark.parametrize("width", [1, 2, 32])
def test_a_cut_loop_and_its_gradient(executor, width):
    def f(n, x):
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = cut_loop(n, x, parallel_iterations=width)
        return y, tape.gradient(y, x)

    traced = wf.function(f)
    for n in (0, 1, 50):
        arguments = wf.constant(n), wf.constant(1.2)
        np.testing.assert_allclose(traced(*arguments), f(*arguments), rtol=1e-5)


def test_a_loop_of_primitives_that_cannot_be_raised_still_runs(session):
    x = v1.placeholder(wf.int32, [])
    entered = on(1, lambda: wf.raw_ops.Enter(data=on(0, lambda: x + 1), frame_name="odd"))
    left = on(2, lambda: wf.raw_ops.Exit(data=entered * entered))
    assert session.run(on(0, lambda: left + 1), {x: 2}) == 10


def test_an_error_in_a_plan_names_the_node_and_every_iteration(assert_no_leak):
    def inner(i):
        def step(j, total):
            return j + 1, total + wf.gather([1, 2, 3, 4], i + j, name="lookup")

        return wf.while_loop(lambda j, _: j < 3, step, (0, 0))[1]

    @wf.function
    def f(n):
        step = lambda i, s: (on(0, lambda: i + 1), on(1, lambda: s + inner(i)))  # noqa: E731
        return wf.while_loop(lambda i, _: i < n, step, (0, 0))[1]

    def fail():
        with pytest.raises(wf.errors.InvalidArgumentError, match=r"lookup.*in iteration 2 > 2: "):
            f(wf.constant(9))

    assert_no_leak(fail)
    assert f(wf.constant(2)) == 15


def endless(x):
    return wf.while_loop(lambda y: y > 0, lambda y: [y * x], [x])[0]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_deadline_stops_plans_on_every_thread(session, set_threads, threads):
    set_threads(threads)
    x = v1.placeholder(wf.float32, [])
    fetches = [on(k, lambda: endless(x)) for k in range(3)] + [cut_loop(2**31 - 1, x)]
    with pytest.raises(wf.errors.DeadlineExceededError):
        session.run(fetches, {x: 1.0}, options=v1.RunOptions(timeout_in_ms=50))
    assert session.run(fetches[:3], {x: 0.0}) == [0, 0, 0]


@pytest.mark.parametrize("first", [0, 1])
def test_an_error_on_one_thread_stops_an_endless_plan_on_another(session, set_threads, first):
    set_threads(2)
    x, index = v1.placeholder(wf.float32, []), v1.placeholder(wf.int32, [])
    parts = [lambda: endless(x), lambda: wf.gather([1.0], index + 1, name="lookup")]
    fetches = [on(k, parts[(first + k) % 2]) for k in range(2)]
    with pytest.raises(wf.errors.InvalidArgumentError, match="lookup"):
        session.run(fetches, {x: 1.0, index: 3})


def test_python_kernels_stay_on_the_calling_thread(set_threads):
    set_threads(3)

    def thread():
        return wf.py_function(lambda: threading.get_ident(), [], wf.int64) + 0

    found = wf.function(lambda: [on(k, thread) for k in range(3)])()
    assert {int(each) for each in found} == {threading.get_ident()}


def test_without_mpi_tasks_are_local_and_collectives_pass_values_on():
    @wf.function
    def f(x):
        with wf.device("/task:5"):
            y = wf.distribute.all_reduce(x * 2, "MEAN")
        with wf.device("/task:1"):
            return wf.distribute.all_gather(wf.distribute.broadcast(y + 1))

    assert (wf.distribute.task_index(), wf.distribute.task_count()) == (0, 1)
    np.testing.assert_array_equal(f(wf.constant([1.0])), [3.0])
    with pytest.raises(ValueError, match="reduce_op"):
        wf.distribute.all_reduce(1, "PRODUCT")
    with pytest.raises(ValueError, match="root"):
        wf.distribute.broadcast(1, root=1)


def test_explain_shows_the_parts_and_the_transfers(capsys):
    wf.explain(cut_loop, wf.constant(3), wf.constant(1.0))
    printed = capsys.readouterr().out
    assert "/task:0/device:CPU:1: a control loop; Mul" in printed
    assert "/task:0/device:CPU:1 to /task:0/device:CPU:0: Mul" in printed


def test_a_session_can_log_placement(capsys):
    config = v1.ConfigProto(log_device_placement=True)
    with wf.Graph().as_default(), v1.Session(config=config) as session:
        assert session.run(on(2, lambda: wf.add(1, 2, name="sum"))) == 3
    assert "sum: (AddV2): /task:0/device:CPU:2" in capsys.readouterr().err
