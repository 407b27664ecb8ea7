"""Fit a Kalman filter's noise levels by maximum likelihood, with error bars from the Hessian.

A vehicle is pushed about at random, and a sensor reports its position, noisily and not always.

    python fit_kalman.py [plot.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import weirflow as wf

# The state is a position and a velocity. A push changes both.
MOTION, PUSH = np.array([[1.0, 1.0], [0.0, 0.95]]), np.array([0.5, 1.0])
TRUTH = {"push": 0.3, "sensor": 4.0}


def simulate(steps):
    """True positions, and readings in which NaN marks an outage."""
    random, states = np.random.default_rng(1), np.zeros((steps, 2))
    for t in range(1, steps):
        states[t] = MOTION @ states[t - 1] + PUSH * random.normal(0, TRUTH["push"])
    readings = random.normal(states[:, 0], TRUTH["sensor"])
    readings[np.arange(steps) % 100 >= 85] = np.nan
    return states[:, 0], readings


@wf.function
def run_filter(log_scales, readings):
    """The negative log-likelihood, and the position's mean and variance at each time."""
    push_variance, sensor_variance = wf.unstack(wf.exp(2 * log_scales))
    mean, covariance, surprise = np.zeros(2), np.eye(2), np.float64(0)
    track = wf.TensorArray(wf.float64, size=0, dynamic_size=True)
    for reading in readings:
        mean = wf.linalg.matvec(MOTION, mean)
        covariance = MOTION @ covariance @ MOTION.T + push_variance * np.outer(PUSH, PUSH)
        if not wf.math.is_nan(reading):  # The branch that is not taken adds no NaN to a gradient.
            residual, variance = reading - mean[0], covariance[0, 0] + sensor_variance
            gain = covariance[0] / variance
            mean += gain * residual
            covariance -= gain[:, None] * covariance[0]
            surprise += (wf.math.log(2 * np.pi * variance) + residual**2 / variance) / 2
        track = track.write(track.size(), [mean[0], covariance[0, 0]])
    return surprise, track.stack()


positions, readings = simulate(2000)


def loss(log_scales):
    return run_filter(log_scales, readings)[0]


@wf.function
def hessian(log_scales):
    return wf.hessians(loss(log_scales), log_scales)[0]


fit = minimize(wf.function(wf.value_and_grad(loss)), np.zeros(2), jac=True, method="L-BFGS-B")
scales = np.exp(fit.x)
errors = scales * np.sqrt(np.diag(np.linalg.inv(hessian(fit.x))))
for (name, true), scale, error in zip(TRUTH.items(), scales, errors, strict=True):
    print(f"{name} noise: {scale:.3f} +- {error:.3f}. The truth is {true}.")

mean, variance = run_filter(fit.x, readings)[1].numpy()[:250].T
margin = 2 * np.sqrt(variance)
plt.plot(readings[:250], ".", color="gray", markersize=3, label="readings")
plt.plot(positions[:250], color="black", linewidth=1, label="true position")
plt.plot(mean, label="filtered")
plt.fill_between(range(250), mean - margin, mean + margin, alpha=0.2, label="95% interval")
plt.gca().set(xlabel="time", ylabel="position")
plt.legend()
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "fit_kalman.png")
