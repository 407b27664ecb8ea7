"""Files that weirflow and TensorFlow once wrote: whole, and then damaged."""

import contextlib
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import weirflow as wf
from weirflow.formats import crc32c, tensor_files
from weirflow.formats.model_messages import SavedModel
from weirflow_tools.cli import main

v1 = wf.compat.v1
MODEL = "weirflow1/saved_model.safetensors"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "frozen", tmp_path / "frozen")
    monkeypatch.chdir(tmp_path / "frozen")


@pytest.mark.parametrize("name", ["weirflow1", "tensorflow2"])
def test_saved_models(name):
    model, x = wf.saved_model.load(name), wf.ones(2)
    with wf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y, z = model(x, negate=True), model.signatures["serving_default"](x)["output_0"]
    assert y.numpy().tolist() == [-7, -16]
    assert tape.gradient(y, model.weight).numpy().tolist() == [-5, -8]
    assert tape.gradient(z, x).numpy().tolist() == [7, 7]
    assert model.extras["words"].numpy().tolist() == [b"a", b"bc"]
    assert int(model.extras["calls"][0]) == 3
    assert Path(model.notes.asset_path.numpy().decode()).read_text().startswith("Files that")


def test_a_saved_model_of_tensorflow_1():
    signature = wf.saved_model.load("tensorflow1", tags="serve").signatures["serving_default"]
    with wf.GradientTape() as tape:
        y = signature(input=[[1.0, 1.0]])["output"]
    assert y.numpy().tolist() == [[5, 0]]
    gradients = tape.gradient(y, {x.name: x for x in signature.variables})
    assert gradients["dense/bias:0"].numpy().tolist() == [1, 0]
    with v1.Session(graph=wf.Graph()) as session:
        meta_graph = v1.saved_model.loader.load(session, ["serve"], "tensorflow1")
        name = meta_graph.signature_def["serving_default"].outputs["output"].name
        assert session.run(name, {"x:0": [[1, 1]]}).tolist() == [[5, 0]]


@pytest.mark.parametrize("name", ["weirflow1_checkpoint", "tensorflow_checkpoint"])
def test_checkpoints(name):
    extras = {"words": wf.Variable(["", ""]), "calls": [wf.Variable(0)]}
    model = wf.Module()
    model.weight, model.extras = wf.Variable([0.0, 0.0]), extras
    wf.train.Checkpoint(model=model).restore(wf.train.latest_checkpoint(name)).assert_consumed()
    assert [x.numpy().tolist() for x in model.variables] == [2, [b"a", b"bc"], [1, 2]]
    assert wf.train.load_variable(name, "model/weight").tolist() == [1, 2]


@pytest.mark.parametrize("name", ["weirflow1_saver", "tensorflow_saver"])
def test_savers(name):
    assert wf.train.list_variables(name) == [("dense/bias", [2]), ("dense/kernel", [2, 2])]
    with wf.Graph().as_default(), v1.Session() as session:
        saver = v1.train.import_meta_graph(f"{name}/model-3.meta", import_scope="old")
        saver.restore(session, wf.train.latest_checkpoint(name))
        (y,) = session.run(v1.get_collection("outputs"), {"old/x:0": [[1, 1]]})
    assert y.tolist() == [[5, 0]]


@pytest.mark.parametrize(
    ("model", "feed", "expected"),
    [
        ("weirflow1", "x", {"output_0": [2, 2]}),
        (MODEL, "x:0", {"output_0": [2, 2]}),
        ("tensorflow2/saved_model.pb", "x", {"output_0": [2, 2]}),
        ("tensorflow1", "input", {"output": [[5, 0]]}),
    ],
)
def test_commands(model, feed, expected, capsys):
    np.save("x.npy", [[1, 1]] if feed == "input" else [1, 1])
    assert main(["info", model]) == 0
    assert f"  {feed.removesuffix(':0')}  float32 [None" in capsys.readouterr().out
    assert main(["optimize", model, "small.pb"]) == 0
    for path in (model, "small.pb"):
        assert main(["run", path, "--feed", f"{feed}=x.npy", "--out", "y.npz"]) == 0
        assert {name: value.tolist() for name, value in np.load("y.npz").items()} == expected


