"""Each program gives the same traced as it does eagerly, for a few values of its argument."""

import collections
import dataclasses
import functools
import itertools

import numpy as np
import pytest

import weirflow as wf

PROGRAMS = []
TOTAL = 0


def program(function):
    PROGRAMS.append(function)
    return function


@program
def counters_keep_pythons_precision_and_adapt(n):
    time, steps, x = 0.0, 0, wf.constant(1.0, wf.float64)
    while time < 0.3 or n < 0:
        time += 0.1
        steps += 1
        n += 1
    for i in range(n):
        x = x * i + time / (i + 1)
    return steps, x


@program
def a_python_zero_takes_the_dtype_of_what_is_added(n):
    total = 0
    for _ in wf.range(n + 1):
        total += wf.constant([0.1, 0.2], wf.float64)
    return total


@program
def none_until_the_first_pass(n):
    best = None
    for value in wf.range(n):
        if best is None or value % 3 > best:
            best = value % 3
    return -1 if best is None else best


@program
def a_name_is_used_only_where_it_was_set(n):
    if n > 1:
        extra = n * 2
    if n > 2:
        n += extra
    return n


@program
def dead_names_may_disagree(n):
    if n > 1:
        scratch = wf.ones([2])
        n += wf.size(scratch)
    else:
        scratch = object()
    return n


@program
def a_returning_side_does_not_constrain_the_rest(n):
    x = n
    if n > 0:
        if n > 2:
            return 0.5
        x = wf.cast(n, wf.float32)
    else:
        x = wf.constant(7.0)
    return x + 1


@program
def a_branch_that_fails_only_for_the_first_value_of_a_counter(n):
    count, mean = 0, 0.0
    for i in wf.range(n):
        if i > 0:
            mean = 6 / count
        count += 2
    return mean


@program
def flags_can_be_tested_with_is(n):
    seen, count = False, 0
    for i in wf.range(n):
        if seen is False:
            count += 1
        if i == 1:
            seen = True
    return count, seen is not True


@program
def globals_are_state(n):
    global TOTAL
    TOTAL = 0
    for i in wf.range(n):
        TOTAL += i
    return TOTAL


@dataclasses.dataclass(slots=True)
class Tally:
    total: object = 0

    def add(self, amount):
        if amount % 2 == 0:
            self.total += amount


class Base:
    def scale(self, x):
        return x * 2 if x > 1 else x


class Derived(Base):
    def __init__(self, start):
        self.__offset = start if start > 2 else 0

    def scale(self, x):
        if x > 0:
            x = super().scale(x) + self.__offset
        return x


@program
def methods_slots_super_and_private_names(n):
    tally = Tally()
    for i in wf.range(n):
        functools.partial(tally.add, i)()
    return tally.total, Derived(n).scale(n)


@program
def objects_made_inside_a_loop_are_not_state(n):
    total = 0
    for i in wf.range(n):
        parts, seen = [], set()
        for k in range(2):
            parts.append(i + k)
            seen.add(k)
        total += sum(parts) + len(seen)
    return total


@program
def a_growing_list_is_shared_by_its_names(n):
    values = [wf.constant([1]), wf.constant([1])]
    alias = values
    for _ in wf.range(n):
        values += [values[-1] + values[-2]]
    total = 0
    for i, value in enumerate(reversed(alias)):
        total += i * value
    joined = wf.concat(alias, 0), wf.concat(alias, -1), wf.stack(alias, axis=1)
    return total, len(alias), joined, wf.add_n(alias), sum(alias), wf.reduce_max(alias)


@program
def a_list_built_over_a_known_length_stays_a_list(n):
    doubled = []
    for value in wf.stack([n, n + 1]):
        doubled.append(value * 2)
    return doubled[::-1]


@program
def buffers_are_swapped(n):
    now, later = [n, n * 0], [n * 0, n * 0]
    for _ in wf.range(n):
        later[0], later[1] = now[1] + 1, now[0] * 2
        now, later = later, now
    return now


@program
def nests_are_loop_state(n):
    state = collections.namedtuple("State", "a b")(0, {"x": n})
    while state.a < n:
        state = state._replace(a=state.a + 2, b={"x": state.b["x"] * 2})
    return tuple(state)


@program
def python_tables_take_tensor_indexes(n):
    weights, total = [0.5, 1.5, 2.5, 3.5, 4.5], 0.0
    for i in range(n):
        total += weights[i]
    return total, np.arange(10, dtype=np.int32)[n], n in (1, 3), int(n) not in range(2)


@program
def builtins(n):
    row = wf.range(3) - n
    picked = max([(1, n), (2, -n), (3, n - 1)], key=lambda pair: pair[1] % 3)
    tests = any(x > 0 for x in row), all(row), bool(n), isinstance(int(n), int)
    return picked, min(row), max(n, 2), abs(-int(n)), sum(row), float(n) / 4, tests


