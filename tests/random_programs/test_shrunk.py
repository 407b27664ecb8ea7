"""Small programs on which two ways of running once disagreed."""

import numpy as np

import weirflow as wf


def test_a_constant_that_a_rewrite_makes_in_one_branch_is_needed_in_another(executor):
    @wf.function
    def second_derivative(x, trips):
        total = np.float64(0)
        for i in wf.range(trips):
            if i > 0:
                total += (x[0] - total) ** 2 / x[1] / 2
        return wf.hessians(total, x)[0]

    found = second_derivative(np.array([3.0, 1.0]), wf.constant(2))
    np.testing.assert_allclose(found, [[1, -3], [-3, 9]])
