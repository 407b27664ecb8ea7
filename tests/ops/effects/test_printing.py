import sys

import pytest

import weirflow as wf


def test_structures_and_options(capsys):
    wf.print("a", wf.constant([1.5, 2]), {"k": [1, wf.Variable(3)]}, None, "{}")
    wf.print(wf.range(9), 1, summarize=1, sep="|", end="!", output_stream=sys.stdout)
    wf.print(wf.constant("bare"))
    assert capsys.readouterr() == ("[0 ... 8]|1!", "a [1.5 2] {'k': [1, 3]} None {}\nbare\n")


def test_slices_are_printed_as_their_parts(capsys):
    wf.print(wf.IndexedSlices(wf.ones([1]), wf.constant([4])))
    assert capsys.readouterr().err == "{'dense_shape': None, 'indices': [4], 'values': [1]}\n"


def test_a_loop_prints_in_order_on_every_call(tmp_path):
    @wf.function
    def count(n):
        for i in wf.range(n):
            wf.print(i, end=" ", output_stream=f"file://{tmp_path}/log")

    count(wf.constant(3))
    count(wf.constant(2))
    assert (tmp_path / "log").read_text() == "0 1 2 0 1 "


def test_an_unknown_stream_is_refused():
    with pytest.raises(ValueError, match="Cannot print to"):
        wf.print(1, output_stream=object())


def test_the_older_print_passes_its_input_on(capsys):
    with wf.Graph().as_default(), wf.compat.v1.Session() as session:
        x = wf.compat.v1.Print(wf.constant(4), [wf.range(2)], "seen:", first_n=2)
        assert [session.run(x) for _ in range(3)] == [4] * 3
    assert capsys.readouterr().err == "seen: [0 1]\n" * 2
