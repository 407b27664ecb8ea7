"""Programs with control flow, and ways to differentiate them, for the tests of the transforms."""

import numpy as np

import weirflow as wf
from weirflow.runtime import allocator

POINT = np.array([0.3, -0.7, 1.1])
DIRECTION = np.array([1.0, 0.5, -2.0])


def traced(function):
    return wf.function(function, autograph=False)


def eager(function):
    return function


def repeat(count, step, state, **options):
    def body(i, value):
        return i + 1, step(i, value)

    return wf.while_loop(lambda i, _: i < count, body, (0, state), **options)[1]


def difference(function, x, direction=DIRECTION, step=1e-6):
    """The derivative along a direction, by central differences."""
    above, below = (np.array(function(wf.constant(x + s * direction))) for s in (step, -step))
    return (above - below) / (2 * step)


def close(actual, expected, tolerance=1e-6):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def bytes_needed(function, *args):
    """The most memory that a second call takes, beyond what is held before it."""
    function(*args)
    allocator.reset_peak()
    before = allocator.live_bytes()
    function(*args)
    return allocator.peak_bytes() - before


# Each takes a float64 vector of 3 and gives one. `options` are for its outermost loop.


def counted(x, **options):
    return repeat(7, lambda i, y: wf.sin(y * x[::-1]) + x, x, **options)


def zero_trips(x, **options):
    return repeat(wf.cast(x[0] * 0.01, wf.int32), lambda i, y: y * x, x * x, **options)


def until_large(x, **options):
    def grow(y):
        return [y * (1.2 + 0.1 * wf.cos(x)) + 0.05]

    return wf.while_loop(lambda y: wf.reduce_sum(y * y) < 9.0, grow, [x], **options)[0]


def nested(x, **options):
    def shrink(i, y):
        def halve(z):
            return [z * 0.5 * wf.cos(x)]

        start = y + x * wf.cast(i, x.dtype)
        return wf.while_loop(lambda z: wf.reduce_max(abs(z)) > 0.9, halve, [start])[0]

    return repeat(4, shrink, x, **options)


def branching(x, **options):
    def step(i, y):
        return wf.cond(y[0] > 0.5, lambda: wf.math.log(y[0]) * x, lambda: y * y + x[1] ** 2.0)

    return repeat(5, step, x, **options)


def growing(x, **options):
    def longer(y):
        return [wf.concat([y * x[0], wf.sin(y[:2])], 0)]

    return wf.while_loop(lambda y: wf.size(y) < 9, longer, [x], **options)[0][-3:]


def through_arrays(x, **options):
    inputs = wf.TensorArray(x.dtype, 3, clear_after_read=False).unstack(x)

    def body(i, h, outputs):
        h = wf.tanh(h * inputs.read(0) + inputs.read(i))
        return i + 1, h, outputs.write(i, h * h)

    start = 0, x[2], wf.TensorArray(x.dtype, 0, dynamic_size=True)
    return wf.while_loop(lambda i, *_: i < 3, body, start, **options)[2].stack()


def looking_up(x, **options):
    return repeat(5, lambda i, y: wf.sin(y) * x[i % 3] + wf.gather(x, [0, 0, i % 2]), x, **options)


@wf.custom_gradient
def _softplus(x):
    power = wf.exp(x)
    return wf.math.log(1.0 + power), lambda dy: dy * power / (1.0 + power)


def with_custom_gradient(x, **options):
    return repeat(3, lambda i, y: _softplus(y) * x, x, **options)


def with_inner_gradient(x, **options):
    def energy(y):
        return wf.reduce_sum(repeat(2, lambda i, z: wf.sin(z * x), y))

    return repeat(3, lambda i, y: y - 0.3 * wf.grad(energy)(y), x, **options)


PROGRAMS = [
    *(counted, zero_trips, until_large, nested, branching, growing, through_arrays),
    *(looking_up, with_custom_gradient, with_inner_gradient),
]


def slope_of(program, **options):
    """The program's gradient, as a program."""
    return wf.grad(lambda x: wf.reduce_sum(program(x, **options) * [1.0, -2.0, 0.5]))


def check_slope(slope, program):
    expected = [difference(program, POINT, axis) @ [1.0, -2.0, 0.5] for axis in np.eye(3)]
    close(slope(wf.constant(POINT)), expected, 1e-5)
