import gc
import os
import subprocess
import sys

import numpy as np
import pytest

import weirflow as wf
from weirflow.ir import dtypes

v1, Checkpoint = wf.compat.v1, wf.train.Checkpoint


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    wf.random.set_seed(None)


def test_every_dtype_and_odd_shapes_round_trip():
    plain = [x for x in dtypes.ALL if x.is_numpy_compatible and x is not wf.string]
    arrays = [np.arange(6).reshape(2, 3).astype(x.as_numpy_dtype) for x in plain]
    arrays += [
        np.array([[b"", b"a\0"]], object),
        np.array(b"s", object),
        np.array(1j),
        np.ones((0, 2)),
    ]
    arrays += [np.empty((0, 2), object), np.empty((2, 0), np.complex64)]
    Checkpoint(all=[wf.Variable(x) for x in arrays]).write("c")
    blank = [wf.Variable(np.full_like(x, b"-" if x.dtype == object else 0)) for x in arrays]
    Checkpoint(all=blank).read("c").assert_consumed()
    for array, variable in zip(arrays, blank, strict=True):
        np.testing.assert_array_equal(variable.numpy(), array)


def test_a_restore_that_does_not_fit_names_each_variable_and_changes_nothing():
    Checkpoint(a=wf.Variable(1.0), b=wf.Variable([1.0]), c={"x/y": wf.Variable(1)}).write("c")
    other = Checkpoint(a=wf.Variable(0.0), b=wf.Variable([0.0, 0.0]), c={"x/y": wf.Variable(0.0)})
    with pytest.raises(ValueError, match=r"(?s)b: the variable.*c/x\.Sy: the variable"):
        other.restore("c")
    assert float(other.a) == 0


def test_partial_restores_are_reported():
    shared = wf.Variable(1.0)
    Checkpoint(first=shared, second=shared, unused=wf.Variable(2.0)).write("c")
    other = Checkpoint(second=wf.Variable(0.0), new=wf.Variable(0.0))
    with pytest.warns(RuntimeWarning, match="no value for new"):
        other.restore("c")
    status = other.restore("c").assert_nontrivial_match()
    assert float(other.second) == 1
    with pytest.raises(AssertionError, match="unused"):
        status.assert_consumed()
    with pytest.raises(AssertionError, match="new"):
        status.assert_existing_objects_matched()


class Lazy(wf.Module):
    def __init__(self):
        self.parts = {}

    def __call__(self, x):
        if not self.parts:
            self.parts["w"] = wf.Variable(wf.ones([3]))
        return x * self.parts["w"]


@pytest.mark.parametrize("wrap", [lambda f: f, wf.function])
def test_resumed_training_goes_on_exactly(wrap):
    def job(folder, until):
        wf.random.set_seed(5)
        model, optimizer, noise = Lazy(), wf.optimizers.Adam(0.1), wf.random.Generator.from_seed(1)
        checkpoint = Checkpoint(model=model, optimizer=optimizer, noise=noise)
        manager = wf.train.CheckpointManager(checkpoint, folder, max_to_keep=2)
        manager.restore_or_initialize()

        @wrap
        def step():
            with wf.GradientTape() as tape:
                loss = wf.reduce_sum(model(noise.normal([3]) + wf.random.uniform([3])) ** 2)
            optimizer.apply(tape.gradient(loss, model.variables), model.variables)

        while optimizer.iterations < until:
            step()
            manager.save()
        return model.parts["w"].numpy().tolist()

    job("broken", 3)
    assert job("broken", 6) == job("whole", 6)
    assert sorted(os.listdir("broken")) == [
        "checkpoint",
        "ckpt-5.safetensors",
        "ckpt-6.safetensors",
    ]


def test_a_root_waits_for_its_variables_though_the_checkpoint_is_gone():
    first, second = wf.Module(), wf.Module()
    first.late = wf.Variable(5)
    Checkpoint(second).read(Checkpoint(first).write("c"))
    gc.collect()
    second.late = wf.Variable(0)
    assert int(second.late) == 5


