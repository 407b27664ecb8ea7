from weirflow.random import *
from weirflow.frontend.random_keys import set_seed as _set_random_seed_
from weirflow_ops.random.choices import multinomial as multinomial

set_random_seed = _set_random_seed_
