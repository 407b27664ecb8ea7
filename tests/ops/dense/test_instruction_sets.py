"""The kernels under settings that are read when a process starts."""

import os
import subprocess
import sys

DIGEST = """
import hashlib, numpy as np, weirflow as wf
random, digest = np.random.default_rng(0), hashlib.sha256()
draw = lambda *shape: random.standard_normal(shape, np.float32)
for m, k, n in (1, 300, 700), (700, 300, 1), (9, 9000, 17), (131, 600, 150), (700, 600, 208):
    digest.update(wf.matmul(draw(m, k), draw(k, n)).numpy().tobytes())
attend = wf.function(lambda q, k: wf.nn.softmax(wf.matmul(q, k, transpose_b=True) / 4) @ k)
digest.update(attend(draw(3, 150, 20), draw(3, 300, 20)).numpy().tobytes())
for depth in 3, 32:
    x, w = wf.constant(draw(3, 30, 31, depth)), wf.constant(draw(3, 3, depth, 20))
    with wf.GradientTape() as tape:
        tape.watch([x, w])
        y = wf.nn.conv2d(x, w, 1, "SAME")
    for result in y, *tape.gradient(y, [x, w], y):
        digest.update(result.numpy().tobytes())
print(digest.hexdigest())
"""


def python(*arguments, **settings):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_any_number_of_threads_gives_the_same_bits():
    assert len({python("-c", DIGEST, WEIRFLOW_NUM_THREADS=count) for count in "125"}) == 1
