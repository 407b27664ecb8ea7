from weirflow.train import *
from weirflow.formats.graph_files import write_graph as write_graph
from weirflow.training.decay import cosine_decay as cosine_decay
from weirflow.training.decay import exponential_decay as exponential_decay
from weirflow.training.decay import inverse_time_decay as inverse_time_decay
from weirflow.training.decay import natural_exp_decay as natural_exp_decay
from weirflow.training.decay import piecewise_constant as _piecewise_constant_decay_
from weirflow.training.decay import piecewise_constant as piecewise_constant
from weirflow.training.decay import polynomial_decay as polynomial_decay
from weirflow.training.global_step import create_global_step as create_global_step
from weirflow.training.global_step import get_global_step as get_global_step
from weirflow.training.global_step import get_or_create_global_step as get_or_create_global_step
from weirflow.training.global_step import global_step as global_step
from weirflow.training.meta_graphs import import_meta_graph as import_meta_graph
from weirflow.training.reader import CheckpointReader as _NewCheckpointReader_
from weirflow.training.saver import Saver as Saver
from weirflow.training.state_file import checkpoint_exists as checkpoint_exists
from weirflow.training.v1_optimizers import AdadeltaOptimizer as AdadeltaOptimizer
from weirflow.training.v1_optimizers import AdagradOptimizer as AdagradOptimizer
from weirflow.training.v1_optimizers import AdamOptimizer as AdamOptimizer
from weirflow.training.v1_optimizers import GradientDescentOptimizer as GradientDescentOptimizer
from weirflow.training.v1_optimizers import MomentumOptimizer as MomentumOptimizer
from weirflow.training.v1_optimizers import Optimizer as Optimizer
from weirflow.training.v1_optimizers import RMSPropOptimizer as RMSPropOptimizer

NewCheckpointReader = _NewCheckpointReader_
piecewise_constant_decay = _piecewise_constant_decay_
