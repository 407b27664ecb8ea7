"""Random programs, scattered over the host and the GPUs, give the host's values and gradients."""

import pytest

import weirflow as wf
from random_programs.generator import generate
from random_programs.scattering import check_placement


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("--gpu-programs")))


@pytest.mark.usefixtures("cupy")
def test_placement_changes_no_value_and_no_gradient(seed):
    last = wf.config.list_logical_devices("GPU")[-1].name
    others = [["/gpu:0", "/gpu:0"], ["/cpu:0", "/gpu:0"], ["/cpu:0", last], ["/task:1", "/cpu:0"]]
    around = "/gpu:0" if seed % 5 < 3 else None
    check_placement(generate(seed), ["/gpu:0", *others[seed // 2 % 4]], around)
