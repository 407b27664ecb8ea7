from weirflow.frontend.generator import Algorithm as Algorithm
from weirflow.frontend.generator import Generator as Generator
from weirflow.frontend.generator import get_global_generator as get_global_generator
from weirflow.frontend.generator import set_global_generator as set_global_generator
from weirflow_ops.random.basic import fold_in as _stateless_fold_in_
from weirflow_ops.random.basic import split as _stateless_split_

stateless_fold_in = _stateless_fold_in_
stateless_split = _stateless_split_
