"""The algebra of partly known shapes, against the sets of full shapes that they stand for."""

import itertools

import numpy as np
import pytest

import weirflow as wf
from weirflow.ir import shapes


def all_dims(sizes):
    return [dims for rank in range(3) for dims in itertools.product(sizes, repeat=rank)]


def fits(full, dims):
    return dims is None or (
        len(full) == len(dims) and all(b in (a, None) for a, b in zip(full, dims, strict=True))
    )


def members(dims):
    return {full for full in all_dims([0, 1, 2, 3]) if fits(full, dims)}


PAIRS = list(itertools.product([None, *all_dims([None, 0, 1, 2])], repeat=2))


def test_merging_is_intersection():
    for a, b in PAIRS:
        both = members(a) & members(b)
        assert shapes.are_compatible(a, b) == bool(both)
        if both:
            assert members(shapes.merge_dims(a, b)) == both
        else:
            with pytest.raises(ValueError, match="incompatible"):
                shapes.merge_dims(a, b)


def test_what_is_common_covers_both():
    for a, b in PAIRS:
        assert members(shapes.common_dims(a, b)) >= members(a) | members(b)
        assert wf.TensorShape(a).is_subtype_of(b) == (members(a) <= members(b))


def test_broadcasting_promises_only_what_numpy_gives():
    def broadcast(function, *pair):
        try:
            return [function(*pair)]
        except ValueError:
            return []

    for a, b in PAIRS:
        pairs = itertools.product(members(a), members(b))
        results = [full for pair in pairs for full in broadcast(np.broadcast_shapes, *pair)]
        inferred = broadcast(shapes.broadcast_dims, a, b)
        assert bool(inferred) == bool(results)
        assert all(fits(full, inferred[0]) for full in results)


def test_a_shape_acts_as_a_sequence():
    shape = wf.TensorShape([2, None, 3])
    assert (len(shape), shape[-1], shape[1:], list(shape)) == (3, 3, [None, 3], [2, None, 3])
    assert shape[:1] + [4] == [2, 4] and (4,) + shape[:1] == (4, 2)  # noqa: RUF005
    assert [size.value for size in shape.dims] == [2, None, 3]
    assert (shape.num_elements(), shape[::2].num_elements()) == (None, 6)
    assert (str(shape), repr(shape)) == ("(2, None, 3)", "TensorShape([2, None, 3])")
    assert {shape: 1}[wf.TensorShape((2, None, 3))] == 1


def test_a_shape_of_unknown_rank():
    shape = wf.TensorShape(None)
    assert not shape and shape.rank is None and shape[3] is None
    assert shape.with_rank(2) == [None, None] and shape.concatenate([1]).rank is None
    with pytest.raises(ValueError, match=r"wf\.shape"):
        shape.as_list()


@pytest.mark.parametrize(
    ("dims", "error"),
    [([-1], ValueError), ([1] * 33, ValueError), ([1.5], TypeError), ("2", TypeError)],
)
def test_impossible_shapes_are_refused(dims, error):
    with pytest.raises(error):
        wf.TensorShape(dims)


def test_specs():
    spec = wf.TensorSpec([None, 3], wf.int32)
    assert spec.is_compatible_with(wf.zeros([2, 3], wf.int32))
    assert not spec.is_compatible_with(wf.zeros([2, 3]))
    assert spec.most_specific_compatible_type(wf.TensorSpec([2, 4], wf.int32)).shape == [None, None]
    assert len({spec, wf.TensorSpec((None, 3), "int32")}) == 1
