from weirflow.formats.onnx.backend import is_compatible as is_compatible
from weirflow.formats.onnx.backend import prepare as prepare
from weirflow.formats.onnx.backend import run_model as run_model
from weirflow.formats.onnx.backend import run_node as run_node
from weirflow.formats.onnx.backend import supports_device as supports_device
