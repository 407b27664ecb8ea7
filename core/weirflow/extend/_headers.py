"""Where the C interface is."""

import os


def get_include() -> str:
    """The folder that holds `weirflow.h`, `weirflow_module.h` and `weirflow.pxd`."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")
