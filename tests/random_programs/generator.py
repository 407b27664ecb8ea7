"""A random program for each seed."""

import random
import re

from random_programs.programs import ARGUMENTS, NAMES, ROWS, Expression, Program, Statement

FLOATS = ("scalar", "vector", "matrix", "big", "rows")

# In a template, `<kind>` is an operand, and `<same>` one of the result's kind.
_ANY_FLOAT = [
    "wf.tanh(<same>)",
    "wf.sin(<same>)",
    "wf.sigmoid(<same>)",
    "wf.nn.relu(<same>)",
    "wf.abs(<same>)",
    "wf.identity(<same>)",
    "(-<same>)",
    "(<same> * 0.5)",
    "(<same> / 4.0)",
    "(wf.sin(<same>) ** 2)",
    "(<same> * 1.0)",
    "(<same> + 0.0)",
    "(<same> * 0.0)",
    "(<same> + <scalar>)",
    "(wf.cos(<scalar>) * <same>)",
    "(<same> / (2.0 + wf.sin(<scalar>)))",
    "wf.exp(-wf.square(<same>))",
    "wf.math.log(1.0 + wf.square(<same>))",
    "wf.sqrt(1.0 + wf.square(<same>))",
]
_ONE_SHAPE = [
    "(<same> + <same>)",
    "(<same> - <same>)",
    "(<same> * wf.tanh(<same>))",
    "wf.maximum(<same>, <same>)",
    "wf.where(<bool>, <same>, <same>)",
    "wf.where(<same> > 0.25, <same>, <same>)",
]
_SMOOTH = {
    "scalar": [
        *_ONE_SHAPE,
        "wf.constant(0.75, F)",
        "wf.cast(<int> % 3, F)",
        "wf.reduce_sum(<vector>)",
        "wf.reduce_max(<matrix>)",
        "wf.reduce_mean(<big>)",
        "wf.reduce_sum(<rows>)",
        "<vector>[<int> % 3]",
        "<matrix>[1, <int> % 3]",
        "wf.reshape(wf.reshape(<scalar>, [1, 1]), [])",
        "wf.reduce_sum(<stack>.stack())",
        "<stack>.read(0)",
    ],
    "vector": [
        *_ONE_SHAPE,
        "wf.constant([0.5, -1.0, 0.25], F)",
        "(weights * 1.0)",
        "total.read_value()",
        "wf.stack([<scalar>, <scalar>, <scalar>])",
        "wf.fill([3], <scalar>)",
        "wf.reverse(<vector>, [0])",
        "wf.cumsum(<vector>)",
        "wf.nn.softmax(<vector>)",
        "wf.linalg.matvec(wf.tanh(<matrix>), <vector>)",
        "wf.reduce_sum(<matrix>, 1)",
        "wf.reduce_sum(<rows>, 0)",
        "wf.reduce_mean(<big>, 0)",
        "<matrix>[<int> % 3]",
        f"<big>[<int> % {ROWS}]",
        f"wf.gather(table, <int> % {ROWS})",
        "wf.gather(store, <int> % 5)",
        "wf.gather(<vector>, <longs> % 3)",
        "wf.tensor_scatter_nd_update(<vector>, [[<int> % 3]], [<scalar>])",
        "<array>.read(<int> % 4)",
        "<array>.read(1)",
        "wf.random.stateless_normal([3], [<int>, 7], dtype=F)",
    ],
    "matrix": [
        *_ONE_SHAPE,
        "(<matrix> + <vector>)",
        "(wf.tanh(<matrix>) @ <matrix>)",
        "wf.matmul(<matrix>, wf.sin(<matrix>), transpose_b=True)",
        "(wf.transpose(<big>) @ table / 16.0)",
        "wf.transpose(<matrix>)",
        "(wf.reshape(<vector>, [3, 1]) * wf.sin(<vector>))",
        "wf.reshape(wf.reshape(<matrix>, [9]), [3, 3])",
        "wf.stack([<vector>, <vector>, <vector>])",
        f"wf.gather(<big>, <longs> % {ROWS})",
        "wf.gather(table, <longs> % 7)",
        "<array>.stack()[1:]",
        "<array>.gather([3, 0, 0])",
    ],
    "big": [
        *_ONE_SHAPE,
        "(table + <vector>)",
        "store.read_value()",
        "(<big> * wf.cos(<vector>))",
        "(<big> @ wf.tanh(<matrix>))",
        "wf.reverse(<big>, [0])",
        "wf.concat([<big>[3:], <matrix>], 0)",
        f"wf.reshape(wf.reshape(<big>, [-1]), [{ROWS}, 3])",
        "wf.tensor_scatter_nd_add(<big>, [[<int> % 5]], [<vector>])",
        "wf.tensor_scatter_nd_update(<big>, [[<int> % 5]], [<vector>])",
    ],
    "rows": [
        "wf.concat([<rows>[:6], <vector>[None]], 0)",
        "wf.concat([<matrix>, <rows>[-2:]], 0)",
        "<rows>[1:]",
        "<big>[: <int> % 4]",
        "(<rows> + <vector>)",
        "(<rows> @ wf.tanh(<matrix>))",
        "wf.identity(<matrix>)",
        "wf.boolean_mask(<matrix>, wf.reshape(<longs> % 2 == 0, [3]))",
    ],
    "int": [
        "wf.constant(2)",
        "(<int> + 1)",
        "(<int> - <int>)",
        "(<int> * <int>)",
        "(<int> // 3)",
        "(<int> % -4)",
        "(<int> // (<int> | 1))",
        "wf.truncatemod(<int>, <int> | 1)",
        "(<int> ^ <int>)",
        "wf.bitwise.left_shift(<int>, <int>)",
        "wf.abs(<int>)",
        "wf.minimum(<int>, <int>)",
        "wf.where(<bool>, <int>, <int>)",
        "wf.cast(<bool>, wf.int32)",
        "wf.cast(wf.reduce_sum(<longs>), wf.int32)",
        "wf.shape(<rows>)[0]",
        "<stack>.size()",
        "count.read_value()",
    ],
    "longs": [
        "(<longs> * <longs> + 1)",
        "(<longs> - wf.cast(<int>, wf.int64))",
        "(<longs> // -2)",
        "wf.roll(<longs>, 1, 0)",
    ],
    "bool": [
        "(<scalar> < <scalar> + 0.1)",
        "(<int> < <int>)",
        "(<int> % 2 == 0)",
        "(<bool> & <bool>)",
        "(<bool> | <bool>)",
        "(~<bool>)",
        "wf.reduce_any(<vector> > 0.6)",
        "wf.constant(True)",
    ],
    "array": [
        "<array>.write(<int> % 4, <vector>)",
        "<array>.write(2, <vector>)",
        "<array>.scatter([3, 1, 0], <matrix>)",
    ],
    "stack": ["push(<stack>, <scalar>)", "<stack>.write(0, <scalar>)"],
}
_WILD_FLOAT = [
    "wf.exp(<same>)",
    "wf.math.log(<same>)",
    "wf.sqrt(<same>)",
    "wf.floor(<same>)",
    "wf.sign(<same>)",
    "wf.minimum(<same>, <scalar>)",
    "(<same> * <scalar>)",
    "(<same> / <scalar>)",
    "(<same> % <scalar>)",
    "(<same> ** 2.0)",
    "(0.0 - <same>)",
    "wf.stop_gradient(<same>)",
]
_WILD = {
    "scalar": ["wf.reduce_min(<rows>)", "wf.reduce_prod(<vector>)", "wf.cast(<int>, F)"],
    "int": ["wf.cast(<scalar>, wf.int32)", "wf.argmax(<vector>, output_type=wf.int32)"],
    "longs": ["wf.cast(<vector>, wf.int64)"],
    "bool": ["wf.math.is_nan(<scalar>)", "(<scalar> == <scalar>)", "(~(<scalar> >= <scalar>))"],
}
_DRAWS = {
    "scalar": ["wf.random.uniform([], dtype=F)"],
    "vector": ["wf.random.normal([3], dtype=F)"],
}

