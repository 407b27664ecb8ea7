"""What no graph can do is an error that names the cause."""

import contextlib
import importlib
import types

import numpy as np
import pytest

import weirflow as wf

REFUSED = []


def refused(words):
    return lambda function: REFUSED.append(pytest.param(function, words, id=function.__name__))


@refused("`total` is a tensor of dtype int32 on one path")
def dtype_changes_in_a_loop(n):
    total = n
    while n > 0:
        total, n = wf.cast(total, wf.float32), n - 1
    return total


@refused("`activation` is <function")
def function_chosen_by_a_tensor(n):
    activation = wf.abs
    if n > 0:
        activation = wf.square
    return activation(n)


@refused("`box.mode` is a tensor.* and None")
def attribute_that_is_no_tensor(n):
    box = types.SimpleNamespace(mode=None)
    if n > 0:
        box.mode = n


@refused(r"`table\['new'\]` is set on only some paths")
def key_on_some_paths(n):
    table = {}
    if n > 0:
        table["new"] = n


@refused("`seen`, a set, is changed")
def set_changed(n):
    seen = set()
    if n > 0:
        seen.add(1)


@refused("`counts`, a ndarray, is changed")
def array_changed(n):
    counts = np.zeros(2)
    for _ in wf.range(n):
        counts[0] += 1


@refused("iterator is advanced")
def iterator_advanced(n):
    numbers = iter([1, 2, 3])
    while n > 0:
        n -= next(numbers)


@refused("a list, `items`, depends on a tensor")
def growing_list_returned(n):
    items = []
    for i in wf.range(n):
        items.append(i)
    return items


@refused("a list, `items`, depends on a tensor")
def growing_list_sorted(n):
    items = []
    for i in wf.range(n):
        items.append(i)
    return len(sorted(items))


@refused("`flag is False` tests the identity")
def identity_of_a_merged_tensor(n):
    flag = False
    for i in wf.range(n):
        flag = i > 1
    return flag is False


@refused("a value on some paths")
def return_on_some_paths(n):
    if n > 0:
        return n


@refused("a graph can't catch it")
def raise_that_would_be_caught(n):
    try:
        if n > 0:
            raise KeyError("n")
    except Exception:
        return 0
    return 1


@refused("a set, is changed")
def refusal_that_is_suppressed(n):
    seen = set()
    with contextlib.suppress(TypeError):
        if n > 0:
            seen.add(1)


@refused("put in a string")
def counter_formatted(n):
    for i in range(n):
        wf.print(f"step {i}")


@refused(r"get\(\) is given a number")
def counter_as_a_key(n):
    return {2: 5}.get(int(n), 0)


@refused("chooses one of two lists")
def chosen_list_changed(n):
    first, second = [n], [-n]
    chosen = first if n > 0 else second
    chosen[0] += 1
    return first


COUNTER = wf.Variable(1)


@refused("chooses a variable")
def chosen_variable_assigned(n):
    chosen = COUNTER if n > 0 else n
    COUNTER.assign(5)
    return chosen + 1


@refused("same in every pass")
def numpy_draws_in_a_loop(n):
    generator = np.random.default_rng(0)
    while n > 0:
        n -= int(generator.integers(1, 3))


@refused("did not convert `size`")
def property_that_tests_a_tensor(n):
    return Box(n).size


class Box:
    def __init__(self, n):
        self.n = n

    @property
    def size(self):
        return self.n if self.n > 0 else -self.n


@refused("reduce_any")
def vector_as_a_condition(n):
    return 1 if wf.stack([n, n]) > 0 else 0


@refused("whether a tensor is true")
def not_converted_on_request(n):
    return wf.autograph.experimental.do_not_convert(unconverted)(n)


def unconverted(n):
    return n if n > 0 else -n


@pytest.mark.parametrize(("function", "words"), REFUSED)
def test_tracing_fails_at_the_users_line(function, words):
    with pytest.raises((TypeError, ValueError), match=words) as caught:
        wf.function(function)(wf.constant(2))
    assert "test_refusals.py:" in str(caught.value)


def test_raise_and_unset_names_fail_only_the_calls_that_reach_them():
    @wf.function
    def f(n):
        for i in wf.range(n):
            if i == 3:
                raise IndexError("too far")
            last = i
        return last

    assert f(wf.constant(2)) == 1
    with pytest.raises(wf.errors.InvalidArgumentError, match=r"IndexError at test_.*: too far"):
        f(wf.constant(9))
    with pytest.raises(wf.errors.InvalidArgumentError, match="`last` is used"):
        f(wf.constant(0))


def test_run_time_numbers_fail_where_a_tensor_would_be_wrong():
    with pytest.raises(wf.errors.InvalidArgumentError, match="too large"):
        wf.function(lambda n: int(n) * 2**30)(wf.constant(2))
    with pytest.raises(wf.errors.InvalidArgumentError, match="ZeroDivisionError"):
        wf.function(lambda n: 1 / int(n))(wf.constant(0))


def test_missing_source_is_named():
    assert wf.function(eval("lambda x: abs(x) if True else x"))(wf.constant(-1)) == 1
    with pytest.raises(TypeError, match=r"source code.*is not available"):
        wf.function(eval("lambda x: x if x > 0 else -x"))(wf.constant(1))


def test_a_file_edited_since_its_import_is_not_trusted(tmp_path, monkeypatch):
    path = tmp_path / "edited_model.py"
    path.write_text("def f(x):\n    return x if x > 0 else x * 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("edited_model")
    path.write_text("def f(x):\n    return x if x > 0 else x * 300\n")
    with pytest.raises(TypeError, match="has changed"):
        wf.function(module.f)(wf.constant(-1))
    assert wf.function(importlib.reload(module).f)(wf.constant(-1)) == -300
