"""Files: external data, what is unsupported, and damage."""

import contextlib
import os
import random
import subprocess
import sys

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

import weirflow as wf  # noqa: E402
from onnx_models import floats, parse  # noqa: E402
from weirflow.formats.onnx.files import is_onnx_file  # noqa: E402

WEIGHTS = floats(3)


def adder():
    return parse("g (float[3] x) => (float[3] y) { y = Add(x, w) }", w=WEIGHTS)


def save_with_external_data(folder, **where):
    model = adder()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in where.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_a_model_loads_from_a_path_bytes_or_a_message(tmp_path):
    onnx.save(adder(), path := tmp_path / "model.bin")
    for source in path, str(path), path.read_bytes(), adder():
        np.testing.assert_array_equal(wf.onnx.load(source)([0, 0, 0]), WEIGHTS)
    assert is_onnx_file(path)
    path.write_bytes(wf.Graph().as_graph_def().SerializeToString())
    assert not is_onnx_file(path)


def test_external_data_is_read_at_its_offset(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w").write_bytes(b"12345" + WEIGHTS.tobytes())
    path = save_with_external_data(tmp_path, location="data/w", offset=5, length=12)
    np.testing.assert_array_equal(wf.onnx.load(path)([0, 0, 0]), WEIGHTS)
    with pytest.raises(wf.errors.DataLossError, match="by its path"):
        wf.onnx.load(path.read_bytes())


@pytest.mark.parametrize("location", ["../outside", "{}/outside", "link", "up/outside"])
def test_external_data_stays_in_the_folder(tmp_path, location):
    (folder := tmp_path / "model").mkdir()
    (tmp_path / "outside").write_bytes(WEIGHTS.tobytes())
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "up").symlink_to(tmp_path)
    with pytest.raises(wf.errors.DataLossError, match="outside the model's folder"):
        wf.onnx.load(save_with_external_data(folder, location=location.format(tmp_path)))


@pytest.mark.parametrize(
    "where",
    [{"offset": 1}, {"offset": -1}, {"length": 2**60}, {"location": "pipe"}, {"location": "none"}],
)
def test_external_data_must_be_there(tmp_path, where):
    (tmp_path / "w").write_bytes(WEIGHTS.tobytes())
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(wf.errors.DataLossError, match="tensor 'w'"):
        wf.onnx.load(save_with_external_data(tmp_path, **{"location": "w", **where}))


@pytest.mark.parametrize("dims", [[2**40, 2**40], [2**40], [-1], [2], [1] * 99])
def test_sizes_that_lie_are_refused(dims):
    model = adder()
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(wf.errors.DataLossError, match="tensor 'w'"):
        wf.onnx.load(model)


def test_sparse_tensors_are_made_dense_within_a_limit():
    def load(size):
        model = parse("g () => (y) { y = Identity(w) }")
        parts = (onnx.numpy_helper.from_array(np.array([x]), "w") for x in (7.0, 1))
        model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [size]))
        return wf.onnx.load(model)

    assert load(3)().numpy().tolist() == [0, 7, 0]
    with pytest.raises(wf.errors.DataLossError, match="limit"):
        load(2**40)


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("a = Frobnicate(x)  y = my.Other(a)", 21, r"(?s)Frobnicate.*Other.*'my'"),
        ("y = Relu <leak = 1> (x)", 21, "attribute 'leak'"),
        ('y = Pad <mode = "mirror"> (x, x)', 21, "mode='mirror'"),
        ("y = Cast <to = 17> (x)", 21, "FLOAT8E4M3FN"),
        ("y = Clip(x)", 6, "opset 6"),
        ("y = Relu(x)", 99, "opset 99"),
        ("y = Loop(x) <body = b (i, c) => (c, z) { z = StringSplit(x) }>", 21, "StringSplit"),
    ],
)
def test_what_is_unsupported_is_named_at_load(body, opset, message):
    with pytest.raises(wf.errors.UnimplementedError, match=message):
        wf.onnx.load(parse(f"g (float[3] x) => (y) {{ {body} }}", opset))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(z)", "'z', which nothing defines"),
        ("y = Relu(z)  z = Relu(y)", "after its use"),
        ("y = Add(x)", "lacks its input 'B'"),
        ("y = Concat(x)", "lacks the attribute 'axis'"),
        ("y = Concat <axis = 0.5> (x)", "'axis' must be INT"),
    ],
)
def test_malformed_graphs_are_refused_at_load(body, message):
    with pytest.raises(wf.errors.InvalidArgumentError, match=message):
        wf.onnx.load(parse(f"g (float[3] x) => (y) {{ {body} }}"))


