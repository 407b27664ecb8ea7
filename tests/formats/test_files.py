import os
import random

import numpy as np
import pytest

import weirflow as wf
from v1_graphs import const, node
from weirflow.formats.files import replacing
from weirflow.formats.graph_files import read_graph_def


@pytest.fixture
def graph_def():
    nodes = [const("a", np.float32([1, 2])), const("s", "é\r\n"), node("b", "Neg", "a")]
    return wf.compat.v1.GraphDef(node=nodes)


@pytest.mark.parametrize("as_text", [False, True])
def test_content_tells_the_format(graph_def, tmp_path, as_text):
    path = wf.io.write_graph(graph_def, tmp_path / "new", "graph.dat", as_text=as_text)
    assert read_graph_def(path) == graph_def


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_text_as_editors_save_it(graph_def, tmp_path, encoding, line_end):
    text = f"# Größe\n\n{graph_def}".replace("\n", line_end)
    (tmp_path / "graph").write_bytes(text.encode(encoding))
    assert read_graph_def(tmp_path / "graph") == graph_def


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no nodes"),
        (b"<html></html>", "other kind"),
        (b"\x0a\x7f\x0a\x01a", "cut short"),
        (b'node {\n name: "a"\n opp: "B" }', "3:2"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"node { attr { value { " + b"func { attr { value { " * 5000, "nest|deep"),
    ],
    ids=["empty", "foreign", "truncated", "misspelt", "pointer", "deep"],
)
def test_other_files_are_refused(tmp_path, data, words):
    (tmp_path / "graph").write_bytes(data)
    with pytest.raises(wf.errors.DataLossError, match=words):
        read_graph_def(tmp_path / "graph")


def test_damaged_files_give_only_our_errors(graph_def, tmp_path):
    draw, refused = random.Random(0), 0
    for whole in [graph_def.SerializeToString(deterministic=True), str(graph_def).encode()] * 200:
        data = bytearray(whole)
        data[draw.randrange(len(data))] = draw.randrange(256)
        (tmp_path / "graph").write_bytes(data)
        try:
            with wf.Graph().as_default():
                wf.import_graph_def(read_graph_def(tmp_path / "graph"))
        except wf.errors.OpError:
            refused += 1
    assert refused > 200


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(RuntimeError), replacing(tmp_path / "out") as file:
        file.write(b"new")
        raise RuntimeError
    assert os.listdir(tmp_path) == ["out"] and (tmp_path / "out").read_bytes() == b"old"


def test_gfile(tmp_path):
    gfile, path = wf.io.gfile, tmp_path / "notes"
    with gfile.GFile(path, "w") as file:
        file.write("é\n")
        file.write(b"two\n")
    with wf.compat.v1.gfile.GFile(path) as file:
        assert (list(file), file.size()) == (["é\n", "two\n"], 7)
    gfile.copy(path, tmp_path / "copy")
    with pytest.raises(wf.errors.AlreadyExistsError):
        gfile.rename(path, tmp_path / "copy")
    gfile.remove(path)
    assert gfile.glob(tmp_path / "*") == [str(tmp_path / "copy")]
    with pytest.raises(wf.errors.NotFoundError, match="notes"):
        gfile.GFile(path, "rb")


@pytest.mark.parametrize("read_a_line", [next, lambda file: file.readline()])
def test_gfile_writes_text_where_reading_stopped(tmp_path, read_a_line):
    (path := tmp_path / "notes").write_bytes(b"one\ntwo\n")
    with wf.io.gfile.GFile(path, "r+") as file:
        assert read_a_line(file) == "one\n"
        file.write("T")
        assert file.read() == "wo\n"
    assert path.read_bytes() == b"one\nTwo\n"
