from weirflow.frontend.v1.collections import global_variables_initializer as _global_variables_
from weirflow.frontend.v1.collections import local_variables_initializer as _local_variables_
from weirflow.frontend.v1.collections import tables_initializer as tables_initializer
from weirflow.frontend.v1.collections import variables_initializer as _variables_
from weirflow.frontend.v1.initializers import Constant as _constant_
from weirflow.frontend.v1.initializers import GlorotNormal as _glorot_normal_
from weirflow.frontend.v1.initializers import GlorotUniform as _glorot_uniform_
from weirflow.frontend.v1.initializers import Ones as _ones_
from weirflow.frontend.v1.initializers import Orthogonal as _orthogonal_
from weirflow.frontend.v1.initializers import RandomNormal as _random_normal_
from weirflow.frontend.v1.initializers import RandomUniform as _random_uniform_
from weirflow.frontend.v1.initializers import TruncatedNormal as _truncated_normal_
from weirflow.frontend.v1.initializers import VarianceScaling as _variance_scaling_
from weirflow.frontend.v1.initializers import Zeros as _zeros_
from weirflow.frontend.v1.initializers import he_normal as he_normal
from weirflow.frontend.v1.initializers import he_uniform as he_uniform
from weirflow.frontend.v1.initializers import lecun_normal as lecun_normal
from weirflow.frontend.v1.initializers import lecun_uniform as lecun_uniform

constant = _constant_
global_variables = _global_variables_
glorot_normal = _glorot_normal_
glorot_uniform = _glorot_uniform_
local_variables = _local_variables_
ones = _ones_
orthogonal = _orthogonal_
random_normal = _random_normal_
random_uniform = _random_uniform_
truncated_normal = _truncated_normal_
variables = _variables_
variance_scaling = _variance_scaling_
zeros = _zeros_
