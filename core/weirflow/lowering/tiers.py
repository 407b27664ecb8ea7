"""Which executor runs a graph, and when its plan becomes machine code.

A plan starts in the interpreter. Once it has run for a while, and if llvmlite is installed, a
background thread compiles its outermost loops, or all of it if it has none, and its chains of
element-wise ops on large tensors. No call waits for that, and if it fails the plan just goes on.
"""

from __future__ import annotations

import atexit
import functools
import importlib.util
import os
import threading
import time
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING

from weirflow.codegen.expression import Expression, walk
from weirflow.intrinsics.primitives import PRIMITIVES
from weirflow.ir import dtypes
from weirflow.ir.errors import UnavailableError
from weirflow.ir.graph import Graph
from weirflow.lowering.plans import lay_out
from weirflow.lowering.program import Instruction, Loop, Program
from weirflow.lowering.settings import current_settings
from weirflow.runtime.keepers import Keeper
from weirflow.runtime.plan import Opcode, Plan

if TYPE_CHECKING:
    from weirflow.codegen.llvm.units import Unit

_BRIEF = 200  # Instructions that may run without letting go of the GIL.
_LARGEST_UNIT = 8000  # By `code_size`. LLVM takes more than linear time in a function's size.
_LONG_RUN = 10e6  # Nanoseconds.
_MODEL_BYTES = 16 << 20  # Of constants. To read so many takes much of any run.
_NO_COMPILER = "llvmlite is not installed (the `jit` extra)"

# Held while LLVM works. A fork or the exit waits for it, so neither finds LLVM half way.
_compiling = threading.RLock()
_waiting: weakref.WeakSet[Plan] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    _compiling.release()
    for plan in list(_waiting):  # Their threads were not copied.
        plan.is_compiling = False


os.register_at_fork(
    before=_compiling.acquire,
    after_in_parent=_compiling.release,
    after_in_child=_after_fork_in_child,
)
atexit.register(_compiling.acquire)


@functools.cache
def has_compiler() -> bool:
    return importlib.util.find_spec("llvmlite") is not None


def make_plan(graph: Graph, executor: str) -> Plan:
    """`executor` says when it is compiled: "jit" at once, "auto" when hot, "plan" never."""
    program = lay_out(graph)
    if probes := current_settings().probes:
        probes.add_to_program(program)
        executor = "plan"  # Machine code has no calls to time.
    is_brief = (
        not program.loops
        and len(program.instructions) < _BRIEF
        and all(slot.offset is not None or slot.dtype is dtypes.resource for slot in program.slots)
    )
    parts = program.slots, program.instructions, program.arena_size, program.inputs, program.outputs
    plan = Plan(*parts, program.describe, is_brief)
    if executor == "jit":
        if not has_compiler():
            raise UnavailableError(f"WEIRFLOW_EXECUTOR=jit cannot be had: {_NO_COMPILER}.")
        _compile_expressions(program)
        _compile(plan, program, _outermost(program))
    elif executor == "auto":
        plan.on_hot = functools.partial(_start_compiling, program)
    return plan


def _outermost(program: Program) -> list[Loop | None]:
    return [loop for loop in program.loops if not loop.enter.loops] or [None]


def _take_units(program: Program, pending: list[Loop | None]) -> list[Unit]:
    """Those worth compiling of the next few loops. One too large gives way to the loops in it."""
    from weirflow.codegen.llvm.units import Unit, code_size

    units, total = [], 0
    while pending and total < _LARGEST_UNIT:
        loop = pending.pop()
        if (size := code_size([loop] if loop else program.steps)) > _LARGEST_UNIT:
            pending += [inner for inner in program.loops if inner.enter.loops[-1:] == (loop,)]
        elif (unit := Unit(program, loop)).forms:
            units.append(unit)
            total += size
    return units


def _compile(plan: Plan, program: Program, loops: list[Loop | None]) -> None:
    pending = list(loops)
    while pending:
        with _compiling:
            if units := _take_units(program, pending):
                from weirflow.codegen.llvm.engine import Code

                code = Code(units)
                plan.code = (plan.code, Keeper(code))
                for unit in units:
                    plan.install(unit.head, code.addresses[unit.name])
        if pending:
            time.sleep(0.001)  # An exit or a fork takes the lock now, not after thousands of loops.


def _large_expressions(program: Program) -> Iterator[tuple[Expression, Instruction]]:
    """Those that the tile kernel runs, and not a unit's inline form."""
    from weirflow.codegen.llvm.places import is_tiny

    for step in program.instructions:
        if step.opcode == Opcode.KERNEL and step.node and not all(map(is_tiny, step.outputs)):
            op, attrs = step.node.definition, step.node.attrs
            stages = attrs["stages"] if op.name == "_RowBlocks" else [(op, attrs)]
            for op, attrs, *_ in stages:
                if op._expression and (expression := op._expression(attrs)):
                    yield expression, step


