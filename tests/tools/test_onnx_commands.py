"""The graph commands know an ONNX file by its content."""

import numpy as np
import pytest

pytest.importorskip("onnx")
from onnx_models import floats, parse
from weirflow_tools.cli import main


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proto = parse("g (float[n, 3] x) => (float[n, 2] y) { y = MatMul(x, w) }", w=floats(3, 2))
    (tmp_path / "model.bin").write_bytes(proto.SerializeToString())
    return "model.bin"


def test_info_lists_the_inputs(model, capsys):
    assert not main(["info", model])
    assert "x  float32 [None, 3]" in capsys.readouterr().out


def test_a_model_and_its_optimised_graph_give_the_same(model):
    np.savez("feeds.npz", x=floats(4, 3))
    assert not main(["optimize", model, "graph.pb"])
    for path in model, "graph.pb":
        assert not main(["run", path, "--feed", "feeds.npz", "--fetch", "y", "--out", "y.npz"])
        np.testing.assert_allclose(np.load("y.npz")["y"], floats(4, 3) @ floats(3, 2), atol=1e-6)
