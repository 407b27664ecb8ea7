"""ONNX's standard backend interface."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import BackendRep

from weirflow.formats.onnx.model import Model, load
from weirflow.formats.onnx.table import NEWEST_OPSET
from weirflow.ir.errors import UnimplementedError


class PreparedModel(BackendRep):
    """A loaded model that takes and gives NumPy arrays."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs for a list of inputs, a dict of them, or a single array."""
        _refuse_options(kwargs)
        results = self.model(*inputs) if isinstance(inputs, list | tuple) else self.model(inputs)
        outputs = results if isinstance(results, tuple) else [results]
        return self.model._results(*map(_to_numpy, outputs))


def supports_device(device: str) -> bool:
    """Whether models can be prepared for this device."""
    return device.partition(":")[0] == "CPU"


def prepare(model: Any, device: str = "CPU", **kwargs: Any) -> PreparedModel:
    """Load a model, to be run many times."""
    _refuse_options(kwargs)
    if not supports_device(device):
        raise UnimplementedError(f"The ONNX backend runs on 'CPU', not on {device!r}.")
    return PreparedModel(load(model))


def is_compatible(model: Any, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether weirflow has all that the model needs."""
    try:
        prepare(model, device, **kwargs)
    except UnimplementedError:
        return False
    return True


def run_model(model: Any, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
    """Load a model and run it once."""
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: Any, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
) -> tuple[Any, ...]:
    """Run one NodeProto, under the newest opset unless `opset_version` is given."""
    opset = kwargs.pop("opset_version", min(NEWEST_OPSET, onnx.defs.onnx_opset_version()))
    names = [name for name in node.input if name]
    feeds = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
    sources, results = [
        [onnx.ValueInfoProto(name=name) for name in side if name] for side in (feeds, node.output)
    ]
    graph = onnx.helper.make_graph([node], "node", sources, results)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
    return run_model(model, feeds, device, **kwargs)


def _refuse_options(options: Mapping[str, Any]) -> None:
    # ONNX's test runner passes its tolerances along.
    if unknown := sorted(options.keys() - {"rtol", "atol"}):
        raise TypeError(f"The ONNX backend has no option {unknown[0]!r}.")


def _to_numpy(value: Any) -> Any:
    if value is None or isinstance(value, list):
        return value and [_to_numpy(item) for item in value]
    if value.dtype.name != "string":
        return np.asarray(value.numpy())
    texts = [item.decode(errors="surrogateescape") for item in np.asarray(value).flat]
    return np.array(texts, object).reshape(value.dims)
