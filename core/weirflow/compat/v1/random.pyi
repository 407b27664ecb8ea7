from weirflow.random import *
from weirflow.frontend.random_keys import set_seed as _set_random_seed_
from weirflow_ops.random.choices import multinomial as multinomial
from weirflow_ops.random.distributions import poisson_v1 as _poisson_

poisson = _poisson_
set_random_seed = _set_random_seed_
