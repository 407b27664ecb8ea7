"""Softmax, losses, pooling, normalisation and the other layers of neural networks."""

OPS = {
    "batch_norm": "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 "
    "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3",
    "bias": "BiasAdd BiasAddV1 BiasAddGrad",
    "local_response": "LRN LRNGrad",
    "losses": "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits L2Loss",
    "max_positions": "MaxPoolWithArgmax",
    "pooling": "MaxPool MaxPoolGrad MaxPoolGradGrad AvgPool AvgPoolGrad "
    "MaxPool3D MaxPool3DGrad MaxPool3DGradGrad AvgPool3D AvgPool3DGrad",
    "softmax": "Softmax LogSoftmax _SoftmaxAlong",
}

GPU_KERNELS = ["gpu.pooling", "gpu.softmax"]
