"""Fine-tune an ONNX model: a small convolutional network learns which way stripes run."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

import weirflow as wf

random = np.random.default_rng(0)


def write_model(path: Path) -> None:
    """Stands in for a model that another framework exported."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        stripes (float[batch, 1, 8, 8] images) => (float[batch, 2] logits) {
            edges = Conv <pads = [1, 1, 1, 1]> (images, filters, biases)
            active = Relu(edges)
            pooled = GlobalAveragePool(active)
            features = Flatten(pooled)
            logits = Gemm <transB = 1> (features, head)
        }""")
    for name, shape in {"filters": (8, 1, 3, 3), "biases": (8,), "head": (2, 8)}.items():
        weights = random.normal(0, 0.2, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, path)


def stripes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy images, and for each whether its stripes are upright."""
    labels = random.integers(2, size=count)
    lines = random.normal(size=(count, 1, 8, 1))
    images = np.where(labels[:, None, None, None], lines.swapaxes(2, 3), lines)
    return (images + random.normal(0, 0.3, images.shape)).astype(np.float32), labels


with tempfile.TemporaryDirectory() as folder:
    write_model(Path(folder, "stripes.onnx"))
    model = wf.onnx.load(Path(folder, "stripes.onnx"), trainable=True)
optimizer = wf.optimizers.Adam(0.03)


@wf.function
def train_step(images, labels):
    with wf.GradientTape() as tape:
        loss = wf.reduce_mean(wf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images)))
    weights = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))


def accuracy() -> float:
    images, labels = stripes(500)
    return float(np.mean(model(images).numpy().argmax(1) == labels))


print(f"before: {accuracy():.0%} right")
for _ in range(200):
    train_step(*stripes(32))
print(f"after: {(score := accuracy()):.0%} right")
assert score > 0.95
