from weirflow.transforms.forward import ForwardAccumulator as ForwardAccumulator
from weirflow.transforms.tape import GradientTape as GradientTape
