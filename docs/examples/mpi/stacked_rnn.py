"""A stacked RNN with a layer on each task, trained through time.

mpiexec -n 3 python stacked_rnn.py

A layer needs only its own last state and the output of the layer below. So while task 2 works on
step t, task 1 can be at t + 1 and task 0 at t + 2. The gradient is the same pipeline, backwards.
Without `mpiexec`, the three tasks are devices of one process.
"""

import numpy as np

import weirflow as wf

LAYERS, WIDTH, BATCH, STEPS = 3, 32, 16, 40
tasks = wf.distribute.task_count()
devices = [f"/task:{layer % tasks if tasks > 1 else layer}" for layer in range(LAYERS)]

# The task is to repeat the input of two steps before.
random = np.random.default_rng(0)
inputs = wf.constant(random.choice([-0.5, 0.5], (STEPS, BATCH, 1)), wf.float32)
wanted = wf.pad(inputs[:-2], [[2, 0], [0, 0], [0, 0]])

weights = []
for layer, device in enumerate(devices):
    with wf.device(device):
        rows = WIDTH + (WIDTH if layer else 1)
        weights.append(wf.Variable(random.normal(0, 0.15, (rows, WIDTH)), dtype=wf.float32))


def step(t, states, total):
    with wf.device(devices[0]):
        below = inputs[t]
    new_states = []
    for device, matrix, state in zip(devices, weights, states, strict=True):
        with wf.device(device):
            below = wf.tanh(wf.concat([below, state], 1) @ matrix)
        new_states.append(below)
    with wf.device(devices[-1]):
        total += wf.reduce_mean(wf.square(below[:, :1] - wanted[t]))
    return t + 1, new_states, total


@wf.function
def train():
    with wf.GradientTape() as tape:
        first = (0, [wf.zeros([BATCH, WIDTH])] * LAYERS, 0.0)
        loss = wf.while_loop(lambda t, *_: t < STEPS, step, first)[2] / STEPS
    for matrix, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        matrix.assign_sub(0.2 * gradient)
    return loss


for number in range(1, 16):
    loss = train()
    if number % 5 == 0 and wf.distribute.task_index() == 0:
        print(f"step {number}: loss {loss:.3f}")
