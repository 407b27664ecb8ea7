"""`weirflow new-op`: write an op package that installs and passes its tests as it is."""

from __future__ import annotations

import argparse
import keyword
import re
import shutil
import sys
from pathlib import Path
from typing import Any, NamedTuple

from weirflow_tools.cli import CommandError

TEMPLATE = Path(__file__).parent.parent / "template"
KINDS = ("numpy", "elementwise", "native")
HEADERS = ("weirflow.h", "weirflow_module.h")

# What the package itself imports, and must not hide.
_TAKEN = {"weirflow", "weirflow_ops", "weirflow_tools", "numpy", "pluggy", "pytest", "cupy"}
_TAKEN |= {"setuptools", "pip", "tests", "extend", "annotations", "weirflow_manifest"}


class Names(NamedTuple):
    """For `weirflow-My-Op`: weirflow-my-op, weirflow_my_op, my_op and MyOp."""

    distribution: str
    module: str
    function: str
    op: str


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "new-op",
        help="write a new op package",
        description="Write the folder NAME: a complete package with one op, its tests and its CI.",
    )
    parser.add_argument("name", metavar="NAME", type=Path, help="such as my-op; it must not exist")
    parser.add_argument("--kind", choices=KINDS, default="numpy", help="default: numpy")
    parser.set_defaults(handler=new_op)


def names_for(text: str) -> Names:
    """The identifiers that a package's name gives. Raises CommandError where it gives none."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_. -]*", text):
        raise CommandError(
            f"{text!r} cannot name a package. Start with a letter, and use only ASCII letters, "
            "digits, '-', '_' and '.'."
        )
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text).lower())
    own = words[1:] if words[0] == "weirflow" and words[1:] and words[1][0].isalpha() else words
    names = Names(
        "-".join(words), "_".join(words), "_".join(own), "".join(map(str.capitalize, own))
    )
    for name in (names.module, names.function, names.op):
        if keyword.iskeyword(name):
            raise CommandError(f"{text!r} cannot name a package: {name} is a Python keyword.")
    if {names.module, names.function} & _TAKEN or names.module in sys.stdlib_module_names:
        raise CommandError(f"{text!r} cannot name a package: it would hide a name that is in use.")
    return names


def write_package(folder: Path, kind: str, names: Names) -> None:
    """Render the common templates and those of one kind into a new folder."""
    import jinja2

    import weirflow

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        raise CommandError(f"{folder} exists already. Choose another name, or move it.") from None
    try:
        for source in environment.list_templates(extensions=["jinja"]):
            group, _, path = source.removesuffix(".jinja").partition("/")
            if group in ("common", kind):
                target = folder / path.replace("dot-", ".").replace("MODULE", names.module)
                target.parent.mkdir(parents=True, exist_ok=True)
                text = environment.get_template(source).render(names._asdict(), kind=kind)
                target.write_text(text, encoding="utf-8")
        for header in HEADERS if kind == "native" else ():
            shutil.copyfile(Path(weirflow.get_include(), header), folder / "native" / header)
    except BaseException:
        shutil.rmtree(folder)
        raise


def new_op(arguments: argparse.Namespace) -> None:
    from weirflow.registry import catalog

    folder, names = arguments.name, names_for(arguments.name.name)
    if names.op in catalog.names() and not folder.exists():
        owner = catalog.package_of(names.op)
        raise CommandError(f"{owner} has an op {names.op} already. Choose another name.")
    write_package(folder, arguments.kind, names)
    print(f"Wrote {folder}, with the op {names.op} in src/{names.module}/_ops.py. In that folder:")
    print('\n    pip install -e ".[test]"\n    pytest')
