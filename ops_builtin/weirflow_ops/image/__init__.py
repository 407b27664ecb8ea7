"""The image family: resizing, cropping, suppressing boxes, geometry and colour."""

OPS: dict[str, str] = {
    "resizing": "ResizeBilinear ResizeBilinearGrad ResizeNearestNeighbor ResizeNearestNeighborGrad",
    "filtering": """ResizeBicubic ResizeBicubicGrad ResizeArea ResizeAreaGrad
        ScaleAndTranslate ScaleAndTranslateGrad""",
    "cropping": "CropAndResize CropAndResizeGradImage",
    "patches": "ExtractImagePatches",
    "color": "RGBToHSV HSVToRGB",
    "adjustments": "AdjustContrastv2 AdjustHue AdjustSaturation",
    "suppression": """NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3
        NonMaxSuppressionV4 NonMaxSuppressionV5""",
}

GPU_KERNELS = ["gpu.cropping", "gpu.resizing", "gpu.suppression"]
