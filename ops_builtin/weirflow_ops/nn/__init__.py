"""Softmax, losses, pooling, normalisation and the other layers of neural networks."""

OPS = {
    "bias": "BiasAdd BiasAddV1 BiasAddGrad",
    "softmax": "Softmax LogSoftmax",
    "pooling": "MaxPool MaxPoolGrad MaxPoolGradGrad AvgPool AvgPoolGrad "
    "MaxPool3D MaxPool3DGrad MaxPool3DGradGrad AvgPool3D AvgPool3DGrad",
}
