import collections
import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import weirflow as wf

X = np.array([0.5, -1.5, 2.0])
VECTOR = wf.TensorSpec([None], wf.float64, "x")
Pair = collections.namedtuple("Pair", "a b")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    wf.random.set_seed(None)


def reloaded(value, **options):
    wf.saved_model.save(value, "model", **options)
    return wf.saved_model.load("model")


def loop(x, w):
    while wf.reduce_sum(x * x) < 100:
        x = x * w + 1 if x[0] > 1 else wf.sin(x) + w
    return x


def loop_gradient(x, w):
    with wf.GradientTape() as tape:
        y = loop(x, w)
    return x * tape.gradient(y, w)


def array(x, w):
    items = wf.TensorArray(wf.float64, 0, dynamic_size=True)
    for item in x:
        items = items.write(items.size(), item * w)
    return wf.scan(lambda a, b: a * b, items.stack())


def custom(x, w):
    @wf.custom_gradient
    def odd(x):
        y = wf.exp(x)
        return y * w, lambda dy, variables: (7 * dy * y, [wf.reduce_sum(dy * x)])

    for _ in wf.range(2):
        x = odd(x / 9)
    return x


def random(x, w):
    for _ in wf.range(3):
        x = wf.nn.dropout(x * w, 0.2) + wf.random.normal([], dtype=wf.float64, seed=3)
    return x


PROGRAMS = {
    **{f.__name__: f for f in (loop, loop_gradient, array, custom, random)},
    "recomputed": lambda x, w: wf.recompute_grad(lambda x: wf.tanh(random(x, w)))(x),
    "vectorised": lambda x, w: wf.vectorized_map(lambda x: loop(x[None], w)[0], x),
    "switch": lambda x, w: wf.switch_case(
        wf.size(x), [lambda: x, lambda: x * w, lambda: x**w, lambda: -x * w]
    ),
    "attribute": lambda x, w: wf.nn.leaky_relu(x * w, alpha=0.1),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_gradients_keep_their_bits(name):
    module = wf.Module()
    module.w = w = wf.Variable(1.25, dtype=wf.float64)
    module.f = wf.function(lambda x: PROGRAMS[name](x, w), input_signature=[VECTOR])

    def observe(model):
        wf.random.set_seed(1)
        x = wf.constant(X)
        with wf.GradientTape() as tape:
            tape.watch(x)
            y = model.f(x)
        return [
            wf.convert_to_tensor(v).numpy().tolist() for v in [y, *tape.gradient(y, [x, model.w])]
        ]

    loaded = reloaded(module)
    assert observe(loaded) == observe(module) == observe(reloaded(loaded))


class Model(wf.Module):
    def __init__(self):
        self.layers = ["unsaved", {"w": wf.Variable([1.0, 2.0], name="w")}]
        self.calls = (wf.Variable(0, trainable=False),)
        self.itself = self

    @wf.function
    def __call__(self, x, scale=1.0, *, pair=False):
        self.calls[0].assign_add(1)
        y = x * self.layers[1]["w"] * scale
        return Pair({2: y}, None) if pair else y

    @wf.function
    def add_to(self, variable, pair):
        variable.assign_add(pair.a)
        return wf.IndexedSlices([pair.b], [0], [2])


def test_objects_arguments_and_results():
    model, x = Model(), wf.ones(2)
    model(x), model(x, 2.0, pair=True), model.add_to(wf.Variable(0), Pair(wf.constant(1), x[0]))
    loaded, total = reloaded(model), wf.Variable(5)
    assert loaded.itself is loaded
    assert [v.name for v in loaded.trainable_variables] == ["w:0"]
    assert loaded([1, 1]).numpy().tolist() == [1, 2]
    assert loaded(x, pair=True, scale=2.0).a[2].numpy().tolist() == [2, 4]
    assert wf.function(loaded)(x).numpy().tolist() == [1, 2]
    assert (int(loaded.calls[0]), int(model.calls[0])) == (5, 2)
    assert loaded.add_to(total, Pair(2, 3.0)).values.numpy().tolist() == [3]
    assert int(total) == 7
    with pytest.raises(ValueError, match=r"`scale` is the Python value 3\.0"):
        loaded(x, 3.0)


def test_signatures_and_variables_that_no_attribute_holds():
    hidden = wf.Variable(2.0, dtype=wf.float64)
    function = wf.function(lambda x: {"y": x * hidden}, input_signature=[VECTOR])
    loaded = reloaded(function)
    gc.collect()
    signature = reloaded(loaded).signatures["serving_default"]
    assert signature.structured_input_signature == ((), {"x": VECTOR})
    assert signature(x=X)["y"].numpy().tolist() == loaded(X)["y"].numpy().tolist() == [1, -3, 4]
    assert [float(v) for v in signature.trainable_variables] == [2]
    with pytest.raises(TypeError, match=r"takes the inputs \['x'\]"):
        signature(z=X)


def test_a_training_step_resumes_in_another_process():
    class Trainer(wf.Module):
        def __init__(self):
            self.x, self.optimizer = wf.Variable(3.0), wf.optimizers.Adam(0.1)

        @wf.function(input_signature=[])
        def step(self):
            self.optimizer.apply([2 * self.x], [self.x])
            return self.x

    trainer = Trainer()
    trainer.step()
    wf.saved_model.save(trainer, "model")
    program = "import weirflow as wf; print(float(wf.saved_model.load('model').step()))"
    assert float(subprocess.check_output([sys.executable, "-c", program])) == float(trainer.step())


def test_assets_move_with_the_model():
    Path("words.txt").write_text("a")
    module = wf.Module()
    module.words = asset = wf.saved_model.Asset("words.txt")
    module.path = wf.function(lambda: asset.asset_path, input_signature=[])
    wf.saved_model.save(module, "model")
    os.remove("words.txt")
    os.rename("model", "moved")
    assert Path(wf.saved_model.load("moved").path().numpy().decode()).read_text() == "a"


def test_python_code_is_refused_and_the_earlier_model_stays():
    module = wf.Module()
    module.x = wf.Variable(1)
    wf.saved_model.save(module, "model")
    module.f = wf.function(lambda x: wf.numpy_function(abs, [x], wf.float64), [VECTOR])
    with pytest.raises(ValueError, match=r"function `<lambda>`.*PyFunc.*holds Python code"):
        wf.saved_model.save(module, "model")
    assert int(wf.saved_model.load("model").x) == 1


def test_a_missing_op_package_is_named():
    Path("doubling.py").write_text("""
import weirflow as wf
@wf.extend.op("SavedTwice(x: T) -> y: T")
def twice(node):
    "Doubles."
    return node.inputs[0].dims
wf.saved_model.save(wf.function(lambda x: twice(x), [wf.TensorSpec([])]), "model")
""")
    subprocess.run([sys.executable, "-c", "import doubling"], check=True)
    with pytest.raises(wf.errors.NotFoundError, match=r"SavedTwice \(from doubling\)"):
        wf.saved_model.load("model")


def test_saving_a_function_with_no_trace_is_warned_of(tmp_path):
    class Idle(wf.Module):
        @wf.function
        def __call__(self, x):
            return x

    with pytest.warns(RuntimeWarning, match="cannot run `__call__`") as caught:
        wf.saved_model.save(Idle(), tmp_path)
    assert caught[0].filename == __file__
