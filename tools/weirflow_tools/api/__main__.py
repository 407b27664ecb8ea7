"""`python -m weirflow_tools.api`, in a checkout: update docs/api and tests/released_api.txt."""

import sys
from pathlib import Path

from weirflow_tools.api import reference, released

record = Path("tests/released_api.txt")
if not record.exists():
    sys.exit("Run this at the top of a checkout of weirflow.")
if breaks := released.breaks(record.read_text(encoding="utf-8")):
    sys.exit("\n  ".join(["What has been released must keep working, but:", *breaks]))
record.write_text(released.record(), encoding="utf-8")
for name, text in reference.pages().items():
    Path("docs/api", name).write_text(text, encoding="utf-8")
