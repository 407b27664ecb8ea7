"""`python -m weirflow_tools` is the `weirflow` command."""

import sys

from weirflow_tools.cli import main

if __name__ == "__main__":
    sys.exit(main())
