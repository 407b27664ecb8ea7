"""Einstein summation equations, such as `...ij,jk->...ik`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from weirflow.extend import Dims, broadcast_dims, format_dims

Label: TypeAlias = str | int
"""A letter. The axes of an ellipsis, which broadcast, are numbered from its end: ..., -2, -1."""

ELLIPSIS = "."


class Equation(NamedTuple):
    """The subscripts of each input and of the output, with one dot for an ellipsis."""

    inputs: list[str]
    output: str

    @classmethod
    def parse(cls, text: str, count: int) -> Equation:
        """Read an equation of `count` inputs. Without `->`, the output has the labels used once."""
        left, arrow, right = "".join(text.split()).partition("->")
        terms = [*left.split(","), right]
        if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in terms):
            raise ValueError(f"Cannot read the equation {text!r}. Write it like 'ij,jk->ik'.")
        *inputs, output = (term.replace("...", ELLIPSIS) for term in terms)
        if len(inputs) != count:
            raise ValueError(f"The equation {text!r} has {len(inputs)} inputs, but got {count}.")
        used = "".join(inputs)
        if not arrow:
            once = sorted(label for label in used if label != ELLIPSIS and used.count(label) == 1)
            output = ELLIPSIS * (ELLIPSIS in used) + "".join(once)
        for label in output.replace(ELLIPSIS, ""):
            if label not in used or output.count(label) > 1:
                raise ValueError(
                    f"The output of {text!r} must have {label!r} just once, and from an input."
                )
        return cls(inputs, output)

    def labels(self, shapes: Sequence[Dims]) -> tuple[list[list[Label]], list[Label]] | None:
        """A label for each axis of each input and of the output; None if a rank is missing."""
        extras = []
        for term, dims in zip(self.inputs, shapes, strict=True):
            if dims is None and ELLIPSIS in term:
                return None
            extra = 0 if dims is None else len(dims) - len(term.replace(ELLIPSIS, ""))
            if extra < 0 or (extra and ELLIPSIS not in term):
                raise ValueError(
                    f"The subscripts {term.replace(ELLIPSIS, '...')!r} do not fit an input of "
                    f"shape {format_dims(dims)}."
                )
            extras.append(extra)
        if max(extras) and ELLIPSIS not in self.output:
            raise ValueError("The axes of an input's `...` need a `...` in the output.")
        return list(map(_spell_out, self.inputs, extras)), _spell_out(self.output, max(extras))

    def output_dims(self, shapes: Sequence[Dims]) -> Dims:
        """Raises ValueError if the axes that share a label disagree."""
        if (labels := self.labels(shapes)) is None:
            ranked = [index for index, dims in enumerate(shapes) if dims is not None]
            if ranked:  # These must still agree among themselves.
                others = Equation([self.inputs[index] for index in ranked], ELLIPSIS)
                others.output_dims([shapes[index] for index in ranked])
            return None if ELLIPSIS in self.output else (None,) * len(self.output)
        sizes: dict[Label, int | None] = {}
        for term, dims in zip(labels[0], shapes, strict=True):
            for label, size in zip(term, dims or (None,) * len(term), strict=True):
                known = sizes.setdefault(label, size)
                if isinstance(label, int):
                    (sizes[label],) = broadcast_dims((known,), (size,)) or ()
                elif known is None:
                    sizes[label] = size
                elif size not in (None, known):
                    raise ValueError(f"The axes labelled {label!r} have sizes {known} and {size}.")
        return tuple(sizes[label] for label in labels[1])


def _spell_out(term: str, extra: int) -> list[Label]:
    before, ellipsis, after = term.partition(ELLIPSIS)
    return [*before, *range(-extra if ellipsis else 0, 0), *after]
