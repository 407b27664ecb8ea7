from weirflow.autograph import experimental as experimental
from weirflow.frontend.environment import set_verbosity as set_verbosity
