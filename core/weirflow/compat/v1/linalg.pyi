from weirflow.linalg import *
from weirflow_ops.reductions.v1 import norm as norm
