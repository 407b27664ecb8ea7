"""A small, fast dataflow-graph runtime, spelled like TensorFlow."""

from weirflow._namespace import lazy as _lazy

__version__ = "0.1.0"

_LEFT_OUT = {
    name: f"weirflow leaves out {what} on purpose. {instead}"
    for name, what, instead in [
        ("keras", "Keras", "Build models from wf.Module, wf.Variable and wf.nn."),
        ("estimator", "estimators", "Write the training loop with wf.function."),
        ("data", "tf.data", "Feed NumPy arrays from any Python iterator."),
        ("ragged", "ragged tensors", "Pad to a dense tensor, or use a wf.TensorArray."),
        ("RaggedTensor", "ragged tensors", "Pad to a dense tensor, or use a wf.TensorArray."),
        ("sparse", "sparse tensors", "Use wf.gather, wf.scatter_nd and the segment sums."),
        ("SparseTensor", "sparse tensors", "Use wf.gather, wf.scatter_nd and the segment sums."),
        ("summary", "TensorBoard summaries", "Log the values that your functions return."),
        ("losses", "Keras", "Use the losses of wf.nn, or wf.compat.v1.losses."),
        ("metrics", "Keras", "Keep totals in a wf.Variable."),
        ("initializers", "Keras", "Use wf.random, or wf.compat.v1.initializers."),
        ("lite", "TensorFlow Lite", "Run the graph itself."),
    ]
}

__getattr__, __dir__ = _lazy(__name__, left_out=_LEFT_OUT)
