"""Each op here is broken in one way, and the check that is meant to find it must."""

import ctypes
import itertools
import sys

import numpy as np
import pytest

import weirflow as wf
from weirflow.extend import Sample, Traits, float32, float64, op, ops
from weirflow.testing import check_op


def same_dims(node):
    return node.inputs[0].dims


def cube(shapes=same_dims, traits=None, **rules):
    """A sound op, but for the rules given."""
    definition = op("Cube(x: T) -> y: T", types={"T": (float32, float64)}, traits=traits)(shapes)
    sound = {
        "kernel": lambda x: x**3,
        "reference": lambda x: x * x * x,
        "gradient": lambda node, dy: 3 * dy * node.inputs[0] ** 2,
        "batching": lambda node, batched: definition(node.inputs[0]),
        "samples": lambda draw: [Sample(draw(2, 3)), Sample(draw(40))],
    }
    for role, rule in (sound | rules).items():
        if rule is not None:
            getattr(definition, role)(rule)
    return definition


def failed(definition, *checks):
    return check_op(definition, checks=checks or None, raise_on_failure=False).failed


def test_a_sound_op_passes_all_that_can_be_checked():
    report = check_op(cube(traits=Traits(elementwise=True, total=True)))
    assert set(report.skipped) - {"compiled"} == {"gpu"}
    assert "GPU" in str(report) or "CuPy" in str(report)


def test_what_cannot_be_checked_is_skipped():
    report = check_op(cube(reference=None, batching=None), checks=["values", "batching"])
    assert (report.passed, report.skipped) == (["runs"], ["values", "batching"])


def test_a_failure_raises_with_the_sample_and_the_values():
    with pytest.raises(AssertionError, match=r"float32 sample 0 \(float32\[2, 3\]\): against the"):
        check_op(cube(kernel=lambda x: x**2), checks=["values"])


def test_checks_can_be_chosen(monkeypatch):
    monkeypatch.setenv("WEIRFLOW_CHECKS", "values,shapes")
    assert check_op(cube().name).passed == ["runs", "values", "shapes"]
    with pytest.raises(ValueError, match="no check 'speed'"):
        check_op("Cube", checks=["speed"])


def scribble(x):
    y = x**3
    ctypes.memset(x.ctypes.data, 0, x.nbytes)
    return y


def hoarding(keep):
    hoard = []

    def kernel(x):
        hoard.append(keep(x))
        return x**3

    return kernel


def wrong_in(is_affected):
    """A gradient that is wrong only in some graphs."""
    return lambda node, dy: (2 if is_affected(node.inputs[0]) else 3) * dy * node.inputs[0] ** 2


IS_SANITIZED = not sys.getallocatedblocks()
COUNTER = itertools.count()
BROKEN = {
    "no samples": ("runs", {"samples": None}),
    "raises": ("runs", {"kernel": lambda x: 1 / 0}),
    "wrong dtype": ("runs", {"kernel": lambda x: np.float64(x**3)}),
    "wrong shape": ("runs", {"kernel": lambda x: x.ravel() ** 3}),
    "accepts bad input": (
        "runs",
        {"samples": lambda draw: [Sample(draw(2)), Sample(draw(), fails=True)]},
    ),
    "wrong values": ("values", {"kernel": lambda x: x**3 * 1.001}),
    "needs known sizes": ("shapes", {"shapes": lambda node: [n + 0 for n in node.inputs[0].dims]}),
    "guesses sizes": (
        "shapes",
        {"shapes": lambda node: node.inputs[0].dims and [n or 1 for n in node.inputs[0].dims]},
    ),
    "changes its input": ("inputs", {"kernel": scribble}),
    "keeps tensors": ("leaks", {"kernel": hoarding(lambda x: x)}),
    "keeps objects": ("leaks", {"kernel": hoarding(lambda x: x.tolist())}),
    "hides state": ("traits", {"kernel": lambda x: x**3 + next(COUNTER)}),
    "is no view": ("traits", {"traits": Traits(view=True)}),
    "reads values": ("traits", {"traits": Traits(shape_only=("x",))}),
    "makes values": ("traits", {"traits": Traits(rearranges=("x",))}),
    "mixes elements": (
        "traits",
        {"traits": Traits(elementwise=True), "kernel": lambda x: x - x.max()},
    ),
    "can fail": (
        "traits",
        {
            "traits": Traits(total=True),
            "kernel": np.asarray_chkfinite,
            "samples": lambda draw: [Sample(draw(2)), Sample(draw.array(np.nan), fails=True)],
        },
    ),
    "mixes lanes": ("batching", {"batching": lambda node, batched: node.inputs[0][::-1] ** 3}),
    "differs in graphs": (
        "traced",
        {
            "kernel": None,
            "composite": lambda node: node.inputs[0] ** (3 if wf.executing_eagerly() else 2),
        },
    ),
    "no gradient": ("gradient", {"gradient": None}),
    "wrong gradient": ("gradient", {"gradient": wrong_in(lambda x: True)}),
    "ignores dy": ("gradient", {"gradient": lambda node, dy: 3 * node.inputs[0] ** 2}),
    "wrong curvature": (
        "second_gradient",
        {"gradient": lambda node, dy: 3 * dy * ops.StopGradient(node.inputs[0]) ** 2},
    ),
    "wrong tangent": ("forward_mode", {"tangent": lambda node, dx: dx}),
    "gradient needs sizes": ("traced_gradient", {"gradient": wrong_in(lambda x: None in x.dims)}),
    "gradient needs values": (
        "loop_gradient",
        {"gradient": lambda node, dy: 3 * dy * node.inputs[0].numpy() ** 2},
    ),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_finds(fault):
    check, rules = BROKEN[fault]
    if check == "leaks" and IS_SANITIZED:
        pytest.skip("the sanitizer's allocator keeps no counts")
    assert failed(cube(), check) == []
    assert failed(cube(**rules), check) == [check]


@pytest.mark.skipif(sys.platform != "linux" or IS_SANITIZED, reason="it needs glibc's counts")
def test_finds_a_leak_in_c():
    def kernel(x):
        ctypes.pythonapi.PyMem_RawMalloc(64)
        return x**3

    assert failed(cube(kernel=kernel), "leaks") == ["leaks"]


def test_finds_false_commutativity():
    definition = op("Minus(x: float32, y: float32) -> z: float32", traits=Traits(commutative=True))(
        same_dims
    )
    definition.kernel(lambda x, y: x - y)
    definition.samples(lambda draw: [Sample(draw(3), draw(3))])
    assert failed(definition, "traits") == ["traits"]


def test_finds_a_shape_that_misleads_the_optimiser():
    def shapes(node):
        is_static = hasattr(node.inputs[0], "op") and node.inputs[0].dims == (40,)
        return (41,) if is_static else node.inputs[0].dims

    assert failed(cube(shapes), "optimised") == ["optimised"]
