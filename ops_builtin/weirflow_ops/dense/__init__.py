"""Matrix products, contractions and convolutions."""

OPS = {
    "products": "MatMul _MatMulAdd BatchMatMul BatchMatMulV2 BatchMatMulV3",
    "attention": "_Attention _OpenAttention",
    "contractions": "Einsum",
    "convolutions": """
        Conv2D Conv2DBackpropInput Conv2DBackpropFilter _Conv2DAdd
        DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput DepthwiseConv2dNativeBackpropFilter
        Conv3D Conv3DBackpropInputV2 Conv3DBackpropFilterV2
    """,
}

GPU_KERNELS = ["gpu.products", "gpu.convolutions"]
