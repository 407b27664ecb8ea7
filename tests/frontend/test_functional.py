import numpy as np
import pytest

import weirflow as wf


@pytest.fixture(params=["eager", "traced", "unknown sizes"])
def run(request):
    def call(program, *inputs):
        tensors = [wf.constant(x) for x in inputs]
        if request.param != "eager":
            specs = [wf.TensorSpec([None] * x.ndim, x.dtype) for x in tensors]
            program = wf.function(program, specs if request.param == "unknown sizes" else None)
        return wf.nest.map_structure(lambda x: x.numpy().tolist(), program(*tensors))

    return call


def test_map_fn_over_a_nest(run):
    def program(x, y):
        return wf.map_fn(
            lambda e: {"big": e[0] > e[1]}, (x, y), fn_output_signature={"big": wf.bool}
        )

    assert run(program, [1, 5], [2, 3]) == {"big": [False, True]}


def test_map_fn_of_no_rows(run):
    assert run(lambda x: wf.size(wf.map_fn(lambda row: row * 2, x)), np.zeros((0, 2))) == 0


def test_map_fn_names_the_way_to_change_dtype(run):
    with pytest.raises(TypeError, match="fn_output_signature"):
        run(lambda x: wf.map_fn(lambda e: e > 0, x), [1])


def test_elems_must_have_one_length(run):
    with pytest.raises((ValueError, wf.errors.InvalidArgumentError), match="differ"):
        run(lambda x, y: wf.foldl(lambda a, e: a + e[0], (x, y), 0), [1, 2], [1, 2, 3])


def test_scans_and_folds_go_both_ways(run):
    def program(x):
        def step(total, digit):
            return total * 10 + digit

        scans = wf.scan(step, x), wf.scan(step, x, 9, reverse=True)
        return *scans, wf.foldl(step, x), wf.foldr(step, x, 9)

    assert run(program, [1, 2, 3]) == ([1, 12, 123], [9321, 932, 93], 123, 9321)


def test_case_takes_the_first_that_holds_and_checks_the_rest(run):
    def program(x, exclusive=False):
        return wf.case([(x > 5, lambda: [x]), (x > 0, lambda: [-x])], exclusive=exclusive)

    assert [run(program, x) for x in (7, 2)] == [7, -2]
    with pytest.raises(wf.errors.InvalidArgumentError, match="No predicate"):
        run(program, 0)
    with pytest.raises(wf.errors.InvalidArgumentError, match="More than one"):
        run(lambda x: program(x, True), 7)
