"""Train a small recurrent network on sequences of different lengths, with one trace for all.

Each sequence is a row of numbers, two of them marked. The network learns to add those two.

    python train_rnn.py [plot.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import weirflow as wf

random = np.random.default_rng(0)


def make_batch(size, longest):
    """Inputs of shape [time, size, 2], padded to the longest; their lengths; and the sums."""
    lengths = random.integers(2, longest + 1, size, np.int32)
    numbers = random.uniform(-1, 1, (lengths.max(), size)).astype(np.float32)
    marks = np.zeros_like(numbers)
    marks[random.integers(0, lengths // 2), range(size)] = 1
    marks[random.integers(lengths // 2, lengths), range(size)] = 1
    return np.stack([numbers, marks], -1), lengths, (numbers * marks).sum(0)


class GatedRNN(wf.Module):
    def __init__(self, width):
        super().__init__()
        self.width = width
        self.weights = wf.Variable(random.normal(0, 0.3, (2 + width, 2 * width)), dtype=wf.float32)
        self.bias = wf.Variable(wf.zeros([2 * width]))
        self.readout = wf.Variable(wf.zeros([width]))

    def __call__(self, inputs, lengths):
        state = wf.zeros([wf.size(lengths), self.width])
        for t in wf.range(wf.reduce_max(lengths)):
            mixed = wf.concat([inputs[t], state], 1) @ self.weights + self.bias
            gate, proposal = wf.split(mixed, 2, axis=1)
            updated = state + wf.sigmoid(gate) * (wf.tanh(proposal) - state)
            state = wf.where((t < lengths)[:, None], updated, state)  # Ended sequences hold still.
        return wf.linalg.matvec(state, self.readout)


model, optimizer = GatedRNN(16), wf.optimizers.Adam(0.02)
BATCH = [wf.TensorSpec([None, None, 2]), wf.TensorSpec([None], wf.int32), wf.TensorSpec([None])]


@wf.function(input_signature=BATCH)
def train_step(inputs, lengths, sums):
    with wf.GradientTape() as tape:
        loss = wf.reduce_mean((model(inputs, lengths) - sums) ** 2)
    variables = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
    return loss


losses = []
for _ in (progress := trange(1000)):
    losses.append(float(train_step(*make_batch(32, longest=30))))
    progress.set_postfix(loss=f"{losses[-1]:.4f}", refresh=False)

inputs, lengths, sums = make_batch(500, longest=30)
error = np.abs(wf.function(model)(inputs, lengths) - sums).mean()
print(f"Mean error on new sequences: {error:.3f}. Always saying 0 gives {np.abs(sums).mean():.3f}.")

plt.semilogy(losses)
plt.gca().set(xlabel="training step", ylabel="mean squared error")
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "train_rnn.png")
