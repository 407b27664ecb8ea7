"""The inline forms of reading and writing a few small parts of a tensor or list, by index.

Each checks that the case is the usual one, and leaves any other to the kernel: an index out of
range, memory that is shared, a list that must grow or whose items do not lie side by side.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from weirflow.codegen.expression import maximum
from weirflow.codegen.llvm.forms import Form, evaluate, is_near
from weirflow.codegen.llvm.places import Places, is_readable, is_tiny
from weirflow.codegen.llvm.text import Vector
from weirflow.ir import dtypes
from weirflow.ir.specs import Kind
from weirflow.lowering.program import Instruction, Slot
from weirflow.runtime.plan import LAYOUT

Require = Callable[[str], None]

_MOST_PARTS = 8


@contextlib.contextmanager
def _usual_path(places: Places, step: Instruction) -> Iterator[Require]:
    """Gives `require(comparison)`, which runs the kernel instead of the rest if that is false."""
    f, unusual, done = places.f, places.f.fresh("b"), places.f.fresh("b")
    yield lambda test: f.leave_if(f.let(f"xor i1 {f.let(f'icmp {test}')}, true"), unusual)
    f.jump(done)
    f.start(unusual)
    places.execute_aside(step)
    f.jump(done)
    f.start(done)


def _index(places: Places, indices: Slot, position: int = 0) -> Vector:
    index = places.get(indices, [position])
    if index.dtype.size == 8:
        return index
    return places.f.convert("zext" if index.dtype.is_unsigned else "sext", index, dtypes.int64)


def _require_exclusive(places: Places, slot: Slot, require: Require) -> None:
    if slot.offset is None:
        f = places.f
        buffer = f.field("ptr", places.tensor(slot), LAYOUT["buffer"])
        require(f"eq i64 {f.let(f'load atomic i64, ptr {buffer} acquire, align 8')}, 1")
        require(f"eq ptr {f.field('ptr', buffer, LAYOUT['owner'])}, null")


# Tensors

_COMBINE: dict[str, Any] = {
    "TensorScatterUpdate": lambda old, new: new,
    "TensorStridedSliceUpdate": lambda old, new: new,
    "TensorScatterAdd": lambda old, new: old + new,
    "_TensorStridedSliceAdd": lambda old, new: old + new,
    "TensorScatterSub": lambda old, new: old - new,
}


def _part_count(step: Instruction, node: Any) -> int:
    """How many `i, j, ...` on the leading axes of the first input the second holds. It is zero
    if they are many, or if it holds something else."""
    attrs, (table, indices) = node.attrs, step.inputs[:2]
    if not (is_readable(table) and is_tiny(indices)):
        return 0
    if "Strided" in node.type:
        masks = [attrs[f"{name}_mask"] for name in ("begin", "end", "ellipsis", "new_axis")]
        strides = step.inputs[3].storage.constant
        is_plain = not any(masks) and strides is not None and np.all(np.asarray(strides) == 1)
        return int(is_plain and attrs["shrink_axis_mask"] == (1 << indices.count) - 1)
    if node.type == "GatherV2":
        axis = step.inputs[2].storage.constant
        is_first_axis = axis is not None and not np.any(axis) and not attrs["batch_dims"]
        count = indices.count if is_first_axis else 0
    else:
        count = indices.count // indices.dims[-1] if indices.dims else 0
    return count if count <= _MOST_PARTS else 0


def _address(
    places: Places, table: Slot, starts: Sequence[Vector], sizes: Sequence[int], require: Require
) -> str:
    """That of a block with these starts and sizes on the leading axes."""
    f, offset, dims = places.f, "0", table.dims or ()
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        require(f"ult {start}, {max(dims[axis] - size + 1, 0)}")
        stride = math.prod(dims[axis + 1 :]) * table.dtype.size
        offset = f.let(f"add i64 {offset}, {f.let(f'mul {start}, {stride}')}")
    return f.at(places.data(table), offset)


def _parts(places: Places, table: Slot, indices: Slot, count: int, require: Require) -> list[str]:
    """The address of each of `table[indices]`."""
    rows = np.arange(indices.count).reshape(count, -1)
    starts = [[_index(places, indices, position) for position in row] for row in rows]
    return [_address(places, table, each, [1] * len(each), require) for each in starts]


def lookup(step: Instruction, node: Any) -> Form | None:
    if node.type not in ("GatherV2", "GatherNd", "StridedSlice"):
        return None
    (table, indices), (result,) = step.inputs[:2], step.outputs
    if not ((count := _part_count(step, node)) and is_tiny(result)):
        return None

    def write(places: Places) -> None:
        with _usual_path(places, step) as require:
            addresses = _parts(places, table, indices, count, require)
            parts = [places.read_memory(each, table, result.count // count) for each in addresses]
            places.put(result, places.f.join(parts))

    return Form(write, addressed=[table], may_call=True)


def window(step: Instruction, node: Any) -> Form | None:
    """A Slice of constant size, whose elements lie close together."""
    if node.type != "Slice":
        return None
    (table, begin, size), (result,) = step.inputs, step.outputs
    if not (is_readable(table) and is_tiny(begin) and is_tiny(result)):
        return None
    if size.storage.constant is None or np.min(size.storage.constant) < 0:
        return None
    dims, sizes = table.dims or (), result.dims or ()
    offsets = np.ravel_multi_index(tuple(np.indices(sizes)), dims).ravel()
    if not is_near(offsets):
        return None

    def write(places: Places) -> None:
        with _usual_path(places, step) as require:
            starts = [_index(places, begin, axis) for axis in range(len(dims))]
            address = _address(places, table, starts, sizes, require)
            stretch = places.read_memory(address, table, int(offsets[-1]) + 1)
            places.put(result, places.f.pick(stretch, offsets.tolist()))

    return Form(write, addressed=[table], may_call=True)


def update(step: Instruction, node: Any) -> Form | None:
    """Every index is checked before any part changes. Then they change in order."""
    if node.type not in _COMBINE or step.outputs[0] is not step.inputs[0]:
        return None
    table, indices, value = *step.inputs[:2], step.inputs[-1]
    if not ((count := _part_count(step, node)) and is_tiny(value)):
        return None
    size = math.prod((table.dims or ())[indices.count // count :])
    if value.count != count * size:
        return None

    def write(places: Places) -> None:
        with _usual_path(places, step) as require:
            _require_exclusive(places, table, require)
            for k, address in enumerate(_parts(places, table, indices, count, require)):
                old = places.read_memory(address, table, size)
                new = places.get(value, range(k * size, (k + 1) * size))
                places.write_memory(address, evaluate(places, _COMBINE[node.type], old, new))

    return Form(write, changed=[table], may_call=True)


# Lists


def _holds_only(items: Any, step: Instruction, item: Slot) -> bool:
    is_uniform = items._kind.element == Kind(item.dtype, item.dims)
    return is_uniform and is_tiny(item) and step.inputs[1].dims == ()


def _item(places: Places, items: str, index: Vector, size: int, require: Require) -> list[str]:
    """The addresses of an item and of its flag."""
    f = places.f
    require(f"eq i32 {f.field('i32', items, LAYOUT['is_boxed'])}, 0")
    require(f"eq i64 {f.field('i64', items, LAYOUT['item_bytes'])}, {size}")
    require(f"ult {index}, {f.field('i64', items, LAYOUT['capacity'])}")
    address = f.at(f.field("ptr", items, LAYOUT["block"]), f.let(f"mul {index}, {size}"))
    return [address, f.at(f.field("ptr", items, LAYOUT["present"]), index.name)]


def list_write(step: Instruction, node: Any) -> Form | None:
    if node.type not in ("_ListWrite", "TensorListSetItem"):
        return None
    handle, indices, item = step.inputs
    if step.outputs[0] is not handle or not _holds_only(node.outputs[0], step, item):
        return None
    grows = node.attrs.get("grow") or node.attrs.get("resize_if_index_out_of_bounds")

    def write(places: Places) -> None:
        with _usual_path(places, step) as require:
            _require_exclusive(places, handle, require)
            f, items, index = places.f, places.data(handle), _index(places, indices)
            address, flag = _item(places, items, index, item.size, require)
            length = Vector(f.field("i64", items, LAYOUT["length"]), index.dtype, 1)
            if grows:
                longer = evaluate(places, lambda n, i: maximum(n, i + 1), length, index)
                f.do(f"store {longer}, ptr {f.at(items, LAYOUT['length'])}")
            else:
                require(f"ult {index}, {length.name}")
            places.write_memory(address, places.get(item))
            f.do(f"store i8 1, ptr {flag}")

    return Form(write)


def list_read(step: Instruction, node: Any) -> Form | None:
    if node.type not in ("_ListTake", "TensorListGetItem"):
        return None
    (handle, indices), (item,) = step.inputs[:2], step.outputs
    if not _holds_only(node.inputs[0], step, item):
        return None

    def write(places: Places) -> None:
        with _usual_path(places, step) as require:
            items, index = places.data(handle), _index(places, indices)
            address, flag = _item(places, items, index, item.size, require)
            require(f"ne i8 {places.f.let(f'load i8, ptr {flag}')}, 0")  # So it is in range too.
            places.put(item, places.read_memory(address, item, item.count))

    return Form(write)
