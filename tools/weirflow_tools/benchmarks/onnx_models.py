"""ONNX models under weirflow and under ONNX Runtime: time and peak memory, as ratios.

    python -m weirflow_tools.benchmarks.onnx_models resnet18.onnx minilm.onnx \\
        --size sequence_length=128 --size batch_size=1,8

Each runtime gets a fresh process, and the two take turns. `--peer` is a Python that has ONNX
Runtime, if this one does not. It runs this file by its path, which therefore imports weirflow late.
"""

from __future__ import annotations

import argparse
import importlib
import itertools
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Feeds = dict[str, np.ndarray]
SECONDS = 1.5  # Of runs in each process: long enough for the compiler tier to start, if it will.


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--peer", default=sys.executable, metavar="PYTHON")
    parser.add_argument(
        "--size", action="append", default=[], metavar="NAME=N[,N...]", help="of a named dim"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=2, help="processes for each runtime")
    arguments = parser.parse_args()
    choices = {
        name: [int(size) for size in sizes.split(",")]
        for name, _, sizes in (x.rpartition("=") for x in arguments.size)
    }
    print(
        f"{'weirflow / ONNX Runtime':32} {'run, ms':>24} {'start, ms':>24} {'peak, MB':>24}  error"
    )
    for model in arguments.models:
        for feeds in _random_feeds(model, choices):
            shape = "x".join(str(size) for x in list(feeds.values())[:1] for size in x.shape)
            print(f"{f'{model.stem} {shape}':32}", _compare(model, feeds, arguments), flush=True)
    return 0


def _compare(model: Path, feeds: Feeds, arguments: argparse.Namespace) -> str:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "feeds.npz"), **feeds)  # type: ignore[arg-type]
        rounds = [
            [
                _spawn(python, runtime, model, folder, arguments.threads)
                for python, runtime in ((sys.executable, "ours"), (arguments.peer, "theirs"))
            ]
            for _ in range(arguments.rounds)
        ]
        results = [np.load(Path(folder, f"{runtime}.npy")) for runtime in ("ours", "theirs")]
    cells = [f"{a:.1f} / {b:.1f} = {a / b:.2f}" for a, b in np.min(rounds, 0).T]
    error = np.abs(np.subtract(*results, dtype=float)).max()
    return " ".join([f"{cell:>24}" for cell in cells]) + f"  {error:.1e}"


def _random_feeds(model: Path, choices: dict[str, list[int]]) -> Iterator[Feeds]:
    """For each choice of sizes: normal floats, and integers that are all 1. Any other open size is
    1 on the first axis, else 64."""
    import weirflow as wf

    random, ports = np.random.default_rng(0), wf.onnx.load(model).inputs
    names = [name for name in choices if any(name in (port.shape or ()) for port in ports)]
    for chosen in itertools.product(*[choices[name] for name in names]):
        sizes, feeds = dict(zip(names, chosen, strict=True)), {}
        for port in ports:
            shape = [
                size if isinstance(size, int) else sizes.get(size or "", 64 if axis else 1)
                for axis, size in enumerate(port.shape or ())
            ]
            dtype = port.dtype or wf.float32
            values = random.normal(size=shape) if dtype.is_floating else np.ones(shape)
            feeds[port.name] = values.astype(dtype.as_numpy_dtype)
        yield feeds


def _spawn(python: str, runtime: str, model: Path, folder: str, threads: int) -> list[float]:
    command = [python, "-P", __file__, "--measure", runtime, str(model), folder, str(threads)]
    environment = os.environ | {"WEIRFLOW_NUM_THREADS": str(threads)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{python} failed on {model}:\n{done.stderr}")
    return json.loads(done.stdout)


def _ours(model: str, threads: int) -> Callable[[Feeds], Any]:
    import weirflow as wf

    loaded = wf.onnx.load(model)
    return lambda feeds: [result.numpy() for result in wf.nest.flatten(loaded(feeds))]


def _theirs(model: str, threads: int) -> Callable[[Feeds], Any]:
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(model, options)
    return lambda feeds: session.run(None, feeds)


def _measure(runtime: str, model: str, folder: str, threads: str) -> None:
    """Print the median run, the time from the import to the first result, and the peak memory."""
    feeds = dict(np.load(Path(folder, "feeds.npz")))
    clock = time.process_time if threads == "1" else time.perf_counter  # The former is steadier.
    marks = [clock()]
    run = (_ours if runtime == "ours" else _theirs)(model, int(threads))
    while len(marks) < 8 or marks[-1] - marks[1] < SECONDS:
        results = run(feeds)
        marks.append(clock())
    np.save(Path(folder, f"{runtime}.npy"), results[0])
    start, *runs = np.diff(marks) * 1e3
    print(json.dumps([np.median(runs), start, _peak_megabytes()]))


def _peak_megabytes() -> float:
    if sys.platform == "linux":  # Its `ru_maxrss` would count the parent's memory too.
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        _measure(*sys.argv[2:])
    else:
        sys.exit(main())