def test_functions_may_not_recur_or_explode():
    def load(bodies):
        header = '<domain: "my", opset_import: ["": 21, "my": 1]>'
        functions = "".join(f"{header} F{i} (x) => (y) {{ {b} }}" for i, b in enumerate(bodies))
        return wf.onnx.load(parse(f"g (float x) => (y) {{ y = my.F0(x) }} {functions}"))

    with pytest.raises(wf.errors.InvalidArgumentError, match="nest"):
        load(["y = my.F0(x)"])
    with pytest.raises(wf.errors.InvalidArgumentError, match="nodes at most"):
        load([f"a = my.F{i}(x)  y = my.F{i}(a)" for i in range(1, 23)] + ["y = Relu(x)"])


def test_damage_gives_our_errors_only():
    text = """g (float[1, 1, 3] x, bool c) => (y) {
        a = Conv <pads = [1, 1], auto_pad = "NOTSET"> (x, w)
        b = Cast <to = 11> (a)
        y = If(c) <then_branch = t () => (p) { p = Mish(b) },
                   else_branch = e () => (q) { q = Neg(b) }>
    }"""
    data, draw = parse(text, w=floats(1, 1, 3)).SerializeToString(), random.Random(0)
    for length in range(len(data) - 20):
        with pytest.raises(wf.errors.OpError):
            wf.onnx.load(data[:length])
    for _ in range(1500):
        damaged = bytearray(data)
        for _ in range(draw.randint(1, 3)):
            damaged[draw.randrange(len(data))] = draw.randrange(256)
        with contextlib.suppress(wf.errors.OpError):
            wf.onnx.load(damaged)


WITHOUT_THE_PACKAGE = """
import sys, weirflow as wf
print(wf.onnx.load(sys.argv[1])([1.0, 2.0, 3.0]).numpy(), {"onnx", "ml_dtypes"} & set(sys.modules))
import onnx
onnx.onnx_cpp2py_export.checker.check_model_path(sys.argv[1])
print(wf.onnx.load(onnx.load(sys.argv[1]))([1.0, 2.0, 3.0]).numpy())
"""


def test_loading_spares_the_import_of_onnx_which_still_works_afterwards(tmp_path):
    model = parse("g (float[3] x) => (float[3] y) <float[1] w = {2}> { y = Mul(x, w) }")
    onnx.save(model, tmp_path / "model.onnx")
    command = [sys.executable, "-W", "error", "-c", WITHOUT_THE_PACKAGE, tmp_path / "model.onnx"]
    printed = subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)
    assert printed == "[2. 4. 6.] set()\n[2. 4. 6.]\n"


@pytest.mark.parametrize("dtype", "?bBhHiIlLefdF")
def test_listed_and_raw_numbers_agree(dtype):
    values = np.array([[0, 1, 100], [-1, -100, 3]]).astype(dtype)
    raw = onnx.numpy_helper.from_array(values, "w")
    for tensor in raw, onnx.helper.make_tensor("w", raw.data_type, values.shape, values.ravel()):
        graph = onnx.helper.make_graph([], "g", [], [onnx.ValueInfoProto(name="w")], [tensor])
        got = wf.onnx.load(onnx.helper.make_model(graph))().numpy()
        assert got.dtype == values.dtype
        assert np.array_equal(got, values)
