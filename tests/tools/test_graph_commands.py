import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import weirflow as wf
from v1_graphs import node
from weirflow_tools.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes = [
        node("x", "Placeholder", dtype=wf.int32, shape=[None]),
        node("word", "Placeholder", dtype=wf.string),
        node("deep/minus", "Neg", "x"),
        node("file", "Identity", "word"),
    ]
    nodes[2].device = "/device:GPU:0"
    wf.io.write_graph(wf.compat.v1.GraphDef(node=nodes), ".", "graph")
    np.savez("feeds.npz", **{"x:0": [1, 2], "word": ["é", ""]})
    np.save("x.npy", [5])
    return tmp_path


def test_run_saves_results_by_name():
    command = (
        "run graph --feed feeds.npz --feed x=x.npy --fetch deep/minus:0 --fetch file --out out"
    )
    assert main(command.split()) == 0
    results = {name: value.tolist() for name, value in np.load("out").items()}
    assert results == {"deep/minus:0": [-5], "file": ["é".encode(), b""]}


def test_run_prints_the_likely_outputs(capsys):
    assert main(["run", "graph", "--feed", "feeds.npz"]) == 0
    assert "deep/minus: int32 [2]\n[-1 -2]\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("gone", "gone: No such file"),
        ("x.npy", "as a GraphDef"),
        ("graph --fetch deep/minos", "Did you mean 'deep/minus:0'"),
        ("graph --fetch deep/minus", "'x' (int32"),
        ("graph --feed x.npy", "NAME=x.npy"),
        ("graph --feed x=feeds.npz", "Give it alone"),
        ("graph --feed graph", "not an .npy or .npz"),
        ("graph --feed x=pickled.npy", "pickled"),
        ("graph --feed x=halves.npy", "cannot hold"),
        ("graph --feed x=matrix.npy --fetch deep/minus", "shape"),
        ("graph --feed word=x.npy", "takes string"),
        ("graph --feed short.npz", "damaged"),
        ("graph --feed feeds.npz --out gone/out", "gone/out: No such file"),
    ],
)
def test_bad_input_gives_one_message(folder, capsys, command, words):
    np.save("pickled.npy", np.array([{}], object))
    np.save("halves.npy", [0.5])
    np.save("matrix.npy", [[1]])
    (folder / "short.npz").write_bytes((folder / "feeds.npz").read_bytes()[:100])
    assert main(["run", "--out", "out", *command.split()]) == 1
    message = capsys.readouterr().err
    assert message.startswith("weirflow run: ") and words in message
    assert not (folder / "out").exists()


def test_info(capsys):
    assert main(["info", "graph"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines.index("x:0 Placeholder int32 [None]") < lines.index("Outputs:")
    assert {"deep/minus:0 Neg int32 [None]", "Placeholder 2", "Missing ops: none"} < set(lines)


def test_info_lists_missing_ops():
    wf.io.write_graph(wf.compat.v1.GraphDef(node=[node("a", "Frob")]), ".", "odd", as_text=False)
    command = [sys.executable, "-m", "weirflow_tools", "info", "odd"]
    assert "Frob  used by 'a'" in subprocess.check_output(command, text=True)


def test_run_with_a_profile(folder, capsys):
    assert main(["run", "--profile", "graph", "--feed", "feeds.npz", "--trace", "t.json"]) == 0
    printed = capsys.readouterr().out
    assert "deep/minus (Neg)" in printed and "Peak memory" in printed
    assert '"node":"deep/minus"' in (folder / "t.json").read_text()


def test_show(folder, capsys):
    assert main(["show", "graph"]) == 0
    assert '"device":"/device:GPU:0"' in (folder / "graph.html").read_text()
    assert main(["show", "graph", "--profile", "--feed", "feeds.npz", "--out", "timed.html"]) == 0
    assert '"time":[1,' in (folder / "timed.html").read_text()
    assert main(["show", "graph", "--profile"]) == 1
    assert "must be fed" in capsys.readouterr().err


def test_optimize_freezes_every_way_of_reading_a_variable():
    model, raw = wf.Module(), wf.raw_ops
    v = model.v = wf.Variable([[1.0, 2.0], [3.0, 4.0]])

    def reads():
        return {
            "whole": v + 0,
            "rows": v.sparse_read([1]),
            "parts": raw.ResourceGatherNd(v.handle, [[1, 0]], dtype=wf.float32),
            "shape": raw.VariableShape(v.handle),
            "ready": raw.VarIsInitializedOp(v.handle),
        }

    wf.saved_model.save(model, "model", wf.function(reads, input_signature=[]))
    assert main(["optimize", "model", "frozen.pb"]) == 0
    assert main(["run", "frozen.pb", "--out", "out.npz"]) == 0
    results = {name: value.tolist() for name, value in np.load("out.npz").items()}
    assert results == {name: value.numpy().tolist() for name, value in reads().items()}


def test_a_tensorflow_model_is_found_beside_a_checkpoint(folder, capsys):
    shutil.copytree(Path(__file__).parents[1] / "formats/frozen/tensorflow2", "model")
    wf.train.Checkpoint(step=wf.Variable(1)).save("model/step")
    assert main(["info", "model"]) == 0
    assert "Inputs of the signature" in capsys.readouterr().out


def test_show_names_a_page_after_a_folder_with_a_trailing_slash(folder):
    wf.saved_model.save(wf.function(lambda x: -x, input_signature=[wf.TensorSpec([])]), "minus")
    assert main(["show", "minus/"]) == 0
    assert '{"title":"minus",' in (folder / "graph.html").read_text()
