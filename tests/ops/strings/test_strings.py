"""String functions. The expected values are TensorFlow's."""

import numpy as np
import pytest

import weirflow as wf
from weirflow import strings


def listed(tensor):
    return np.asarray(tensor.numpy(), object).tolist()


def test_axes_are_joined_in_the_order_given():
    grid = [["a", "b"], ["c", "d"]]
    assert listed(strings.reduce_join(grid, [0, 1])) == b"acbd"
    assert listed(strings.reduce_join(grid, separator=",")) == b"a,b,c,d"
    assert listed(strings.join([grid[0], "\0"], "-")) == [b"a-\0", b"b-\0"]


def test_units_are_bytes_or_characters():
    assert [int(strings.length("日本", unit)) for unit in ("BYTE", "UTF8_CHAR")] == [6, 2]
    assert listed(strings.substr("日本語", -2, 1, "UTF8_CHAR")) == "本".encode()
    assert listed(strings.upper("aé")) == "Aé".encode()
    assert listed(strings.upper("aé", "utf-8")) == "AÉ".encode()


def test_numbers_as_strings():
    assert listed(wf.as_string([3.5, -np.inf], 1, width=5, fill="0")) == [b"003.5", b" -inf"]
    assert listed(wf.as_string([1, -2], width=3, fill="-")) == [b"1  ", b"-2 "]
    assert listed(wf.as_string(123456789.0, shortest=True)) == b"1.23457e+08"
    assert listed(strings.to_number(["0x10", " -2e3 ", "1e50"])) == [16, -2000, np.inf]
    with pytest.raises(wf.errors.InvalidArgumentError, match="3000000000"):
        strings.to_number("3000000000", wf.int32)


def test_format_summarizes():
    text = strings.format("{} {} {}", ([1 / 3, 100.0], [True], 'a"\n'))
    assert listed(text) == rb'[0.333333343 100] [1] "a\"\n"'
    text = strings.format("{}", [np.arange(9).reshape(3, 3)], summarize=1)
    assert listed(text) == b"[[0 ... 2]\n ...\n [6 ... 8]]"


@pytest.mark.parametrize(
    ("text", "pattern", "want"),
    [
        ("abc", "b*", "<>a<b>c<>"),
        ("abc\n", "c$", "abc\n"),
        ("aé1", "[[:alpha:]]", "<a>é1"),
        ("aé1", r"[^\d\W]", "<a>é1"),
        ("AÉ1", "(?i)é|a", "<A><É>1"),
        ("a]$", "[]$]", "a<]><$>"),
        ("a.b", r"\Q.\E|\x{62}", "a<.><b>"),
    ],
)
def test_patterns_mean_what_they_do_in_re2(text, pattern, want):
    for given in (pattern, wf.constant(pattern)):
        assert listed(strings.regex_replace(text, given, r"<\0>")) == want.encode()


def test_hash_buckets():
    texts = ["", "a", "hello", "x" * 9, "y" * 20, "z" * 40, "w" * 70, "v" * 200]
    fast = [1936946117179621455, 3694432073954588131, 3786372426573024488, 3938540446998675217]
    fast += [393536196249819462, 2798405868704521219, 2205769593410292137, 3418923557503646492]
    assert listed(strings.to_hash_bucket_fast(texts, 2**62)) == fast
    assert listed(strings.to_hash_bucket_strong(texts[4], 2**62, [1, 2])) == 3873400693174445305
    assert listed(strings.to_hash_bucket(texts[4], 2**62)) == 942389085095656000


def test_split_says_why_it_is_missing():
    with pytest.raises(AttributeError, match="ragged"):
        strings.split("a b")
