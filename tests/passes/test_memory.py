"""The order of work, and recomputation."""

import weirflow as wf
from optimising import optimised, ramp
from weirflow.passes.memory import peak_bytes

X = ramp(300, 300)


def test_chain_needs_one_tensor_with_or_without_fusion():
    def program(x):
        for _ in range(25):
            x = wf.sin(x) + 1
        return x

    for off in ([], ["elementwise_fusion"]):
        assert peak_bytes(optimised(program, X, off=off).graph) == X.nbytes


def test_values_are_made_just_before_they_are_needed():
    def program(x):
        copies = [wf.roll(x, shift, 0) for shift in range(1, 7)]
        return [wf.reduce_sum(copy) for copy in copies]

    assert peak_bytes(optimised(program, X, off=["memory"]).graph) >= 6 * X.nbytes
    assert peak_bytes(optimised(program, X).graph) < 2 * X.nbytes


def test_a_good_order_is_kept():
    assert not optimised(lambda x: wf.reduce_sum(x @ x), X).deeds["graphs reordered"]


def test_reads_go_before_an_update():
    def program(x):
        y = -x
        patched = wf.tensor_scatter_nd_update(y, [[0, 0]], [1.0])
        return wf.reduce_sum(patched), wf.reduce_max(y)

    assert optimised(program, ramp(30, 30)).ops == ["Neg", "Max", "TensorScatterUpdate", "Sum"]


def test_update_does_not_pass_an_effect():
    def program(x):
        y = -x
        patched = wf.tensor_scatter_nd_update(y, [[0, 0]], [1.0])
        return patched, wf.debugging.check_numerics(y, "y")

    assert optimised(program, ramp(30, 30)).ops == ["Neg", "TensorScatterUpdate", "CheckNumerics"]


def test_cheap_values_are_recomputed_to_meet_a_budget():
    def program(x):
        waves = [wf.sin(x * float(k)) for k in range(2, 8)]
        for wave in [*waves, *waves]:
            x = x @ wave / 100
        return x

    budget = 4 * X.nbytes
    assert peak_bytes(optimised(program, X).graph) > budget
    assert peak_bytes(optimised(program, X, memory_budget=budget).graph) <= budget
    assert not optimised(program, X, memory_budget=10 * budget).deeds["values recomputed"]
