"""Ops that make, reshape, slice, join, gather and scatter tensors."""

OPS: dict[str, str] = {
    "blocks": "BatchToSpace BatchToSpaceND DepthToSpace SpaceToBatch SpaceToBatchND SpaceToDepth",
    "creation": "Fill LinSpace Range",
    "gathering": "Gather GatherNd GatherV2",
    "joining": "Concat ConcatOffset ConcatV2 Pack",
    "masks": "OneHot UnravelIndex Where",
    "padding": "MirrorPad MirrorPadGrad Pad PadV2",
    "partitioning": "DynamicPartition DynamicStitch ParallelDynamicStitch",
    "reshaping": "Bitcast EnsureShape ExpandDims Reshape Squeeze",
    "reversing": "Reverse ReverseSequence ReverseV2 Roll",
    "scattering": "ScatterNd TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub "
    "TensorScatterUpdate _TensorScatterDiv _TensorScatterMul",
    "shapes": "BroadcastArgs BroadcastGradientArgs Rank Shape ShapeN Size",
    "slicing": "Slice _TensorSliceAdd",
    "splitting": "Split SplitV Unpack",
    "strided": "StridedSlice StridedSliceGrad TensorStridedSliceUpdate _TensorStridedSliceAdd",
    "tiling": "BroadcastTo Tile _RepeatIndices",
    "transposing": "ConjugateTranspose InvertPermutation Transpose",
}

GPU_KERNELS = [
    "gpu.creation",
    "gpu.gathering",
    "gpu.indices",
    "gpu.joining",
    "gpu.padding",
    "gpu.partitioning",
    "gpu.rearranging",
    "gpu.scattering",
    "gpu.shapes",
    "gpu.slicing",
]
