"""Regular expressions in RE2's syntax, translated for Python's `re`."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from weirflow.extend import Dims, Draw, Node, Sample, Tensor, dims_of_rank, op
from weirflow_ops.strings.elements import WORDS, decode, each, encode

# RE2's named classes hold only ASCII. Each is given as the first and last of its ranges.
_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
    "d": "09",
    "s": "\t\n\f\r  ",
    "w": "09AZ__az",
}
_ANCHORS = {r"\z": r"\Z", r"\b": r"(?a:\b)", r"\B": r"(?a:\B)", "(?<": "(?P<"}
_TOKEN = r"(?s)\\Q.*?(?:\\E|\Z)|\\x\{\w+\}|\\.|\[:\^?[a-z]+:\]|\(\?<(?=\w)|."


def _ranges(name: str, negated: bool) -> str:
    if name not in _CLASSES:
        raise re.error(f"there is no class {name}")
    ends = [ord(character) + i % 2 for i, character in enumerate(_CLASSES[name])]
    ends = [0, *ends, 0x110000] if negated else ends
    pairs = zip(ends[::2], ends[1::2], strict=True)
    return "".join(f"\\U{first:08x}-\\U{end - 1:08x}" for first, end in pairs if first < end)


def _translate(pattern: str) -> str:
    multiline = re.search(r"\(\?[a-zA-Z]*m", pattern)
    parts: list[str] = []
    class_start = None  # Where in `parts` the open [...] began.
    for token in re.findall(_TOKEN, pattern):
        if token.startswith(r"\Q"):
            token = re.escape(token[2:].removesuffix(r"\E"))
        elif token.startswith(r"\x{"):
            token = f"\\U{token[3:-1]:0>8}"
        elif token in (r"\p", r"\P"):
            raise re.error("Unicode classes are not supported; list the ranges")
        elif token.lower() in (r"\d", r"\s", r"\w"):
            ranges = _ranges(token[1].lower(), token[1].isupper())
            token = f"[{ranges}]" if class_start is None else ranges
        elif class_start is None:
            class_start = len(parts) if token == "[" else None
            token = r"\Z" if token == "$" and not multiline else _ANCHORS.get(token, token)
        elif token.startswith("[:"):
            token = _ranges(token.strip("[:^]"), "^" in token)
        elif token == "]" and parts[class_start + 1 :] not in ([], ["^"]):
            class_start = None
        elif token in ("[", "&", "|", "~"):
            token = "\\" + token
        parts.append(token)
    return "".join(parts)


@functools.lru_cache(maxsize=128)
def _compile(pattern: bytes) -> re.Pattern[str]:
    try:
        return re.compile(_translate(decode(pattern)))
    except (re.error, OverflowError) as error:
        reason = getattr(error, "msg", error)
        raise ValueError(f"Cannot use the pattern {decode(pattern)!r}: {reason}.") from None


def _rewrite_parts(rewrite: bytes, groups: int) -> list[str | int]:
    """Literal text, and the numbers of groups."""
    parts: list[Any] = re.split(r"(?s)\\(.?)", decode(rewrite))
    for i in range(1, len(parts), 2):
        if parts[i] != "\\":
            if not parts[i].isdecimal() or int(parts[i]) > groups:
                raise ValueError(
                    f"In the rewrite {decode(rewrite)!r}, a backslash must come before another, "
                    f"or before the number of a group, from 0 to {groups}."
                )
            parts[i] = int(parts[i])
    return parts


def _replace(x: np.ndarray, pattern: bytes, rewrite: bytes, everywhere: bool) -> np.ndarray:
    expression = _compile(pattern)
    parts = _rewrite_parts(rewrite, expression.groups)

    def replace(data: bytes) -> bytes:
        text, copied, position = decode(data), 0, 0
        pieces: list[str] = []
        while position <= len(text) and (match := expression.search(text, position)):
            if pieces and match.end() == copied:  # RE2 skips an empty match right after a match.
                position += 1
                continue
            pieces.append(text[copied : match.start()])
            pieces += [part if isinstance(part, str) else match[part] or "" for part in parts]
            copied = position = match.end()
            if not everywhere:
                break
        return encode("".join(pieces) + text[copied:])

    return each(replace, x)


def _match(x: np.ndarray, pattern: bytes) -> np.ndarray:
    expression = _compile(pattern)
    return each(lambda data: expression.fullmatch(decode(data)) is not None, x, dtype=bool)


def _input_dims(node: Node) -> Dims:
    for scalar in node.inputs[1:]:
        dims_of_rank(scalar.dims, 0, "A pattern or a rewrite")
    if "pattern" in node.attrs:
        _rewrite_parts(node.attrs.get("rewrite", b""), _compile(node.attrs["pattern"]).groups)
    return node.inputs[0].dims


@op(
    """RegexReplace(input: string, pattern: string, rewrite: string, *,
        replace_global: bool = True) -> output: string"""
)
def replace_op(node: Node) -> Dims:
    """Replaces the matches of a pattern, or the first, in each string."""
    return _input_dims(node)


@replace_op.kernel
def _(x: np.ndarray, pattern: np.ndarray, rewrite: np.ndarray, replace_global: bool) -> np.ndarray:
    return _replace(x, pattern.item(), rewrite.item(), replace_global)


@replace_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(WORDS, r"(\w)\W*", r"<\1>")
    yield Sample(WORDS, "(", "", fails=True)


@op(
    """StaticRegexReplace(input: string, *, pattern: bytes, rewrite: bytes,
        replace_global: bool = True) -> output: string"""
)
def static_replace_op(node: Node) -> Dims:
    """RegexReplace, with the pattern and the rewrite as attributes."""
    return _input_dims(node)


@static_replace_op.kernel
def _(x: np.ndarray, pattern: bytes, rewrite: bytes, replace_global: bool) -> np.ndarray:
    return _replace(x, pattern, rewrite, replace_global)


@static_replace_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(WORDS, pattern=".", rewrite="", replace_global=False)
    yield Sample(WORDS, pattern=".", rewrite=r"\1", fails=True)


@op("RegexFullMatch(input: string, pattern: string) -> output: bool")
def match_op(node: Node) -> Dims:
    """Whether the whole of each string matches a pattern."""
    return _input_dims(node)


@match_op.kernel
def _(x: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    return _match(x, pattern.item())


@match_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(WORDS, "G.*")
    yield Sample(WORDS, ["a", "b"], fails=True)


@op("StaticRegexFullMatch(input: string, *, pattern: bytes) -> output: bool")
def static_match_op(node: Node) -> Dims:
    """RegexFullMatch, with the pattern as an attribute."""
    return _input_dims(node)


static_match_op.kernel(_match)


@static_match_op.samples
def _(draw: Draw) -> Iterator[Sample]:
    yield Sample(WORDS, pattern="[[:^digit:]]*")
    yield Sample(WORDS, pattern="[", fails=True)


def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Tensor:
    r"""Replace the matches of `pattern` by `rewrite`, in which \1 to \9 stand for its groups."""
    if isinstance(pattern, str | bytes) and isinstance(rewrite, str | bytes):
        return static_replace_op(
            input, pattern=pattern, rewrite=rewrite, replace_global=replace_global, name=name
        )
    return replace_op(input, pattern, rewrite, replace_global=replace_global, name=name)


def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Tensor:
    """Whether the whole of each string matches `pattern`."""
    if isinstance(pattern, str | bytes):
        return static_match_op(input, pattern=pattern, name=name)
    return match_op(input, pattern, name=name)
