from weirflow.training.checkpoint import Checkpoint as Checkpoint
from weirflow.training.checkpoint import CheckpointManager as CheckpointManager
from weirflow.training.moving_averages import ExponentialMovingAverage as ExponentialMovingAverage
from weirflow.training.reader import list_variables as list_variables
from weirflow.training.reader import load_checkpoint as load_checkpoint
from weirflow.training.reader import load_variable as load_variable
from weirflow.training.state_file import get_checkpoint_state as get_checkpoint_state
from weirflow.training.state_file import latest_checkpoint as latest_checkpoint
