"""Fit the rates of a predator-prey model, by the gradient through an adaptive ODE solver.

The solver picks its own steps, so nobody knows beforehand how often its loop will run.

    python fit_ode.py [plot.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import weirflow as wf


def slope(y, rates):
    prey, predators = y[0], y[1]
    return y * wf.stack([rates[0] - rates[1] * predators, rates[2] * prey - rates[3]])


@wf.function
def solve(rates, times, tolerance=1e-6):
    """Both populations at each of these times, by Bogacki and Shampine's method."""
    path = wf.TensorArray(wf.float64, size=len(times))
    t, step, y = np.float64(0), np.float64(0.1), np.array([4.0, 1.0])
    for i in wf.range(len(times)):
        while t < times[i]:
            h = wf.minimum(step, times[i] - t)
            k1 = slope(y, rates)
            k2 = slope(y + h / 2 * k1, rates)
            k3 = slope(y + 3 * h / 4 * k2, rates)
            trial = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
            error = h * wf.norm(6 * k2 + 8 * k3 - 5 * k1 - 9 * slope(trial, rates)) / 72
            if error < tolerance:
                t, y = t + h, trial
            step = wf.stop_gradient(h * wf.minimum(0.9 * (tolerance / error) ** (1 / 3), 5))
        path = path.write(i, y)
    return path.stack()


truth, guess = np.array([1.1, 0.4, 0.1, 0.4]), np.array([0.9, 0.5, 0.15, 0.5])
times = np.linspace(0, 25, 51)
counts = solve(truth, times).numpy() * np.random.default_rng(0).lognormal(0, 0.1, (51, 2))


@wf.function
@wf.value_and_grad
def misfit(rates):
    return wf.reduce_mean(wf.math.log(solve(rates, times) / counts) ** 2)


fit = minimize(misfit, guess, jac=True, bounds=[(0.01, 3)] * 4)
print(f"Fitted {fit.x.round(3)} in {fit.nit} steps. The truth is {truth}.")

fine = np.linspace(0, 25, 500)
for column, label in enumerate(["prey", "predators"]):
    plt.plot(times, counts[:, column], ".", color=f"C{column}", label=f"{label}, counted")
    plt.plot(fine, solve(fit.x, fine)[:, column], color=f"C{column}", label=f"{label}, fitted")
plt.gca().set(xlabel="time", ylabel="population")
plt.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "fit_ode.png")
