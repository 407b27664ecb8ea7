"""From an op and a node's attributes to the step that runs it on a GPU."""

from __future__ import annotations

from weirflow.devices.cuda import expressions, kernels, lists, variables
from weirflow.devices.cuda.steps import KernelStep, Step
from weirflow.ir import dtypes
from weirflow.ir.dtypes import DType
from weirflow.lowering import plans
from weirflow.registry import catalog
from weirflow.registry.binding import remembered
from weirflow.registry.definition import Op
from weirflow.registry.kernels import Attrs

PASSING_ON = plans.PASSING_ON | {"PlaceholderWithDefault", "_Recall"}
"""Their outputs are their first inputs, wherever those are."""


def fits_a_gpu(dtype: DType) -> bool:
    return dtype.is_numeric or dtype.is_bool


def _dtypes(op: Op, attrs: Attrs) -> list[DType]:
    return [*op.signature.input_dtypes(attrs), *op.signature.output_dtypes(attrs)]


def step_for(op: Op, attrs: Attrs) -> Step | None:
    """None if the op has no GPU kernel for these attributes."""
    catalog.load_gpu_kernels()
    return _step_for(op, attrs)


@remembered
def _step_for(op: Op, attrs: Attrs) -> Step | None:
    if dtypes.string in _dtypes(op, attrs) or op.name in PASSING_ON:
        return None
    if op.name in lists.STEPS:
        return lists.STEPS[op.name](attrs)
    if op.name in variables.STEPS:
        return variables.STEPS[op.name](attrs)
    if not all(map(fits_a_gpu, _dtypes(op, attrs))):
        return None
    if (kernel := op._find_kernel(attrs, "GPU")) is not None:
        return (kernels.NativeStep if kernel.is_native else kernels.CupyStep)(op, attrs, kernel)
    if (expression := op._expression and op._expression(attrs)) and expression.inputs:
        fits = expressions.fits_a_launch(expression)
        return kernels.ExpressionStep(op, attrs, expression) if fits else None
    if op.traits.stateful or op._find_kernel(attrs) is None:
        return None
    if op.traits.view:
        return KernelStep(op, attrs, range(1, len(op.signature.input_dtypes(attrs))))
    if op.traits.rearranges and "composite" not in op._rules:
        numbering = kernels.numbering_attrs(op, attrs)
        return kernels.RearrangingStep(op, attrs, numbering) if numbering else None
    return None


def has_composite(op: Op, attrs: Attrs) -> bool:
    """Whether other ops can stand for it on a GPU."""
    return "composite" in op._rules and dtypes.string not in _dtypes(op, attrs)


def is_numeric(op: Op, attrs: Attrs) -> bool:
    """Whether one might expect it to have a GPU kernel."""
    has_work = bool(op.signature.inputs and op.signature.outputs) and not op.traits.stateful
    return has_work and op.name not in PASSING_ON and all(map(fits_a_gpu, _dtypes(op, attrs)))


def has_gpu_form(op: Op) -> bool:
    """For `weirflow ops`: whether it has a GPU kernel for some attributes."""
    catalog.load_gpu_kernels()
    return bool(
        op.name in PASSING_ON
        or op.name in lists.STEPS
        or op.name in variables.STEPS
        or any(kernel.device == "GPU" for kernel in op._kernels)
        or op._expression
        or op.traits.view
        or (op.traits.rearranges and "composite" not in op._rules)
    )
