"""Data-parallel training: each task has its own share of the data, and all average their gradients.

mpiexec -n 2 python data_parallel.py
"""

import numpy as np

import weirflow as wf

task, tasks = wf.distribute.task_index(), wf.distribute.task_count()

# Two interleaved spirals. A real program would read only its own share.
turns = np.tile(np.linspace(0.5, 6, 120), 2)
labels = np.repeat([0, 1], 120)
angles = turns + np.pi * labels
points = (np.stack([np.cos(angles), np.sin(angles)], 1) * turns[:, None] / 3).astype(np.float32)
points, labels = wf.constant(points[task::tasks]), wf.constant(labels[task::tasks])

# Each task draws other weights, and then all take those of task 0.
random = np.random.default_rng(task)
shapes = [(2, 32), (32,), (32, 2), (2,)]
drawn = [random.normal(size=shape).astype(np.float32) for shape in shapes]
weights = [wf.Variable(value) for value in wf.distribute.broadcast(drawn)]


def loss_here():
    hidden = wf.tanh(points @ weights[0] + weights[1])
    logits = hidden @ weights[2] + weights[3]
    return wf.reduce_mean(wf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


@wf.function
def train(steps):
    """The whole loop is one graph, with the averaging inside it."""
    for _ in wf.range(steps):
        with wf.GradientTape() as tape:
            loss = loss_here()
        gradients = wf.distribute.all_reduce(tape.gradient(loss, weights), "MEAN")
        for variable, gradient in zip(weights, gradients, strict=True):
            variable.assign_sub(0.1 * gradient)
    return wf.distribute.all_reduce(loss_here(), "MEAN")


for steps in range(200, 601, 200):
    loss = train(wf.constant(200))
    if task == 0:
        print(f"step {steps}: loss {loss:.3f}")
