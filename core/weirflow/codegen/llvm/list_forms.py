"""The inline forms of reading and writing one small item of a list, as loops do to save values.

They handle a list whose items lie side by side and have room; `runtime.lists` does the rest.
"""

from __future__ import annotations

from typing import Any

from weirflow.codegen.llvm.forms import Form, otherwise
from weirflow.codegen.llvm.places import Places, is_tiny
from weirflow.ir import dtypes
from weirflow.ir.specs import Kind
from weirflow.lowering.program import Instruction, Slot
from weirflow.runtime.plan import LAYOUT


def _holds_only(items: Any, item: Slot) -> bool:
    return items._kind.element == Kind(item.dtype, item.dims) and is_tiny(item)


def _locate(
    places: Places, step: Instruction, item: Slot, is_bounded: bool, unusual: str
) -> list[str]:
    """The list, the index, and the addresses of the item and of its flag."""
    f, items, index = places.f, places.data(step.inputs[0]), places.get(step.inputs[1])
    if index.dtype is not dtypes.int64:
        index = f.convert("sext", index, dtypes.int64)
    f.leave_if(f.let(f"icmp ne i32 {f.field('i32', items, LAYOUT['is_boxed'])}, 0"), unusual)
    f.leave_if(
        f.let(f"icmp ne i64 {f.field('i64', items, LAYOUT['item_bytes'])}, {item.size}"), unusual
    )
    for bound in ("capacity", "length") if is_bounded else ("capacity",):
        f.leave_if(f.let(f"icmp uge {index}, {f.field('i64', items, LAYOUT[bound])}"), unusual)
    address = f.at(f.field("ptr", items, LAYOUT["block"]), f.let(f"mul {index}, {item.size}"))
    return [items, index.name, address, f.at(f.field("ptr", items, LAYOUT["present"]), index.name)]


def list_write(step: Instruction, node: Any) -> Form | None:
    if (
        node.type not in ("_ListWrite", "TensorListSetItem")
        or step.outputs[0] is not step.inputs[0]
    ):
        return None
    handle, index, item = step.inputs
    if index.dims != () or not _holds_only(node.outputs[0], item):
        return None
    grows = node.attrs.get("grow") or node.attrs.get("resize_if_index_out_of_bounds")

    def write(places: Places) -> None:
        f, unusual, done = places.f, places.f.fresh("b"), places.f.fresh("b")
        buffer = f.field("ptr", places.tensor(handle), LAYOUT["buffer"])
        references = f.let(f"load atomic i64, ptr {buffer} acquire, align 8")
        f.leave_if(f.let(f"icmp ne i64 {references}, 1"), unusual)
        items, position, address, flag = _locate(places, step, item, not grows, unusual)
        places.write_memory(address, places.get(item))
        f.do(f"store i8 1, ptr {flag}")
        if grows:
            old, needed = f.field("i64", items, LAYOUT["length"]), f.let(f"add i64 {position}, 1")
            longer = f.let(
                f"select i1 {f.let(f'icmp ult i64 {old}, {needed}')}, i64 {needed}, i64 {old}"
            )
            f.do(f"store i64 {longer}, ptr {f.at(items, LAYOUT['length'])}")
        otherwise(places, step, unusual, done)

    return Form(write)


def list_read(step: Instruction, node: Any) -> Form | None:
    if node.type not in ("_ListTake", "TensorListGetItem"):
        return None
    (item,) = step.outputs
    if step.inputs[1].dims != () or not _holds_only(node.inputs[0], item):
        return None

    def write(places: Places) -> None:
        f, unusual, done = places.f, places.f.fresh("b"), places.f.fresh("b")
        *_, address, flag = _locate(places, step, item, False, unusual)  # Present means in range.
        f.leave_if(f.let(f"icmp eq i8 {f.let(f'load i8, ptr {flag}')}, 0"), unusual)
        places.put(item, places.read_memory(address, item, item.count))
        otherwise(places, step, unusual, done)

    return Form(write)
