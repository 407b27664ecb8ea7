from weirflow.training.optimizers import Adam as Adam
from weirflow.training.optimizers import SGD as SGD
