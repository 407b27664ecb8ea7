import numpy as np
import pytest

import weirflow as wf

REFUSALS = (ValueError, wf.errors.InvalidArgumentError)
random = np.random.default_rng(0)


def whole(*shape):
    return random.integers(-3, 4, shape).astype(np.float32)


@pytest.fixture(params=["eager", "unknown sizes", "unknown rank"])
def call(request):
    def call(function, *arrays):
        if request.param != "eager":
            shapes = [[None] * x.ndim if request.param == "unknown sizes" else None for x in arrays]
            function = wf.function(function, input_signature=list(map(wf.TensorSpec, shapes)))
        return function(*arrays).numpy()

    return call


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ijk->kj", [(2, 3, 4)]),
        ("iji", [(2, 3, 2)]),
        ("iii->i", [(3, 3, 3)]),
        ("ii,i->i", [(0, 0), (0,)]),
        ("ij,jk", [(2, 3), (3, 4)]),
        ("i,j->ji", [(2,), (3,)]),
        (",ab->", [(), (2, 3)]),
        ("abc,cbd->da", [(2, 3, 4), (4, 3, 5)]),
        ("bqhd,bkhd->bhqk", [(2, 3, 2, 4), (2, 5, 2, 4)]),
        ("...ij,...jk->...ik", [(2, 1, 3, 2), (4, 2, 5)]),
        ("a...,...->...a", [(2, 3, 1), (4,)]),
        ("bi,ij,bj,b->b", [(2, 3), (3, 4), (2, 4), (2,)]),
    ],
)
def test_einsum_agrees_with_numpy(call, equation, shapes):
    arrays = [whole(*shape) for shape in shapes]
    got = call(lambda *xs: wf.einsum(equation, *xs), *arrays)
    assert np.array_equal(got, np.einsum(equation, *arrays))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,ij->", [(2, 3), (3, 2)]),
        ("i,i->i", [(1,), (3,)]),
        ("ii->i", [(1, 4)]),
        ("ij->ij", [(2, 2, 2)]),
        ("...i->i", [(2, 2)]),
        ("ij->ii", [(2, 2)]),
        ("i.j->i", [(2, 2)]),
    ],
)
def test_einsum_refuses_what_does_not_fit(call, equation, shapes):
    with pytest.raises(REFUSALS):
        call(lambda *xs: wf.einsum(equation, *xs), *[whole(*shape) for shape in shapes])


@pytest.mark.parametrize("axes", [0, 2, [0, 2], [[-1, 1], [1, 0]], [[], []]])
def test_tensordot_agrees_with_numpy(call, axes):
    a, b = whole(2, 3, 4), whole(3, 4, 2)
    assert np.array_equal(
        call(lambda x, y: wf.tensordot(x, y, axes), a, b), np.tensordot(a, b, axes)
    )


@pytest.mark.parametrize("axes", [-1, 2, 3, [[0, 0], [1, 1]], [[0], [0, 1]]])
def test_tensordot_refuses_what_does_not_fit(call, axes):
    with pytest.raises(REFUSALS):
        call(lambda x, y: wf.tensordot(x, y, axes), whole(2, 3), whole(3, 2))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: wf.tensordot(whole(2, 3), whole(2, 3), 1),
        lambda x: wf.tensordot(whole(2, 3), whole(3, 2), 2),
        lambda x: wf.einsum("...,ij,ij->...", x, whole(2, 3), whole(3, 2)),
        lambda x: wf.einsum("...,ii->...", x, whole(2, 3)),
    ],
)
def test_sizes_that_differ_are_refused_at_once_with_the_line(mistake):
    traced = wf.function(mistake).get_concrete_function
    for attempt, x in (mistake, whole(2)), (traced, wf.TensorSpec(None)):
        with pytest.raises(ValueError, match=r"at test_contractions\.py:\d+") as caught:
            attempt(x)
        assert isinstance(caught.value, wf.errors.InvalidArgumentError)


def test_tensordot_refuses_a_fraction_of_an_axis():
    with pytest.raises(TypeError, match="whole numbers"):
        wf.tensordot(np.ones((2, 2)), np.ones((2, 2)), 1.5)