def _compile_expressions(program: Program) -> None:
    from weirflow.codegen.llvm.tile_loops import TileLoop, is_worth_a_loop
    from weirflow.codegen.program import shortcuts

    with _compiling:
        wanted = {
            shortcut: TileLoop(expression, f"tile{number}")
            for number, expression in enumerate(dict(_large_expressions(program)))
            if (shortcut := shortcuts.get(expression)) and shortcut.code is None
            if is_worth_a_loop(expression)
        }
        if wanted:
            from weirflow.codegen.llvm.engine import Code

            code = Code(list(wanted.values()))
            for shortcut, loop in wanted.items():
                shortcut.install(code.addresses[loop.name], Keeper(code))


def _would_gain(program: Program, plan: Plan) -> bool:
    """LLVM takes some 80 MB, which is wasted on a model that spends its time in large kernels."""
    nanoseconds = plan.heat / max(1, plan.runs)
    weights = [x for x in program.slots if x.constant is not None and x.dtype.is_numeric]
    is_model = sum(x.size for x in weights) > _MODEL_BYTES
    if program.loops or (nanoseconds < _LONG_RUN and not is_model):
        return True
    gain = 20.0 * len(program.instructions)
    for expression, step in _large_expressions(program):
        if any(y.dims is None for y in step.outputs):
            return not is_model
        steps = sum(bool(x.operands) for x in walk(expression.outputs))
        gain += 0.08 * (steps - 1) * max(slot.count for slot in (*step.inputs, *step.outputs))
    return gain > (0.15 if is_model else 0.03) * nanoseconds


def _start_compiling(program: Program, plan: Plan) -> None:
    if not program.loops and not plan.heat:  # How long a run takes is not known yet.
        plan.on_hot = functools.partial(_start_compiling, program)
        return
    if not (has_compiler() and _would_gain(program, plan)):
        return

    def work() -> None:
        try:
            runs = plan.runs
            _compile_expressions(program)
            _compile(plan, program, _outermost(program))
            if plan.runs == runs and plan.is_running:  # It may be deep in an inner loop.
                _compile(plan, program, [loop for loop in program.loops if loop.enter.loops])
        except Exception:
            import logging

            logging.getLogger("weirflow").debug("A plan could not be compiled.", exc_info=True)
        finally:
            plan.is_compiling = False

    plan.is_compiling = True  # Its runs let go of the GIL meanwhile, however brief they are.
    _waiting.add(plan)
    try:
        threading.Thread(target=work, name="weirflow compiler", daemon=True).start()
    except RuntimeError:  # No threads are to be had, or the interpreter is closing.
        plan.is_compiling = False


def describe(graph: Graph) -> list[str]:
    """For `explain`: the tier in which each loop of a prepared graph ends up, and why."""
    executor = current_settings().executor
    if primitive := next((node for node in graph.nodes if node.type in PRIMITIVES), None):
        return [f"The frame executor runs it all: {primitive.label} could not be raised."]
    if executor == "frames":
        return ["The frame executor runs it all, as WEIRFLOW_EXECUTOR=frames asks."]
    program = lay_out(graph)
    obstacle = (
        "WEIRFLOW_EXECUTOR=plan" if executor == "plan" else None if has_compiler() else _NO_COMPILER
    )
    return [
        f"{loop.node.label if loop else 'The function'}: {_describe_unit(program, loop, obstacle)}"
        for loop in program.loops or [None]  # type: ignore[list-item]
    ]


def _describe_unit(program: Program, loop: Loop | None, obstacle: str | None) -> str:
    if obstacle:
        return f"a plan. It is not compiled, since {obstacle}."
    units = [
        unit
        for unit in _take_units(program, [loop])
        if unit.head == (loop.head.number if loop else 0)
    ]
    if not units:
        return "a plan. It is not compiled, being too long or without tiny tensors of known shape."
    kernels = [step for step in units[0].instructions if step.opcode == Opcode.KERNEL]
    called: dict[str, dict[str, None]] = {}
    for step in kernels:
        if step not in units[0].forms and step.node:
            slots = [x for x in (*step.inputs, *step.outputs) if x.dtype.is_numpy_compatible]
            reason = "shapes unknown" if any(x.dims is None for x in slots) else "no inline form"
            if not step.node.definition._find_kernel(step.node.attrs).is_native:
                reason = "in Python, with the GIL"
            called.setdefault(reason, {})[step.node.type] = None
    inline = sum(step in units[0].forms for step in kernels)
    calls = "".join(f" Called ({why}): {', '.join(names)}." for why, names in called.items())
    return f"a plan, then machine code once hot, with {inline} of {len(kernels)} ops inline.{calls}"
