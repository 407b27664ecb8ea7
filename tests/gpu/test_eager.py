"""Eager ops, tensors and variables on a GPU."""

import gc
import threading

import numpy as np
import pytest

import weirflow as wf

pytestmark = pytest.mark.usefixtures("cupy")
VALUES = np.linspace(-2, 2, 120, dtype=np.float32).reshape(10, 12)


def on_gpu(values, index=0):
    with wf.device(f"/gpu:{index}"):
        return wf.constant(values)


def is_on_gpu(tensor):
    return "GPU" in tensor.device


def test_the_gpu_is_listed():
    assert wf.config.list_physical_devices("GPU")[0].name == "/physical_device:GPU:0"
    assert wf.test.gpu_device_name() == "/device:GPU:0"
    with wf.compat.v1.Session(graph=wf.Graph()) as session:
        assert [device.device_type for device in session.list_devices()][:2] == ["CPU", "GPU"]


def test_ops_follow_their_inputs_unless_a_cpu_is_asked_for():
    x = on_gpu(VALUES)
    assert x.device.endswith("/device:GPU:0") and is_on_gpu(wf.tanh(x) + VALUES)
    with wf.device("/cpu:0"):
        y = wf.tanh(x)
    assert not is_on_gpu(y)
    np.testing.assert_array_equal(wf.tanh(x), y)


def test_counters_and_shapes_stay_on_the_host():
    with wf.device("/gpu:0"):
        x = wf.constant(VALUES)
        assert not any(map(is_on_gpu, [wf.constant(3) + 1, wf.shape(x), wf.size(x) > 2]))
        assert is_on_gpu(wf.fill([100, 100], 1))


def test_what_has_no_kernel_runs_on_the_host_unless_that_is_forbidden(monkeypatch):
    from weirflow.devices import inventory

    twice = wf.extend.op("TwiceOnTheHost(x: T) -> y: T")(lambda node: node.inputs[0].dims)
    twice.kernel(lambda x: 2 * x)
    x = on_gpu(VALUES)
    with wf.device("/gpu:0"):
        for call in (twice, wf.function(lambda x: twice(x))):
            np.testing.assert_array_equal(call(x), 2 * VALUES)
        assert wf.strings.as_string(x[0, 0], precision=1).numpy() == b"-2.0"
        monkeypatch.setattr(inventory._Chosen, "is_soft", False)
        for call in (twice, wf.function(lambda x: twice(x))):
            with pytest.raises(
                wf.errors.InvalidArgumentError, match=r"test_eager.py.*no GPU kernel"
            ):
                call(x)


def test_a_tape_differentiates_twice():
    def curvature(x):
        with wf.GradientTape() as outer:
            outer.watch(x)
            with wf.GradientTape() as inner:
                inner.watch(x)
                y = wf.sin(x) * x
            slope = inner.gradient(y, x)
        return outer.gradient(slope, x)

    found = curvature(on_gpu(VALUES))
    assert is_on_gpu(found)
    np.testing.assert_allclose(found, 2 * np.cos(VALUES) - VALUES * np.sin(VALUES), atol=1e-6)


def test_errors_are_the_cpus():
    def failure(device, compute):
        with wf.device(device), pytest.raises(wf.errors.InvalidArgumentError) as caught:
            compute()
        return caught.value

    big = np.ones(100, np.int32)
    for compute in (
        lambda: wf.constant(VALUES) + wf.constant(VALUES.T),
        lambda: wf.reshape(VALUES, [7]),
        lambda: wf.function(lambda x, i: x[i])(VALUES, wf.constant(700)),
        lambda: wf.gather(wf.zeros([1, 0]), big),
        lambda: wf.constant(big) // wf.constant(big - 1),
    ):
        ours, theirs = failure("/gpu:0", compute), failure("/cpu:0", compute)
        assert (type(ours), str(ours)) == (type(theirs), str(theirs))
    assert (on_gpu(big) // 1).numpy().all()


def test_running_out_of_memory_leaves_the_gpu_usable():
    column, row = on_gpu(np.ones((1 << 20, 1), np.float32)), on_gpu(np.ones(1 << 20, np.float32))
    for add in (wf.add, wf.function(lambda x, y: x + y)):
        with pytest.raises(wf.errors.ResourceExhaustedError, match=r"test_eager.py"):
            add(column, row)
    assert (row + 1).numpy().min() == 2


def test_a_gpu_that_does_not_exist_is_refused():
    with pytest.raises(wf.errors.InvalidArgumentError, match=r"GPU:99, which does not.*GPU:0"):
        wf.device("/gpu:99")


def test_a_variable_is_one_value_wherever_it_is_used():
    with wf.device("/gpu:0"):
        placed = wf.Variable(VALUES)
    for variable in (placed, wf.Variable(VALUES)):
        before = variable.read_value()
        for device in ("/gpu:0", "/cpu:0", "/gpu:0", "/gpu:0", "/cpu:0"):
            with wf.device(device):
                variable.assign_add(np.ones_like(VALUES))
                wf.function(lambda: variable.assign_sub(0.5 * wf.ones_like(variable)))()
        np.testing.assert_allclose(variable.numpy(), VALUES + 2.5, atol=1e-6)
        np.testing.assert_array_equal(before, VALUES)
    assert (
        is_on_gpu(placed) and is_on_gpu(placed + 1) and is_on_gpu(wf.function(lambda: placed * 2)())
    )


def test_threads_on_both_sides_lose_no_update():
    variable, one = wf.Variable(np.zeros(80, np.float32)), np.ones(80, np.float32)

    def work(device):
        with wf.device(device):
            for _ in range(50):
                variable.assign_add(one)

    threads = [threading.Thread(target=work, args=[name]) for name in ["/gpu:0", "/cpu:0"] * 3]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(variable.numpy()) == {300}


def test_a_checkpoint_of_a_gpus_variable_restores(tmp_path):
    with wf.device("/gpu:0"):
        variable = wf.Variable(VALUES)
        variable.assign(variable * 2)
    checkpoint = wf.train.Checkpoint(variable=variable)
    path = checkpoint.save(str(tmp_path / "saved"))
    variable.assign(wf.zeros_like(variable))
    checkpoint.restore(path)
    np.testing.assert_array_equal(variable + 0, 2 * VALUES)


def test_a_tensor_goes_from_gpu_to_gpu():
    last = len(wf.config.list_logical_devices("GPU")) - 1
    with wf.device(f"/gpu:{last}"):
        y = on_gpu(VALUES) * 2
    assert y.device.endswith(f"GPU:{last}")
    np.testing.assert_array_equal(y, 2 * VALUES)


def test_memory_goes_back_to_the_pool(cupy):
    def work():
        with wf.device("/gpu:0"):
            variable = wf.Variable(VALUES)
            step = wf.function(lambda x: variable.assign_add(wf.tanh(x)))
            for _ in range(5):
                step(wf.constant(VALUES)).numpy()

    def used():
        work()
        gc.collect()
        return cupy.get_default_memory_pool().used_bytes()

    assert used() >= used()
