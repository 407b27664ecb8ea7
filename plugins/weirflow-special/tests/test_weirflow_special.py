import numpy as np
import pytest
import weirflow as wf

import weirflow_special as special

OPS = [name for names in special.weirflow_manifest().ops.values() for name in names]
X = np.array([0.3, 1.0, 7.5])


@pytest.mark.parametrize("name", OPS)
def test_passes_the_checks_of_the_built_in_ops(name):
    report = wf.testing.check_op(name)
    assert {"shapes", "traced", "gradient", "second_gradient"} <= set(report.passed)


@pytest.mark.parametrize(
    ("function", "elementary"),
    [
        (special.jv, np.sin(X)),
        (special.yv, -np.cos(X)),
        (special.iv, np.sinh(X)),
        (special.kv, np.pi / 2 * np.exp(-X)),
        (special.ive, np.sinh(X) * np.exp(-X)),
        (special.kve, np.pi / 2),
    ],
)
def test_order_one_half_is_elementary(function, elementary):
    np.testing.assert_allclose(function(0.5, X), np.sqrt(2 / (np.pi * X)) * elementary, rtol=1e-12)


@pytest.mark.parametrize(("branch", "w"), [(0, [-1, -0.5, 0, 3]), (-1, [-1, -1.5, -30])])
def test_lambertw_inverts(branch, w):
    w = np.array(w)
    np.testing.assert_allclose(special.lambertw(w * np.exp(w), branch), w, rtol=1e-7)


def test_lambertw_is_nan_where_it_is_not_real():
    assert np.isnan(special.lambertw([-0.5])).all()
    assert np.isnan(special.lambertw([-0.5, 1.0], branch=-1)).all()
