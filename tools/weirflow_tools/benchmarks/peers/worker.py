"""Runs one workload on one runtime. It is a script, so a peer's Python needs no weirflow."""

from __future__ import annotations

import json
import runpy
import statistics
import sys
import time
from pathlib import Path

import numpy as np

SPELL = 0.7  # Seconds. The first spell lets caches, thread pools and compilers settle.


def main(runtime: str, workload: str, device: str) -> None:
    runtimes = runpy.run_path(str(Path(__file__).with_name("runtimes.py")))["RUNTIMES"]
    workloads = runpy.run_path(str(Path(__file__).with_name("workloads.py")))["WORKLOADS"]
    program, arrays, is_traced = workloads[workload]()
    began = time.perf_counter()
    chosen = runtimes[runtime]()
    prepare = chosen.prepare_on_gpu if device == "gpu" else chosen.prepare
    call = prepare(program, arrays, is_traced)
    results = call()
    cold = time.perf_counter() - began
    batch = 100 if workload == "call" else 1  # Or the clock itself would count.
    for _ in range(2):
        times: list[float] = []
        until = time.perf_counter() + SPELL
        while len(times) < 3 or time.perf_counter() < until:
            began = time.perf_counter()
            for _ in range(batch):
                results = call()
            times.append((time.perf_counter() - began) / batch)
    results = [y.cpu() if hasattr(y, "cpu") else y for y in results]
    norms = [float(np.linalg.norm(np.asarray(result, np.float64))) for result in results]
    print(json.dumps({"warm": statistics.median(times), "cold": cold, "norms": norms}))


if __name__ == "__main__":
    main(*sys.argv[1:])
