import dataclasses
import gc
import threading
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import weirflow as wf

pytestmark = pytest.mark.filterwarnings("ignore:.*has been traced")


def trace_counts(arguments, **options):
    f = wf.function(lambda x: None, **options)
    return [f(x) or f.experimental_get_tracing_count() for x in arguments]


def test_python_values_count_by_type_and_value():
    values = [1, 1.0, True, 1, 0.0, -0.0, float("nan"), float("nan")]
    assert trace_counts(values) == [1, 2, 3, 3, 4, 5, 6, 6]


def test_tensors_and_arrays_count_by_dtype_and_shape():
    values = [wf.ones([2]), np.zeros(2, np.float32), wf.ones([3]), np.zeros(3), wf.zeros([2])]
    assert trace_counts(values) == [1, 1, 2, 3, 3]


def test_reduce_retracing_forgets_only_what_varies():
    f = wf.function(lambda x: wf.constant(str(x.shape)), reduce_retracing=True)
    shapes = [f(wf.ones([n, 2])).numpy() for n in (1, 2, 3)]
    assert shapes == [b"(1, 2)", b"(None, 2)", b"(None, 2)"]


def test_the_warning_names_the_argument_that_changed():
    f = wf.function(lambda x, options: x * options["rate"])
    with pytest.warns(RuntimeWarning, match=r"options\['rate'\]` is the Python value 4") as caught:
        for rate in range(5):
            f(wf.constant(1), {"rate": rate})
    assert caught[0].filename == __file__


def test_dataclasses_go_in_and_out():
    @dataclasses.dataclass
    class State:
        position: object
        extra: object = None

    result = wf.function(lambda s: State(s.position + 1))(State(wf.constant(1)))
    assert type(result) is State and result.position == 2 and result.extra is None


def test_a_tensor_default_is_passed_on_every_call():
    offset = wf.constant(10)
    f = wf.function(lambda x, y=offset: x + y)
    assert [int(f(wf.constant(n))) for n in (1, 2)] == [11, 12]


def test_input_signature_converts_and_refuses():
    signature = [{"x": wf.TensorSpec([None], wf.float64)}]
    f = wf.function(lambda batch, scale=2: batch["x"] * scale, input_signature=signature)
    assert f({"x": [1, 2]}).numpy().tolist() == [2, 4]
    assert f(batch={"x": [3]}).dtype is wf.float64
    assert f.experimental_get_tracing_count() == 1
    for bad in ({"x": [[1]]}, {"y": [1]}, {"x": wf.ones([1])}, [1]):
        with pytest.raises(TypeError, match="batch"):
            f(bad)


def test_sizes_unknown_to_the_caller_are_checked_at_run_time():
    inner = wf.function(lambda x: x + 1, input_signature=[wf.TensorSpec([2])])
    outer = wf.function(lambda x: inner(x), input_signature=[wf.TensorSpec([None])])
    assert outer([1, 2]).numpy().tolist() == [2, 3]
    with pytest.raises(wf.errors.InvalidArgumentError):
        outer([1, 2, 3])


def test_concrete_function_keeps_its_python_arguments():
    concrete = wf.function(lambda x, n: x * n).get_concrete_function(wf.TensorSpec([None]), 3)
    assert concrete([2.0]).numpy().tolist() == concrete(x=[2.0], n=3).numpy().tolist() == [6]
    assert concrete.structured_input_signature == ((wf.TensorSpec([None], name="x"), 3), {})
    with pytest.raises(TypeError, match="`n` is the Python value 4"):
        concrete([2.0], 4)
    with pytest.raises(TypeError, match="needs the argument `x`"):
        concrete()


def test_one_trace_serves_variables_of_one_type():
    f = wf.function(lambda v: v.assign_add(1))
    a, b = wf.Variable(1), wf.Variable(10)
    f(a), f(b), f(b)
    assert (int(a), int(b), f.experimental_get_tracing_count()) == (2, 12, 1)


class Lazy(wf.Module):
    total = None

    @wf.function
    def add(self, x):
        if self.total is None:
            self.total = wf.Variable(x * 10)
        return self.total.assign_add(x)


