"""Runs one program in each way, and compares. The oracle is the frame executor, unoptimised."""

import contextlib

import numpy as np

import weirflow as wf
from random_programs.programs import ARGUMENTS, NAMES, ROWS, VARIABLES
from weirflow.lowering.settings import override
from weirflow.lowering.tiers import has_compiler

FASTER = ["plan", *["jit"] * has_compiler()]
_SHAPES = {"scalar": (), "vector": (3,), "matrix": (3, 3), "big": (ROWS, 3)}
_ODD_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 1e30, 1e-40]
_ODD_INTS = [0, -1, 2**31 - 1, -(2**31)]


class Disagreement(Exception):
    """`args[0]` says which way of running failed, and its cause says how."""


@contextlib.contextmanager
def checking(what):
    try:
        yield
    except Exception as error:
        raise Disagreement(f"{what}: {type(error).__name__}") from error


def draw_values(program, number):
    """A value for each argument and variable."""
    random = np.random.default_rng([program.seed, number])

    def floats(shape):
        values = random.normal(size=shape)
        if not program.is_smooth:
            values = np.where(
                random.random(shape) < 0.15, random.choice(_ODD_FLOATS, shape), values
            )
        return np.asarray(values, program.dtype)

    def ints(shape, dtype):
        odd = random.choice(_ODD_INTS, shape)
        return np.where(random.random(shape) < 0.2, odd, random.integers(-3, 9, shape)).astype(
            dtype
        )

    values = {name: floats(shape) for kind, shape in _SHAPES.items() for name in NAMES[kind]}
    lengths = np.random.default_rng(program.seed).choice([0, 1, 2, 5], 2)
    for name, length in zip(NAMES["rows"], lengths, strict=True):
        values[name] = floats((length + number * (name in program.unknown), 3))
    values |= {name: ints((), np.int32) for name in (*NAMES["int"], "count")}
    values |= {"k0": ints(3, np.int64), "p0": np.array(random.random() < 0.5)}
    values |= {name: floats(3) for name in ("weights", "total")}
    return values | {name: floats((ROWS, 3)) for name in ("table", "store")}


