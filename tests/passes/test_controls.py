"""Options, `explain`, the rules of op packages, and `weirflow optimize`."""

import re
import textwrap

import numpy as np
import pytest

import weirflow as wf
from op_packages import ROOT, python, register
from optimising import ramp, repeat
from v1_graphs import Builder
from weirflow import extend
from weirflow.formats.graph_files import read_graph_def
from weirflow_tools.cli import main

v1, X = wf.compat.v1, ramp(2, 3)


@pytest.fixture
def options(monkeypatch):
    monkeypatch.setenv("WEIRFLOW_OPTIMIZE", "1")
    optimizer = wf.config.optimizer
    yield optimizer.set_experimental_options
    optimizer.set_experimental_options(dict.fromkeys(optimizer.get_experimental_options()))


@pytest.fixture
def explained(capsys, options):
    def explain(*arguments):
        wf.explain(*arguments)
        return capsys.readouterr().out

    return explain


def test_explain_shows_the_graph_the_passes_and_the_memory(explained):
    text = explained(lambda x: repeat(3, lambda _, y: y * wf.exp(x) + 1, x), wf.TensorSpec([500]))
    assert re.search(r"float32\[500\] = Exp\(%0\) .*test_controls.py", text)
    assert "<mul add>" in text
    assert "invariants hoisted 1" in text
    assert re.search(r"Expected peak memory: [\d.]+ kB", text)
    assert "While 'while'" in text


def test_explain_shows_a_loop_that_stays_in_primitives(explained):
    b = Builder()
    start = b.placeholder("x")
    (end,) = b.loop(lambda x: b.op("Less", x, b.const(9.0)), lambda x: [b.op("Add", x, x)], [start])

    def imported(x):  # Asking for a node, and not its tensor, keeps the loop from being raised.
        return wf.import_graph_def(b.graph_def, {"x": x}, [end])[0].outputs[0]

    text = explained(imported, wf.TensorSpec([], wf.float64))
    (back_edge,) = re.findall(r"Merge\(%\d+, (%\d+)\)", text)
    assert re.search(rf"{back_edge}: \S+ = NextIteration", text)
    assert "could not be raised" in text


def test_options_switch_passes_and_rules(options, explained):
    def program(x):
        return wf.negative(-x) / 3.0

    assert "cancel_involution 1" in explained(program, X)
    options({"cancel_involution": False, "fast_math": True})
    assert re.search("algebra: divide_by_constant 1\n", explained(program, X))
    options({"arithmetic_optimization": False})
    assert "algebra: off" in explained(program, X)
    assert wf.config.optimizer.get_experimental_options()["fast_math"] is True
    options({"disable_meta_optimizer": True})
    assert "The optimiser is off" in explained(program, X)


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ({"fast_maths": True}, ValueError, "Did you mean 'fast_math'"),
        ({"loops": "no"}, TypeError, "True or False"),
        ({"memory_budget": -1}, ValueError, "number of bytes"),
        ({"auto_mixed_precision": True}, NotImplementedError, "only be False"),
    ],
)
def test_bad_options_are_refused_whole(options, given, error, words):
    with pytest.raises(error, match=words):
        options({"memory": False, **given})
    assert "memory" not in wf.config.optimizer.get_experimental_options()


@extend.elementwise("TestRulesHalve(x: T) -> y: T", types={"T": extend.FLOATS})
def halve(x):
    """x / 2."""
    return x * 0.5


@extend.rewrite(extend.match("TestRulesHalve", extend.capture("x")))
def misbehave(x):
    return halve(x) if x.dtype is wf.float32 else wf.cast(x, wf.int32)


def test_endless_rule_stops_and_wrong_rule_is_named(options):
    np.testing.assert_array_equal(wf.function(halve)(X), X / 2)
    with pytest.raises(wf.errors.InternalError, match="The rewrite misbehave"):
        wf.function(halve)(X.astype(np.float64))


