import pytest

from random_programs.scattering import check_seed


@pytest.mark.parametrize("seed", range(24))
def test_placement_changes_no_value_and_no_gradient(seed):
    check_seed(seed)
