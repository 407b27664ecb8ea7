"""Programs as trees, and their Python source.

A program works on a fixed set of typed names, all of which start with a value. So whatever
statement is deleted, the rest is still a program, and shrinking needs no repairs.
"""

from dataclasses import dataclass

ROWS = 180  # Of a `big` tensor, which at over 2 KB lives outside a plan's arena.

NAMES = {
    "scalar": ("s0", "s1", "s2"),
    "vector": ("v0", "v1", "v2"),  # [3]
    "matrix": ("m0", "m1"),  # [3, 3]
    "big": ("b0", "b1"),  # [ROWS, 3]
    "rows": ("r0", "r1"),  # [any, 3]
    "int": ("i0", "i1"),
    "longs": ("k0",),  # int64 [3]
    "bool": ("p0",),
    "array": ("a0", "a1"),  # A TensorArray of four vectors.
    "stack": ("d0",),  # One of scalars, which grows.
}
ARGUMENTS = [
    name for kind, names in NAMES.items() if kind not in ("array", "stack") for name in names
]
VARIABLES = ["weights", "table", "total", "store", "count"]  # The first two are only read.

_STARTS = {
    "a0": "wf.TensorArray(F, 4, element_shape=[3])",
    "a1": "wf.TensorArray(F, 4, element_shape=[3]).unstack(table[:4])",
    "d0": "wf.TensorArray(F, 0, dynamic_size=True, element_shape=[]).write(0, s0)",
}


@dataclass(frozen=True)
class Expression:
    kind: str
    template: str
    operands: tuple["Expression", ...] = ()

    def __str__(self):
        return self.template.format(*self.operands)


@dataclass(frozen=True)
class Statement:
    """`form` is "assign", "effect", "cond", "switch" or "loop".

    A loop runs `expressions[0]` times, or until `expressions[1]`, if it has one, is false. Its
    index is `n0`, `n1`, ... by depth.
    """

    form: str
    expressions: tuple[Expression, ...]
    targets: tuple[str, ...] = ()
    blocks: tuple[tuple["Statement", ...], ...] = ()
    options: str = ""


@dataclass(frozen=True)
class Program:
    """A smooth one has bounded, finite values and can be differentiated. `unknown` names the
    arguments whose shapes are hidden from the trace."""

    seed: int
    is_smooth: bool
    dtype: str
    unknown: tuple[str, ...]
    body: tuple[Statement, ...]
    results: tuple[str, ...]

    def __str__(self):
        lines = _block(self.body, 0)
        results = [f"{name}.stack()" if name in _STARTS else name for name in self.results]
        lines.append(f"return [{', '.join(results)}]")
        starts = [f"{name} = {start}" for name, start in _STARTS.items() if name in "".join(lines)]
        header = f"def program({', '.join(ARGUMENTS)}):"
        return "\n".join([header, *_indented([*starts, *lines])]) + "\n"


def _indented(lines):
    return [f"    {line}" for line in lines]


def _assigned(statement):
    inner = [name for block in statement.blocks for each in block for name in _assigned(each)]
    return sorted({*statement.targets, *inner})


def _block(statements, depth):
    return [line for statement in statements for line in _lines(statement, depth)]


def _lines(statement, depth):
    values = ", ".join(map(str, statement.expressions))
    if statement.form == "assign":
        return [f"{', '.join(statement.targets)} = {values}"]
    if statement.form == "effect":
        return [values]
    return (_loop if statement.form == "loop" else _branches)(statement, depth)


def _branches(statement, depth):
    names, lines = _assigned(statement), []
    state, defaults = ", ".join(names), ", ".join(f"{name}={name}" for name in names)
    for number, block in enumerate(statement.blocks):
        lines += [f"def branch{number}({defaults}):"]
        lines += _indented([*_block(block, depth), f"return [{state}]"])
    branches = ", ".join(f"branch{number}" for number in range(len(statement.blocks)))
    call = "wf.cond({}, {})" if statement.form == "cond" else "wf.switch_case({}, [{}])"
    return [*lines, f"[{state}] = {call.format(statement.expressions[0], branches)}"]


def _loop(statement, depth):
    index, names = f"n{depth}", _assigned(statement)
    state, rest = ", ".join([index, *names]), "".join(f", {name}" for name in names)
    trips, *tests = statement.expressions
    going = " & ".join([f"({index} < {trips})", *map(str, tests)])
    return [
        f"def body({state}):",
        *_indented([*_block(statement.blocks[0], depth + 1), f"return [{index} + 1{rest}]"]),
        f"[_{rest}] = wf.while_loop(lambda {state}: {going}, body, [0{rest}]{statement.options})",
    ]