@program
def comprehensions_over_unknown_lengths_and_with_tensor_filters(n):
    squares = [i * i for i in wf.range(n + 1)]
    odd = [a + b for a in (n, n + 1) for b in (0, 2) if (a + b) % 2 if a >= 0]
    total = sum(i * 2 for i in range(n) if i != 1)
    return (
        wf.stack([-x for x in squares]),
        wf.stack(odd),
        total,
        divmod(int(n), 2),
        round(float(n) / 2),
    )


@program
def operators_give_their_operands(n):
    return n or 7, n and n + 1, not n, 1 < n <= 3


@program
def long_and_endless_python_loops_end_on_a_tensor(n):
    for first in range(1_000_000):
        if first * first > n * 1000:
            break
    for second in itertools.count(3, 2):
        if second > n * 3:
            break
    names = {k: k * 2 for k in range(40)}
    for k in range(40):
        if names[k] > n:
            break
    return first, second, k


@program
def finally_runs_on_the_way_out(n):
    log = 0
    for i in wf.range(n):
        try:
            if i == 1:
                continue
            if i == 3:
                break
        except KeyError:
            log = -1
        else:
            log += 10
        finally:
            log += 1
    return log


@program
def match_on_a_pair(n):
    match (n % 2, n), {"mode": 1}:
        case (0, 0), _:
            return -1
        case ((1, other), _) if other > 1:
            return other
    match {"mode": n}:
        case {"mode": value} if value > 1:
            return value * 10
    return 0


@program
def generators_and_lambdas_on_one_line(n):
    def doubled(items):
        for item in items:
            yield item * 2 if item > 1 else item

    low, high = (lambda x: x if x < 2 else 0), (lambda x: x if x > 2 else 1)
    return list(doubled([n, n + 1])), low(n), high(n)


def _clip(x):
    if x > 2:
        return x * 0 + 2
    return x


@wf.custom_gradient
def _clip_straight_through(x):
    return (x * 0 + 2 if x > 2 else x), lambda dy: dy


@program
def functions_given_to_weirflow_are_converted(n):
    return wf.map_fn(_clip, wf.range(4) + n), _clip_straight_through(wf.cast(n, wf.float32))


@program
def strings_and_tensor_arrays(n):
    word, kept = "none", wf.TensorArray(wf.int32, 0, dynamic_size=True).write(0, 9)
    for i in wf.range(n):
        if i % 2 == 1:
            word, kept = "some", kept.write(kept.size(), i)
    return word, kept.stack()


def plain(result):
    return wf.nest.map_structure(lambda x: np.asarray(wf.convert_to_tensor(x)).tolist(), result)


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_traced_equals_eager(function):
    traced = wf.function(function)
    for n in map(wf.constant, range(5)):
        assert plain(traced(n)) == plain(function(n))
    assert traced.experimental_get_tracing_count() == 1


def test_a_layer_builds_itself_inside_a_loop():
    class Cell:
        built, calls = False, 0

        def __call__(self, x):
            if not self.built:
                self.gain, self.built = wf.Variable(2.0), True
            return x * self.gain

    cell = Cell()

    @wf.function
    def run(x, n):
        for _ in wf.range(n):
            x = cell(x)
        return x

    assert [float(run(wf.constant(1.0), wf.constant(n))) for n in (3, 0)] == [8, 1]


def test_print_runs_when_its_branch_does(capsys):
    @wf.function
    def f(n):
        for i in range(n):
            if i % 2 == 0:
                print("even", i, sep=":")

    f(wf.constant(3))
    assert capsys.readouterr().out == "even:0\neven:2\n"


def test_loop_options():
    @wf.function
    def f(x):
        while x[0] > 0:
            wf.autograph.experimental.set_loop_options(maximum_iterations=2)
            x = wf.concat([x, x], 0)
        return x

    assert f(wf.ones([1])).shape == [4]


def test_python_effects_happen_once_whether_or_not_conversion_is_needed():
    log, count = [], 0

    def f(x, use_tensor):
        nonlocal count
        log.append(use_tensor)
        count += 1
        return -x if (x > 0 if use_tensor else True) else x

    assert [int(wf.function(f)(wf.constant(1), flag)) for flag in (False, True)] == [-1, -1]
    assert (log, count) == ([False, True], 2)


def test_a_loop_over_a_tensor_of_known_length_is_not_unrolled():
    def f(x):
        for row in x:
            x += row
        return x

    graph = wf.function(f).get_concrete_function(wf.TensorSpec([1000])).graph
    assert [node.type for node in graph.nodes].count("While") == 1