class Subject:
    """A program with variables of its own, and two sets of values to run it on."""

    def __init__(self, program):
        self.program, self.cases = program, [draw_values(program, number) for number in range(2)]
        self.variables = {name: wf.Variable(self.cases[0][name]) for name in VARIABLES}
        scope = {"wf": wf, "F": wf.as_dtype(program.dtype), **self.variables}
        scope["push"] = lambda stack, item: stack.write(stack.size(), item)
        exec(compile(str(program), "<random program>", "exec"), scope)
        self.function = scope["program"]
        self.has_draws = "random.uniform" in str(program) or "random.normal" in str(program)

    def spec(self, name):
        value = self.cases[0][name]
        if name not in self.program.unknown:
            return wf.TensorSpec(value.shape, value.dtype)
        hidden = [[None] * value.ndim, [None, 3][-value.ndim :][: value.ndim], None]
        return wf.TensorSpec(hidden[self.program.seed // 2 % 3], value.dtype)

    def run(self, function, values):
        """Its results, and then what it left in the variables."""
        wf.random.set_seed(self.program.seed)
        for name, variable in self.variables.items():
            variable.assign(values[name])
        arguments = [wf.constant(values[name]) for name in ARGUMENTS]
        results = function(*arguments)
        for name, argument in zip(ARGUMENTS, arguments, strict=True):
            assert_same(argument.numpy(), values[name])
        return [np.array(each) for each in (*results, *self.variables.values())]

    def eager(self, function):
        return [self.run(function, values) for values in self.cases]

    def traced(self, function, executor, optimize, cases=None):
        specs = [self.spec(name) for name in ARGUMENTS]
        traced = wf.function(lambda *args: function(*args), input_signature=specs, autograph=False)
        with override(executor=executor, optimize=optimize):
            return [self.run(traced, values) for values in cases or self.cases]


def assert_same(found, wanted):
    """The same bits, but for those of a NaN."""
    np.testing.assert_array_equal(found, wanted, strict=True)
    if wanted.dtype.kind == "f":
        signs = [np.signbit(each) & ~np.isnan(each) for each in (found, wanted)]
        np.testing.assert_array_equal(*signs, "The signs of zeros differ.")


def assert_close(found, wanted):
    if wanted.dtype.kind != "f":
        return assert_same(found, wanted)
    tolerance = 1e-8 if wanted.dtype == np.float64 else 1e-3
    np.testing.assert_allclose(found, wanted, tolerance, tolerance, strict=True)


def _compare(check, found, wanted):
    for runs in zip(found, wanted, strict=True):
        for pair in zip(*runs, strict=True):
            check(*pair)


def check_tiers(subject, function, what, eager_check, plain, optimised):
    """`plain` and `optimised` list the other executors to try. Returns the oracle's results."""
    with checking(f"{what}, frames"):
        oracle = subject.traced(function, "frames", False)
    if not subject.has_draws:  # Eager draws come from the stream one by one, and so are others.
        with checking(f"{what}, eager"):
            _compare(eager_check, subject.eager(function), oracle)
    for executor in plain:
        with checking(f"{what}, {executor}"):
            _compare(assert_same, subject.traced(function, executor, False), oracle)
    with checking(f"{what}, optimised frames"):
        wanted = subject.traced(function, "frames", True)
        _compare(assert_close, wanted, oracle)
    for executor in optimised:
        with checking(f"{what}, optimised {executor}"):
            _compare(assert_same, subject.traced(function, executor, True), wanted)
    return oracle


class Derivatives:
    """Functions of the program's arguments that give a loss, and then its derivatives."""

    def __init__(self, subject):
        self.subject = subject
        self.names = [name for name in ARGUMENTS if subject.cases[0][name].dtype.kind == "f"]
        self.names += VARIABLES[:2]

    def direction(self, name):
        """Of a shape that broadcasts to the value's."""
        shape = self.subject.cases[0][name].shape
        random = np.random.default_rng(self.names.index(name))
        return np.asarray(random.normal(size=3 if name in NAMES["rows"] else shape))

    def sources(self, arguments):
        named = dict(zip(ARGUMENTS, arguments, strict=True)) | self.subject.variables
        return [named[name] for name in self.names]

    def loss(self, *arguments):
        results = [y for y in self.subject.function(*arguments) if y.dtype.is_floating]
        terms = [wf.reduce_sum(wf.sin(0.5 * y + index)) for index, y in enumerate(results)]
        return [sum(terms, arguments[0])]

    def reverse(self, function):
        """The function's last result, and its derivative along the direction."""

        def differentiated(*arguments):
            sources = self.sources(arguments)
            with wf.GradientTape() as tape:
                tape.watch(sources)
                y = function(*arguments)[-1]
            gradients = tape.gradient(y, sources, unconnected_gradients="zero")
            pairs = zip(map(wf.convert_to_tensor, gradients), self.names, strict=True)
            return [y, sum(wf.reduce_sum(each * self.direction(name)) for each, name in pairs)]

        return differentiated

    def forward(self, function):
        def differentiated(*arguments):
            sources = self.sources(arguments)
            pairs = zip(sources, self.names, strict=True)
            tangents = [wf.zeros_like(source) + self.direction(name) for source, name in pairs]
            with wf.autodiff.ForwardAccumulator(sources, tangents) as accumulator:
                y = function(*arguments)[-1]
            return [y, accumulator.jvp(y, unconnected_gradients="zero")]

        return differentiated

    def check_differences(self, function, results, step=1e-6):
        """Where the slopes on the two sides differ, there is a kink or a jump, and no verdict."""
        cases = [
            values
            | {
                name: np.asarray(values[name] + sign * step * self.direction(name))
                for name in self.names
            }
            for values in self.subject.cases
            for sign in (-1, 1)
        ]
        moved = [run[0] for run in self.subject.traced(function, "plan", False, cases)]
        for (y, slope, *_), before, after in zip(results, moved[::2], moved[1::2], strict=True):
            left, right = (y - before) / step, (after - y) / step
            tolerance = 1e-4 * (1 + abs(left)) + 1e-7 * abs(y)
            if abs(left - right) < tolerance:
                np.testing.assert_allclose(slope, (left + right) / 2, 0, 2 * tolerance)


def check_derivatives(subject, order):
    derivatives = Derivatives(subject)
    function = derivatives.loss if order == 1 else derivatives.reverse(derivatives.loss)
    reverse, forward = derivatives.reverse(function), derivatives.forward(function)
    executors = FASTER if order == 1 else ["plan"]  # LLVM takes seconds over a second derivative.
    what = f"reverse mode of order {order}"
    oracle = check_tiers(subject, reverse, what, assert_close, [], executors)
    with checking(f"finite differences of order {order}"):
        derivatives.check_differences(reverse, oracle)
    with checking(f"forward mode of order {order}"):
        _compare(assert_close, subject.traced(forward, "plan", True), oracle)
    if not subject.has_draws:
        with checking(f"forward mode of order {order}, eager"):
            _compare(assert_close, subject.eager(forward), oracle)


def check(program):
    """Raises `Disagreement` unless every way of running the program gives the same."""
    subject = Subject(program)
    try:
        if program.is_smooth:
            check_derivatives(subject, order=2 if program.seed % 8 == 6 else 1)
        else:
            check_tiers(subject, subject.function, "values", assert_same, FASTER, FASTER)
    finally:
        wf.random.set_seed(None)
