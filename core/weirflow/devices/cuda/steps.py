"""An op with its attributes, as a function of arrays on the current GPU."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from weirflow.devices.cuda.gpu import Array, current_gpu, lane
from weirflow.frontend.graphs import Graph
from weirflow.ir.errors import InvalidArgumentError
from weirflow.ir.shapes import Dims
from weirflow.ir.specs import Kind
from weirflow.registry.binding import bind_kernel, eager_call
from weirflow.registry.definition import Op
from weirflow.registry.kernels import Attrs
from weirflow.runtime.device_calls import Preparation
from weirflow.runtime.kernel import Kernel
from weirflow.runtime.values import from_numpy

VIEW_OF, COPY_OF = 1, 2  # Of `enum wf_sharing`.
_MOST_LAYOUTS = 1024

Shape = tuple[int, ...]


class Step:
    """It takes and gives a flat list. The `host_inputs` and `host_outputs` in it are NumPy arrays
    or variables' handles, and the others are arrays or lists of the GPU."""

    def __init__(
        self,
        run: Callable[[list[Any]], Sequence[Any]],
        host_inputs: Collection[int] = (),
        host_outputs: Collection[int] = (),
    ) -> None:
        self.run, self.host_inputs, self.host_outputs = run, host_inputs, host_outputs

    def can_capture(self, shapes: Sequence[Shape] | None) -> bool:
        """Whether a CUDA graph can stand for it, given these inputs or, for None, some."""
        return False


class Operands:
    """What a native kernel may ask for: see `runtime.device_calls`."""

    def __init__(self, args: Sequence[Any]) -> None:
        self._args = args
        self.downloads: list[np.ndarray] = []

    def read(self, index: int) -> int:
        if isinstance(values := self._args[index], np.ndarray):
            return values.ctypes.data
        self.downloads.append(current_gpu().download(values))
        return self.downloads[-1].ctypes.data


class Layout(NamedTuple):
    """The outputs for some shapes of the inputs and values of those on the host. `views` has each
    output's input and byte offset, if all are views."""

    outputs: list[tuple[Dims, np.dtype]]
    views: list[tuple[int, int]] | None
    is_empty: bool
    preparation: Preparation | None


class KernelStep(Step):
    """A step whose inputs are checked, and whose outputs are sized, before `compute` is called.

    The CPU kernel's `prepare` does that where it can, so errors and views are the CPU's. Otherwise
    the shape function does.
    """

    def __init__(
        self,
        op: Op,
        attrs: Attrs,
        host_inputs: Collection[int] = (),
        host_outputs: Collection[int] = (),
    ) -> None:
        super().__init__(self._run, host_inputs, host_outputs)
        self.op, self.attrs = op, attrs
        self._layouts: dict[Any, Layout] = {}
        self._waits_with: set[tuple[Shape, ...]] = set()  # Inputs that had to be downloaded.

    def compute(self, args: list[Any], layout: Layout) -> Sequence[Any]:
        """The outputs, unless they are views or empty."""
        (dims, dtype), gpu = layout.outputs[0], current_gpu()
        return [gpu.view(args[0], dims, dtype)]  # type: ignore[arg-type]

    def can_capture(self, shapes: Sequence[Shape] | None) -> bool:
        return not self.host_outputs and tuple(shapes or ()) not in self._waits_with

    @functools.cached_property
    def _checker(self) -> Kernel | None:
        return bind_kernel(self.op, self.attrs)

    def key_of(self, args: Sequence[Any]) -> tuple[Any, ...]:
        """All that a layout depends on."""
        return (*[x.shape for x in args], *[args[index].tobytes() for index in self.host_inputs])

    def _run(self, args: list[Any]) -> Sequence[Any]:
        layout = self._layouts.get(key := self.key_of(args)) or self._lay_out(args, key)
        gpu = current_gpu()
        if layout.views:
            pairs = zip(layout.outputs, layout.views, strict=True)
            return [gpu.view(args[source], *kind, offset) for kind, (source, offset) in pairs]  # type: ignore[arg-type]
        if layout.is_empty:
            return [gpu.empty(*kind) for kind in layout.outputs]  # type: ignore[arg-type]
        outer, lane.outputs = lane.outputs, layout.outputs
        try:
            return self.compute(args, layout)
        finally:
            lane.outputs = outer

    def _lay_out(self, args: list[Any], key: Any) -> Layout:
        signature, operands = self.op.signature, Operands(args)
        types = signature.input_dtypes(self.attrs)
        kinds = [(dtype, x.shape) for dtype, x in zip(types, args, strict=True)]
        preparation = Preparation(self._checker, kinds, operands) if self._checker else None
        found = (preparation and preparation.outputs) or []
        shapes: list[Dims] = [dims for dims, *_ in found]
        if not found or None in shapes:
            shapes = self._inferred(args, kinds)
        views = [(source, offset) for _, how, source, offset in found if how == VIEW_OF]
        are_views = len(views) == len(shapes) and all(i not in self.host_inputs for i, _ in views)
        numpy_types = [np.dtype(y.as_numpy_dtype) for y in signature.output_dtypes(self.attrs)]
        is_plain = bool(shapes) and not self.host_outputs
        layout = Layout(
            list(zip(shapes, numpy_types, strict=True)),
            views if are_views and is_plain and not self.op.traits.stateful else None,
            is_plain and all(dims and 0 in dims and None not in dims for dims in shapes),
            preparation,
        )
        if layout.is_empty and found:  # `prepare` leaves some host values for `run` to refuse.
            self._inferred(args, kinds)
        if operands.downloads or (layout.is_empty and self._check_indices(args)):
            self._waits_with.add(tuple([x.shape for x in args]))
            return layout
        if len(self._layouts) >= _MOST_LAYOUTS:
            self._layouts.clear()
        return self._layouts.setdefault(key, layout)

    def _check_indices(self, args: list[Any]) -> bool:
        """No kernel runs for empty outputs, so the CPU's sees any indices. Says whether it did."""
        on_gpu = [x for index, x in enumerate(args) if index not in self.host_inputs]
        has_indices = any(x.size and x.dtype in (np.int32, np.int64) for x in on_gpu)
        if not has_indices or self.op.traits.elementwise or not self._checker:
            return False
        arrays = [x if isinstance(x, np.ndarray) else current_gpu().download(x) for x in args]
        if call := eager_call(self.op, self.attrs):
            try:
                call([from_numpy(x) for x in arrays])
            except InvalidArgumentError as error:
                raise InvalidArgumentError(error.message.partition(": ")[2]) from None
        return True

    def _inferred(self, args: list[Array], kinds: list[Any]) -> list[Dims]:
        unknown = Graph(_function="shapes")
        inputs = [
            from_numpy(x) if index in self.host_inputs else unknown.add_input(Kind(*kind))
            for index, (x, kind) in enumerate(zip(args, kinds, strict=True))
        ]
        try:
            return [kind.dims for kind in self.op._infer(inputs, self.attrs)]
        except ValueError as error:
            raise InvalidArgumentError(str(error)) from None
