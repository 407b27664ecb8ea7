from weirflow.frontend.v1.logging import DEBUG as DEBUG
from weirflow.frontend.v1.logging import ERROR as ERROR
from weirflow.frontend.v1.logging import FATAL as FATAL
from weirflow.frontend.v1.logging import INFO as INFO
from weirflow.frontend.v1.logging import WARN as WARN
from weirflow.frontend.v1.logging import debug as debug
from weirflow.frontend.v1.logging import error as error
from weirflow.frontend.v1.logging import fatal as fatal
from weirflow.frontend.v1.logging import get_verbosity as get_verbosity
from weirflow.frontend.v1.logging import info as info
from weirflow.frontend.v1.logging import log as log
from weirflow.frontend.v1.logging import set_verbosity as set_verbosity
from weirflow.frontend.v1.logging import warning as _warn_
from weirflow.frontend.v1.logging import warning as warning

warn = _warn_
