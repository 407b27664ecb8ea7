from weirflow.formats.onnx.model import Model as Model
from weirflow.formats.onnx.model import load as load
from weirflow.onnx import backend as backend
