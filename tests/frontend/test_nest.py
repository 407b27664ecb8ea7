import collections
import dataclasses

import pytest

from weirflow.frontend import nest

Pair = collections.namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True)
class Point:
    x: object
    y: object


STRUCTURE = [1, {"z": Pair(4, (5,)), "k": Point(2, 3)}, []]


def test_leaves_come_in_sorted_key_order_with_their_paths():
    assert nest.flatten(STRUCTURE) == [1, 2, 3, 4, 5]
    paths = [path for path, _ in nest.flatten_with_paths(STRUCTURE)]
    assert paths == ["[0]", "[1]['k'].x", "[1]['k'].y", "[1]['z'].a", "[1]['z'].b[0]"]


def test_packing_keeps_types_and_the_order_of_dicts():
    packed = nest.pack_sequence_as(STRUCTURE, list("abcde"))
    assert packed == ["a", {"z": Pair("d", ("e",)), "k": Point("b", "c")}, []]
    assert list(packed[1]) == ["z", "k"]
    counts = nest.map_structure(abs, collections.defaultdict(list, a=-1))
    assert counts == {"a": 1} and counts.default_factory is list


def test_packing_needs_one_value_for_each_leaf():
    with pytest.raises(ValueError, match="5 leaves"):
        nest.pack_sequence_as(STRUCTURE, [1])


@pytest.mark.parametrize(
    ("a", "b", "error"),
    [
        ([1], [1, 2], ValueError),
        ([1], [[1]], ValueError),
        ({"a": 1}, {"b": 1}, ValueError),
        ([1], (1,), TypeError),
        (Pair(1, 2), (1, 2), TypeError),
    ],
)
def test_different_structures_are_refused(a, b, error):
    with pytest.raises(error, match="differ"):
        nest.map_structure(max, a, b)


def test_types_need_not_be_checked():
    assert nest.map_structure(max, [1, 5], (3, 2), check_types=False) == [3, 5]
