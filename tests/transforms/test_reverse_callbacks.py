import numpy as np
import pytest

import weirflow as wf


def test_a_gradient_through_numpy_function_is_an_error_unless_it_is_stopped():
    x = wf.constant(2.0)
    with wf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        square = wf.numpy_function(np.square, [x], wf.float32)
        through, beside = x * square, x * wf.stop_gradient(square)
    with pytest.raises(
        LookupError, match=r"PyFunc at test_reverse_callbacks\.py:\d+ has no gradient"
    ):
        tape.gradient(through, x)
    assert tape.gradient(beside, x) == 4.0