def test_commands_say_what_is_wrong(capsys):
    assert main(["info", "tensorflow_saver"]) == 0
    assert "dense/kernel  float32 [2, 2]" in capsys.readouterr().out
    for command, words in {
        "run weirflow1": "must be fed for x",
        "run weirflow1 --signature other": "--signature: serving_default",
        "run weirflow1 --fetch z": "no output 'z'",
        "run weirflow1_checkpoint": "is a checkpoint",
        "info .": "not a folder with",
    }.items():
        assert main(command.split()) == 1
        assert words in capsys.readouterr().err


def test_long_checksums_agree_with_the_bytewise_one(monkeypatch):
    assert crc32c.masked_crc32c(b"123456789") == 0xC78AB0E5  # The standard check value, masked.
    data = random.Random(0).randbytes(50_001)
    in_lanes = crc32c.masked_crc32c(data)
    monkeypatch.setattr(crc32c, "_LANE", len(data))
    assert crc32c.masked_crc32c(data) == in_lanes


def damaged(path, count):
    """Rewrites the file so many times: cut short, or with a bit flipped."""
    whole, draw = Path(path).read_bytes(), random.Random(0)
    for _ in range(count):
        data, place = bytearray(whole), draw.randrange(len(whole))
        data[place] ^= 1 << draw.randrange(8)
        Path(path).write_bytes(whole[:place] if draw.random() < 0.2 else data)
        yield


def read_all(folder):
    return [
        repr(wf.train.load_variable(folder, name)) for name, _ in wf.train.list_variables(folder)
    ]


@pytest.mark.parametrize(
    "path",
    [
        "weirflow1_checkpoint/ckpt-1.safetensors",
        "tensorflow_checkpoint/ckpt-1.index",
        "tensorflow_checkpoint/ckpt-1.data-00000-of-00001",
    ],
)
def test_damage_never_gives_other_values(path):
    expected, detected = read_all(Path(path).parent), 0
    for _ in damaged(path, 150):
        try:
            assert read_all(Path(path).parent) == expected  # An index has padding.
        except wf.errors.DataLossError:
            detected += 1
    assert detected == 150 or (path.endswith("index") and detected > 100)


@pytest.mark.parametrize("name", ["tensorflow1", "tensorflow2"])
def test_a_damaged_saved_model_loads_or_raises_an_op_error(name):
    refused = 0
    for _ in damaged(f"{name}/saved_model.pb", 150):
        try:
            wf.saved_model.load(name)
        except wf.errors.OpError:
            refused += 1
    assert refused > 20


def rewrite(change):
    arrays, _ = tensor_files.read_tensor_file(MODEL, "saved_model")
    change(model := json.loads(arrays[".model"].tobytes()))
    arrays[".model"] = np.frombuffer(json.dumps(model).encode(), np.uint8)
    tensor_files.write_tensor_file(MODEL, "saved_model", tensor_files.TensorFile(arrays, {}))


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [place for key in keys for place in [(value, key), *places(value[key])]]


def test_a_description_that_lies_loads_or_raises_an_op_error():
    whole, draw, refused = Path(MODEL).read_bytes(), random.Random(0), 0
    lies = [None, -1, 0, 1, 3, 2**62, 1.5, "", "int32", "While", "resource", [], [0, 0], {}]

    def lie(model):
        owner, key = draw.choice(places(model))
        owner[key] = draw.choice(lies)

    for _ in range(200):
        Path(MODEL).write_bytes(whole)
        rewrite(lie)
        refused += 1
        with contextlib.suppress(wf.errors.OpError):
            wf.saved_model.load("weirflow1")
            refused -= 1
    assert refused > 100


def test_a_newer_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tensor_files, "VERSION", 99)
        rewrite(lambda model: None)
    with pytest.raises(wf.errors.DataLossError, match="version 99"):
        wf.saved_model.load("weirflow1")


def test_no_path_leads_out_of_the_folder():
    def escape(model):
        next(x for x in model["objects"] if x["type"] == "asset")["file"] = "../README.md"

    rewrite(escape)
    saved = SavedModel.FromString((main_file := Path("tensorflow2/saved_model.pb")).read_bytes())
    saved.meta_graphs[0].asset_file_def[0].filename = str(Path("README.md").absolute())
    main_file.write_bytes(saved.SerializeToString())
    data = Path("tensorflow1/variables/variables.data-00000-of-00001")
    data.symlink_to(data.rename("outside").absolute())
    for name in ("weirflow1", "tensorflow1", "tensorflow2"):
        with pytest.raises(wf.errors.DataLossError, match="leads out"):
            wf.saved_model.load(name)