def test_methods_make_their_variables_once_and_do_not_keep_their_object():
    model = Lazy()
    assert [int(model.add(wf.constant(n))) for n in (1, 2)] == [11, 13]
    assert Lazy().add(wf.constant(3)) == 33
    assert [v.ref() for v in model.add.get_concrete_function(1).variables] == [model.total.ref()]
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_an_inner_function_may_make_variables():
    model = Lazy()
    outer = wf.function(lambda x: model.add(x + 1))
    assert [int(outer(wf.constant(n))) for n in (1, 2)] == [22, 25]


def test_new_variables_on_every_call_are_refused():
    with pytest.raises(ValueError, match="only once"):
        wf.function(lambda: wf.Variable(1.0) + 1)()


def test_a_trace_that_captured_graph_tensors_is_not_used_elsewhere():
    box = {}
    inner = wf.function(lambda y: box["x"] + y)

    def outer(x):
        box["x"] = x
        return inner(wf.constant(1))

    assert [int(wf.function(outer)(wf.constant(n))) for n in (1, 5)] == [2, 6]


def test_threads_share_one_trace():
    start, f = threading.Barrier(4), wf.function(lambda x: x * 2)

    def work(n):
        start.wait()
        return int(f(wf.constant(n)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, 2, 4, 6]
    assert f.experimental_get_tracing_count() == 1


def test_endless_recursion_is_named():
    @wf.function
    def f(x):
        return f(x - 1) if x > 0 else x

    with pytest.raises(RecursionError, match="as a loop"):
        f(wf.constant(3))


def test_a_result_that_is_no_tensor_is_named():
    with pytest.raises(TypeError, match=r"result\['a'\]"):
        wf.function(lambda: {"a": object()})()


def test_tracebacks_hold_only_the_call_and_the_users_frames():
    def f(x):
        if x > 0:
            x = x + wf.ones([2]) + wf.ones([3])
        return x

    with pytest.raises(ValueError) as caught:
        wf.function(f)(wf.constant(1.0))
    caller, way_in, *frames = traceback.extract_tb(caught.tb)
    assert caller.filename == __file__ and way_in.name.endswith("__call__")
    assert {frame.filename for frame in frames} == {__file__}
    assert (frames[-1].name, frames[-1].line) == ("f", "x = x + wf.ones([2]) + wf.ones([3])")


def test_functions_can_run_eagerly():
    f = wf.function(lambda x: x.numpy())
    wf.config.run_functions_eagerly(True)
    try:
        assert f(wf.constant(3)) == 3
    finally:
        wf.config.run_functions_eagerly(False)


def test_module_lists_its_own_variables_first_and_each_once():
    class MLPBlock(wf.Module):
        pass

    outer, inner = MLPBlock(), wf.Module("inner")
    inner.w, inner.parent = wf.Variable(3), outer
    outer.a, outer.z = [inner, {"again": inner}], (wf.Variable(1), wf.Variable(2, trainable=False))
    assert [int(v) for v in outer.variables] == [1, 2, 3]
    assert [int(v) for v in outer.trainable_variables] == [1, 3]
    assert (outer.submodules, outer.name) == ((inner,), "mlp_block")


def test_named_specs_name_the_inputs_whatever_was_traced_before():
    double = wf.function(lambda a: a * 2)
    double(wf.ones([1]))
    for name in "x", "y":
        concrete = double.get_concrete_function(wf.TensorSpec([1], name=name))
        assert concrete.structured_input_signature[0][0].name == name
        assert double.get_concrete_function(wf.TensorSpec([1], name=name)) is concrete
    assert double.get_concrete_function(wf.TensorSpec([1])) is concrete
    assert double(wf.ones([1])) == 2
    assert double.experimental_get_tracing_count() == 3


def test_another_librarys_array_is_read_at_each_call():
    class Column:
        values = np.ones(2)

        def __array__(self, dtype=None, copy=None):
            return self.values

    column, total = Column(), wf.function(wf.reduce_sum)
    assert total(column) == 2
    column.values = np.full(2, 5.0)
    assert (total(column), total.experimental_get_tracing_count()) == (10, 1)
