"""The translators, by family. Operators that are not here but that the standard defines in terms
of others, such as Attention, are expanded from their schemas."""

from weirflow.formats.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    control_flow,
    convolutions,
    creation,
    indexing,
    normalization,
    pooling,
    products,
    quantization,
    recurrent,
    reductions,
    resizing,
    sampling,
    sequences,
    shapes,
    signal,
)
