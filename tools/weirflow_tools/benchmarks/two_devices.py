"""The cost of an iteration of a loop whose body goes to a second device and back.

    python -m weirflow_tools.benchmarks.two_devices [--peer-python PYTHON_WITH_TENSORFLOW]

TensorFlow runs the same program, with each of its two forms of control flow.
"""

from __future__ import annotations

import argparse
import importlib
import subprocess
import sys
import time
from typing import Any

ITERATIONS = 20_000


def seconds_an_iteration(tf: Any) -> float:
    config = tf.compat.v1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:

        def step(i: Any, x: Any) -> Any:
            with tf.device("/cpu:1"):
                far = x * 0.5
            return i + 1, far + 1.0

        with tf.device("/cpu:0"):
            count = tf.compat.v1.placeholder(tf.int32, [])
            result = tf.while_loop(lambda i, _: i < count, step, (0, tf.zeros([8])))[1]
        times = []
        for _ in range(7):
            start = time.perf_counter()
            assert session.run(result, {count: ITERATIONS})[0] == 2
            times.append(time.perf_counter() - start)
    return min(times) / ITERATIONS


def tensorflows_best() -> float:
    tf, times = importlib.import_module("tensorflow"), []
    for choose in (tf.compat.v1.enable_control_flow_v2, tf.compat.v1.disable_control_flow_v2):
        choose()
        times.append(seconds_an_iteration(tf))
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        return print(tensorflows_best())
    ours = seconds_an_iteration(importlib.import_module("weirflow"))
    print(f"weirflow:   {ours * 1e6:6.2f} us an iteration")
    if options.peer_python:
        done = subprocess.run(
            [options.peer_python, "-P", __file__, "--as-peer"], capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        theirs = float(done.stdout.split()[-1])
        print(f"TensorFlow: {theirs * 1e6:6.2f} us an iteration, {theirs / ours:.1f} times as long")


if __name__ == "__main__":
    main()
