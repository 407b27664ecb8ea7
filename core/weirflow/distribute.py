"""The public namespace `weirflow.distribute`. Its `.pyi` lists the names."""

from weirflow._namespace import lazy as _lazy

_LEFT_OUT = dict.fromkeys(
    ["MirroredStrategy", "MultiWorkerMirroredStrategy", "OneDeviceStrategy", "ReduceOp", "Server"],
    "weirflow leaves out strategies and servers on purpose. Start the script with mpiexec, and "
    'average its gradients with wf.distribute.all_reduce(gradients, "MEAN").',
)

__getattr__, __dir__ = _lazy(__name__, left_out=_LEFT_OUT)
