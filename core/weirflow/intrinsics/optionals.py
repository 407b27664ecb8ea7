"""Ops that TensorFlow's gradients of `If` and `While` put in a GraphDef.

An optional carries a branch's values to its gradient. Here it is a list that is empty, or that
has a one-item list for each value, since those may differ in dtype.
"""

from __future__ import annotations

from weirflow.frontend.conversion import constant
from weirflow.intrinsics import lists
from weirflow.intrinsics.lists import list_of, shape_argument
from weirflow.ir import dtypes
from weirflow.ir.shapes import Dims
from weirflow.ir.specs import Kind
from weirflow.ir.tensor import Tensor
from weirflow.registry.definition import Node, op


@op("OptionalNone() -> optional: variant")
def optional_none(node: Node) -> Kind:
    """An optional without a value."""
    return list_of(None)


optional_none.composite(lambda node: lists.list_zeros())


@op("OptionalFromValue(components: list[Toutput_types]) -> optional: variant")
def optional_from_value(node: Node) -> Kind:
    """An optional that holds these tensors."""
    return list_of(None)


@optional_from_value.composite
def _(node: Node) -> Tensor:
    optional = lists.list_zeros()
    for tensor in node.inputs:
        optional = lists.list_push(optional, lists.list_push(lists.list_zeros(), tensor))
    return optional


@op("OptionalHasValue(optional: variant) -> has_value: bool")
def optional_has_value(node: Node) -> Dims:
    """Whether an optional holds anything."""
    return ()


optional_has_value.composite(lambda node: lists.list_length(node.inputs[0]) > 0)


@op(
    """OptionalGetValue(optional: variant, *, output_types: list[type], output_shapes: list[shape])
       -> components: list[output_types]"""
)
def optional_get_value(node: Node) -> list[Dims]:
    """The tensors in an optional, which must not be empty."""
    if len(node.attrs["output_shapes"]) != len(node.attrs["output_types"]):
        raise ValueError("There must be one shape for each dtype.")
    return list(node.attrs["output_shapes"])


@optional_get_value.composite
def _(node: Node) -> list[list[Tensor]]:
    components = []
    for index, dtype in enumerate(node.attrs["output_types"]):
        box = lists.list_get_item(node.inputs[0], index, -1, element_dtype=dtypes.variant)
        shape = shape_argument(node.attrs["output_shapes"][index])
        components.append(lists.list_get_item(box, 0, shape, element_dtype=dtype))
    return [components]


@op(
    """TensorListElementShape(input_handle: variant, *, shape_type: type)
       -> element_shape: shape_type""",
    types={"shape_type": dtypes.INDICES},
)
def list_element_shape(node: Node) -> None:
    """What is known of the items' shape before running, with -1 for what is not."""


@list_element_shape.composite
def _(node: Node) -> Tensor:
    element = node.inputs[0]._kind.element
    return constant(shape_argument(element and element.dims), node.attrs["shape_type"])
