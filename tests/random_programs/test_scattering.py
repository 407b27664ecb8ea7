import pytest

from random_programs.generator import generate
from random_programs.scattering import check_placement


@pytest.mark.parametrize("seed", range(24))
def test_placement_changes_no_value_and_no_gradient(seed):
    check_placement(generate(seed))