def test_another_seed_keeps_its_own_random_numbers():
    def draw(seed, path):
        wf.random.set_seed(seed)
        Checkpoint().restore(path)
        return float(wf.random.uniform([]))

    draw(1, None)
    path = Checkpoint().write("c")
    assert draw(2, path) == draw(2, None)
    assert draw(1, path) != draw(1, None)


def test_a_folder_can_be_moved():
    Checkpoint(x=wf.Variable(7)).save(os.path.abspath('old/é "a"'))
    os.rename("old", "new")
    assert wf.train.latest_checkpoint("new") == 'new/é "a"-1'
    assert wf.train.load_variable("new", "x") == 7
    assert wf.train.latest_checkpoint("old") is None


def test_a_full_disk_leaves_the_last_checkpoint(monkeypatch):
    checkpoint = Checkpoint(x=wf.Variable(1))
    manager = wf.train.CheckpointManager(checkpoint, ".", 1)
    manager.save()
    checkpoint.x.assign(2)

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        manager.save()
    assert sorted(os.listdir()) == ["checkpoint", "ckpt-1.safetensors"]
    assert (wf.train.load_variable(".", "x"), int(checkpoint.save_counter)) == (1, 1)


@pytest.mark.parametrize(("syncs", "value"), [(1, 1), (3, 1), (4, 2)])
def test_a_kill_leaves_a_whole_checkpoint(syncs, value):
    program = f"""
import os, weirflow as wf
checkpoint = wf.train.Checkpoint(x=wf.Variable(1))
manager = wf.train.CheckpointManager(checkpoint, ".", 1)
manager.save()
checkpoint.x.assign(2)
left = iter(range({syncs} - 1, -1, -1))
os.fsync = lambda descriptor: next(left) or os._exit(9)
manager.save()
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 9
    assert wf.train.load_variable(".", "x") == value


def test_saver_and_meta_graph():
    with wf.Graph().as_default(), v1.Session() as session:
        w = v1.get_variable("w", initializer=[1.0, 2.0])
        v1.add_to_collection("losses", loss := wf.reduce_sum(w * w))
        v1.train.MomentumOptimizer(0.1, 0.5).minimize(loss, name="train")
        saver = v1.train.Saver(max_to_keep=1)
        session.run(v1.global_variables_initializer())
        for step in range(2):
            saver.save(session, "model", step)
            session.run("train")
        expected = session.run(loss)
    assert sorted(os.listdir()) == ["checkpoint", "model-1.meta", "model-1.safetensors"]
    with wf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph("model-1.meta").restore(session, "model-1")
        session.run("train")
        assert session.run(v1.get_collection("losses")) == [expected]
        assert [x.name for x in v1.trainable_variables()] == ["w:0"]
        wf.Variable(0, name="extra")
        with pytest.raises(wf.errors.NotFoundError, match="extra"):
            v1.train.Saver().restore(session, "model-1")


def test_checkpoint_in_a_session():
    Checkpoint(x=wf.Variable(3)).write("c")
    with wf.Graph().as_default(), v1.Session() as session:
        checkpoint = Checkpoint(x=wf.Variable(0))
        checkpoint.restore("c").initialize_or_restore()
        session.run(checkpoint.x.assign_add(1))
        assert wf.train.load_variable(checkpoint.save("d"), "x") == 4


def test_a_restore_restarts_streams_that_were_first_used_after_the_save(tmp_path):
    wf.random.set_seed(1)
    checkpoint = wf.train.Checkpoint()
    path, draws = checkpoint.save(str(tmp_path / "state")), []
    for _ in range(2):
        checkpoint.restore(path)
        draws.append([float(wf.random.normal([])), float(wf.random.normal([], seed=7707))])
    wf.random.set_seed(None)
    assert draws[0] == draws[1]


def test_a_late_misfit_is_raised_once_and_spares_other_variables(tmp_path):
    saved, late = wf.Module(), wf.Module()
    saved.w = wf.Variable([1.0, 2.0])
    path = wf.train.Checkpoint(m=saved).save(str(tmp_path / "state"))
    wf.train.Checkpoint(m=late).restore(path)
    late.w = wf.Variable([1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match="m/w"):
        late.w + 1
    assert wf.Variable(2.0) + 1 == 3
