"""Turns an expression into the program that the tile kernel runs. See native/tiles.h."""

from __future__ import annotations

import functools
import struct
import weakref
from array import array

import numpy as np

from weirflow.codegen.expression import Expression, Scalar, walk
from weirflow.codegen.loops import copy_number, loop_number

MAX_SLOTS = 1024
"""The most inputs, outputs, constants and live values of one program, which are on the stack."""

_HEADER, _INSTRUCTION = struct.Struct("8i"), struct.Struct("5i")
_CHECK = -1


def _storage(node: Scalar) -> Scalar:
    """The node whose memory holds this one's bits."""
    while node.kind in ("bitcast", "require"):
        node = node.operands[-1]
    return node


def _reads(node: Scalar) -> list[Scalar]:
    return [_storage(x) for x in (node.operands[:1] if node.kind == "require" else node.operands)]


class Shortcut:
    """Where the kernels of an expression look for machine code. They keep it alive."""

    def __init__(self) -> None:
        self._cell = array("Q", [0])
        self.address = self._cell.buffer_info()[0]
        self.code: object = None

    def install(self, address: int, code: object) -> None:
        """Only once, since some thread may be running the code. `code` owns the address."""
        assert self.code is None
        self.code, self._cell[0] = code, address


shortcuts: weakref.WeakValueDictionary[Expression, Shortcut] = weakref.WeakValueDictionary()


def tile_attributes(expression: Expression, broadcasts: bool = True) -> dict[str, object]:
    """The attributes that `_native.tile_program` reads."""
    shortcut = shortcuts.setdefault(expression, Shortcut())
    program = tile_program(expression, broadcasts)
    return {"program": program, "shortcut": shortcut.address, "shortcut_owner": shortcut}


@functools.lru_cache(maxsize=1024)
def tile_program(expression: Expression, broadcasts: bool = True) -> bytes:
    """The `program` attribute of `_native.tile_program`.

    Every output has the shape that all the inputs broadcast to. Without `broadcasts`, the kernel
    refuses inputs of different shapes.
    """
    inputs, outputs = expression.inputs, expression.outputs
    nodes = walk(outputs)
    constants = [node for node in nodes if node.kind == "constant"]
    work = [node for node in nodes if node.operands and node.kind != "bitcast"]
    first_constant = len(inputs) + len(outputs)
    first_register = first_constant + len(constants)

    slots = {x: slot for slot, x in enumerate(inputs)}
    slots |= {x: first_constant + index for index, x in enumerate(constants)}
    copies = []  # Outputs that no instruction computes in place.
    for slot, output in enumerate(outputs, len(inputs)):
        if slots.setdefault(_storage(output), slot) != slot:
            copies.append((slot, output))
    last_read = {x: time for time, node in enumerate(work) for x in _reads(node)}
    last_read |= {_storage(x): time for time, (_, x) in enumerate(copies, len(work))}

    code: list[tuple[int, int, list[int]]] = []
    messages, registers = b"", 0
    free: list[int] = []
    for time, node in enumerate(work):
        reads = _reads(node)
        if node.kind == "require":
            code.append((_CHECK, len(messages), [slots[reads[0]]]))
            messages += node.detail.encode() + b"\0"
        else:
            if node not in slots:
                if not free:
                    free.append(first_register + registers)
                    registers += 1
                slots[node] = free.pop()
            code.append((loop_number(node), slots[node], [slots[x] for x in reads]))
        free += {slots[x] for x in reads if last_read[x] == time and slots[x] >= first_register}
    code += [(copy_number(x.dtype), slot, [slots[_storage(x)]]) for slot, x in copies]
    if first_register + registers > MAX_SLOTS:
        raise ValueError(f"An element-wise expression may hold {MAX_SLOTS} values at once.")

    written = {
        out - len(inputs): time for time, (loop, out, _) in enumerate(code) if loop != _CHECK
    }
    body = b"".join(
        np.array(x.detail, x.dtype.as_numpy_dtype).tobytes().ljust(8, b"\0") for x in constants
    )
    body += struct.pack(f"{len(inputs)}i", *_heirs(expression, last_read, written))
    text_start = _HEADER.size + len(body) + _INSTRUCTION.size * len(code)
    for loop, out, operands in code:
        body += _INSTRUCTION.pack(loop, out + text_start * (loop == _CHECK), *(operands * 3)[:3])
    counts = len(inputs), len(outputs), len(constants), registers, len(code)
    widest = max(x.dtype.size for x in (*nodes, *inputs))
    return _HEADER.pack(*counts, widest, broadcasts, text_start + len(messages)) + body + messages


def _heirs(expression: Expression, last_read: dict[Scalar, int], written: dict[int, int]) -> list:
    """For each input, an output that may take over its memory, or -1.

    One tensor may be passed as several inputs, so none of its dtype may be read afterwards.
    """
    needed_until = {x.dtype: -1 for x in expression.inputs}
    for x in expression.inputs:
        needed_until[x.dtype] = max(needed_until[x.dtype], last_read.get(x, -1))
    heirs = []
    for position, x in enumerate(expression.inputs):
        able = [
            index
            for index, y in enumerate(expression.outputs)
            if y.dtype is x.dtype and written[index] >= needed_until[x.dtype]
        ]
        heirs.append(able[position % len(able)] if able else -1)
    return heirs