# No gradient flows through a variable, so in a smooth program they hold only what has none.
_EFFECTS = [
    "count.assign_add(<int>)",
    "count.assign(<int>)",
    "total.assign_add(wf.cast(<longs> % 3, F))",
    "total.assign(total * 0.5)",
    "store.assign(store * -0.5)",
    "store.scatter_nd_add([[<int> % 5]], [total])",
]
_WILD_EFFECTS = [
    "total.assign(<vector>)",
    "total.assign_sub(<vector>)",
    "store.assign(<big>)",
    "store.assign_add(<big>)",
    "store.scatter_nd_update([[<int> % 5]], [<vector>])",
]
_LOOP_OPTIONS = [
    "",
    "",
    "",
    ", parallel_iterations=1",
    ", parallel_iterations=2",
    ", maximum_iterations=2",
]


class _Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_smooth = seed % 2 == 0
        self.has_draws = self.random.random() < 0.15
        # A program that keeps to a few kinds uses its own results more often.
        self.kinds = [*self.random.sample(list(NAMES), 3), self.random.choice(FLOATS)]
        self.assigned = set()

    def templates(self, kind):
        templates = _SMOOTH[kind] + _ANY_FLOAT * (kind in FLOATS)
        if not self.is_smooth:
            templates += _WILD.get(kind, []) * 2 + _WILD_FLOAT * (kind in FLOATS)
        return templates + _DRAWS.get(kind, []) * 6 * self.has_draws

    def filled(self, kind, template, size, loops):
        operands = [
            self.expression(kind if wanted == "same" else wanted, size - 1, loops)
            for wanted in re.findall(r"<(\w+)>", template)
        ]
        return Expression(kind, re.sub(r"<\w+>", "{}", template), tuple(operands))

    def expression(self, kind, size, loops):
        if size > 0 and self.random.random() < 0.8:
            return self.filled(kind, self.random.choice(self.templates(kind)), size, loops)
        indices = [f"n{depth}" for depth in range(loops)] * 2 * (kind == "int")
        return Expression(kind, self.random.choice([*NAMES[kind], *indices]))

    def assignment(self, loops):
        kind = self.random.choice(self.kinds)
        targets = self.random.sample(NAMES[kind], self.random.randint(1, len(NAMES[kind])))
        self.assigned.update(targets)
        sizes = [self.random.choice([0, 1, 2, 2, 3]) for _ in targets]  # 0 swaps or aliases.
        values = [self.expression(kind, size, loops) for size in sizes]
        return Statement("assign", tuple(values), tuple(targets))

    def statement(self, depth, loops):
        roll = self.random.random() * (1 if depth < 3 else 0.6) + 0.1 * (depth == 0)
        if roll < 0.5:
            return self.assignment(loops)
        if roll < 0.6:
            template = self.random.choice(_EFFECTS + _WILD_EFFECTS * (not self.is_smooth))
            return Statement("effect", (self.filled("effect", template, 2, loops),))
        if roll < 0.78:
            form, kind, template, count = self.random.choice(
                [("cond", "bool", "<bool>", 2)] * 2 + [("switch", "int", "<int> % 5 - 1", 3)]
            )
            blocks = tuple(self.block(0, 2, depth + 1, loops) for _ in range(count))
            return Statement(form, (self.filled(kind, template, 3, loops),), blocks=blocks)
        trips = self.filled(
            "trips", self.random.choice(["3", "2", "<int> % 4", "<int> % 3 + 1"]), 1, loops
        )
        tests = [self.expression("bool", 2, loops + 1)] * (self.random.random() < 0.2)
        body, options = self.block(1, 3, depth + 1, loops + 1), self.random.choice(_LOOP_OPTIONS)
        return Statement("loop", (trips, *tests), blocks=(body,), options=options)

    def block(self, least, most, depth, loops):
        return tuple(self.statement(depth, loops) for _ in range(self.random.randint(least, most)))


def generate(seed):
    """Even seeds give smooth programs."""
    generator = _Generator(seed)
    chance = generator.random
    body = generator.block(2, 3, 0, 0)
    dtype = "float64" if generator.is_smooth else chance.choice(["float32", "float64"])
    share = chance.choice([0, 0, 0.3, 1])
    unknown = tuple(name for name in ARGUMENTS if chance.random() < share)
    results = [name for name in sorted(generator.assigned) if chance.random() < 0.8]
    return Program(seed, generator.is_smooth, dtype, unknown, body, tuple(results or ["v0"]))
