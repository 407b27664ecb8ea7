"""Reductions, scans, segments, sorting and searching."""

OPS = {
    "reduce": "Sum Mean Prod Max Min All Any EuclideanNorm",
    "argmax": "ArgMax ArgMin",
    "scans": "Cumsum Cumprod CumulativeLogsumexp",
    "segments": "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin",
}
