"""Reductions, scans, segments, sorting and searching."""

OPS = {
    "argmax": "ArgMax ArgMin",
    "counting": "Bincount DenseBincount Unique UniqueWithCounts",
    "reduce": "Sum Mean Prod Max Min All Any EuclideanNorm",
    "scans": "Cumsum Cumprod CumulativeLogsumexp",
    "searching": "InTopK InTopKV2 ListDiff LowerBound UpperBound",
    "segments": "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin",
    "sorted_segments": "SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin",
    "sorting": "TopKV2",
}

GPU_KERNELS = [
    "gpu.counting",
    "gpu.reduce",
    "gpu.scans",
    "gpu.searching",
    "gpu.segments",
    "gpu.sorting",
]
