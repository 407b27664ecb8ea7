from weirflow.frontend.autograph.api import do_not_convert as do_not_convert
from weirflow.frontend.autograph.api import set_loop_options as set_loop_options
