"""Compiles IR with llvmlite, for this processor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm

from weirflow.codegen.llvm.text import Module
from weirflow.codegen.llvm.tile_loops import TileLoop
from weirflow.codegen.llvm.units import Unit

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

# A context must outlive what is in it. The collector finalises in any order, and Ctrl-C can cut a
# finaliser short, so each is kept here until its contents are known to be gone.
_contexts: dict[int, Any] = {}


class Code:
    """Machine code for some units and tile loops, which is freed with this object."""

    _contents: Any = None  # Of its context: the module, and then the engine that owns that.

    def __init__(self, units: Sequence[Unit | TileLoop]) -> None:
        module = Module()
        for unit in units:
            unit.write(module)
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(), features=_features(), opt=2, jit=True
        )
        # One of its own, since types and constants stay in a context for as long as it lives.
        context = _contexts[id(self)] = llvm.create_context()
        self._contents = parsed = llvm.parse_assembly(str(module), context)
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
        parsed.verify()
        _optimise(parsed, machine)
        self._contents = engine = llvm.create_mcjit_compiler(parsed, machine)
        engine.finalize_object()
        self.addresses = {unit.name: engine.get_function_address(unit.name) for unit in units}

    def __del__(self) -> None:
        if self._contents is not None:
            self._contents.close()
        _contexts.pop(id(self), None)


def _features() -> str:
    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # Some systems do not say, and then the processor's name implies them.
        return ""


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    with builder.getModulePassManager() as passes:
        passes.run(module, builder)
        # In llvmlite 0.50 the empty method of one base class hides the other's, which leaks 90 kB.
        if type(passes)._dispose is llvm.ffi.ObjectRef._dispose:
            llvm.newpassmanagers.NewPassManager._dispose(passes)