def test_the_manuals_package_rule_is_found_through_its_manifest(tmp_path):
    manual = (ROOT / "docs" / "optimiser.md").read_text().partition("## Rules in op packages")[2]
    rule, manifest = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "tidy").mkdir()
    (tmp_path / "tidy" / "__init__.py").write_text(manifest)
    (tmp_path / "tidy" / "rules.py").write_text(rule)
    register(tmp_path, "tidy")
    program = """
        import weirflow as wf
        wf.explain(lambda x: abs(abs(x)), wf.constant(-1.0))
    """
    assert "abs_of_abs 1" in python(tmp_path, "-c", textwrap.dedent(program), WEIRFLOW_OPTIMIZE="1")


def optimize(tmp_path, graph, *names):
    """The graph after `weirflow optimize`, and its ops."""
    (tmp_path / "in.pb").write_bytes(graph.as_graph_def().SerializeToString())
    fetches = [f"--fetch={name}" for name in names]
    assert main(["optimize", str(tmp_path / "in.pb"), str(tmp_path / "out.pb"), *fetches]) == 0
    graph_def = read_graph_def(tmp_path / "out.pb")
    with wf.Graph().as_default() as result:
        wf.import_graph_def(graph_def, name="")
    return result, [node.op for node in graph_def.node if node.op != "Const"]


def fetch(graph, names, feeds):
    with v1.Session(graph=graph) as session:
        return session.run(names, feeds)


@pytest.mark.parametrize("is_training", [False, True])
def test_optimize_writes_standard_ops_and_keeps_names(tmp_path, is_training):
    with wf.Graph().as_default() as graph:
        x = v1.placeholder(wf.float32, [None, 4, 4, 3], name="x")
        y = wf.nn.bias_add(wf.nn.conv2d(x, ramp(3, 3, 3, 2), 1, "SAME"), ramp(2))
        moments = [None] * 2 if is_training else abs(ramp(2, 2))
        y = v1.nn.fused_batch_norm(y, *ramp(2, 2), *moments, is_training=is_training)[0]
        scale = v1.placeholder_with_default(1.0, [], name="scale")
        wf.identity(wf.nn.relu(y) * scale * 1.0, name="y")
        wf.add(wf.constant(1), 2, name="three")
        wf.exp(x, name="unwanted")
    result, ops = optimize(tmp_path, graph, "y:0", "three")
    layer = ["BiasAdd", "FusedBatchNormV3"] if is_training else ["AddV2"]
    assert ops[:-2] == ["Placeholder", "Conv2D", *layer, "PlaceholderWithDefault", "Relu", "Mul"]
    feeds, names = {"x:0": ramp(2, 4, 4, 3), "scale:0": 2.0}, ["y:0", "three:0"]
    for got, want in zip(fetch(result, names, feeds), fetch(graph, names, feeds), strict=True):
        np.testing.assert_allclose(got, want, 1e-4, 1e-3)


def test_optimize_keeps_each_fetchs_effects(tmp_path):
    with wf.Graph().as_default() as graph:
        x = v1.placeholder(wf.float32, [2], name="x")
        wf.add(wf.size(wf.debugging.check_numerics(x, "still checked")), 1, name="checked")
        wf.negative(x, name="free")
    result, _ = optimize(tmp_path, graph, "checked", "free")
    feeds = {"x:0": [np.nan, 1]}
    assert fetch(result, "free:0", feeds)[1] == -1
    with pytest.raises(wf.errors.InvalidArgumentError, match="still checked"):
        fetch(result, "checked:0", feeds)


def test_optimize_names_a_missing_fetch(tmp_path, capsys):
    with wf.Graph().as_default() as graph:
        wf.constant(1, name="logits")
    (path := tmp_path / "in.pb").write_bytes(graph.as_graph_def().SerializeToString())
    assert main(["optimize", str(path), str(tmp_path / "out.pb"), "--fetch", "logit"]) == 1
    assert "Did you mean 'logits'" in capsys.readouterr().err
