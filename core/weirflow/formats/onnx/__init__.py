"""ONNX models, translated to our ops.

`files` and `tensors` read a file, `reader` checks its graph and makes a `graphs.Graph` of it, and
`interpreter` walks that, calling a translator from `operators` for each node. `model` makes a
function of the walk.
"""
