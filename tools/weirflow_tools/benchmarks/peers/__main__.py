"""Times each workload on each runtime, in a fresh process, and compares their results.

    python -m weirflow_tools.benchmarks.peers [WORKLOAD ...] --peer-python PEERS/bin/python

"warm" is the median call once it has settled. "cold" runs from before the runtime's import to the
first result. Each is the best of the rounds. The lead is the fastest peer's time over weirflow's.
With --gpu, inputs and results are on the first GPU, each call waits for it, and none uses TF32.
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from weirflow_tools.benchmarks.peers.runtimes import RUNTIMES
from weirflow_tools.benchmarks.peers.workloads import ON_A_CPU, ON_A_GPU, WORKLOADS

PEERS = [name for name in RUNTIMES if name != "weirflow"]


def measure(python: str, runtime: str, workload: str, device: str) -> dict[str, Any] | None:
    command = [python, str(Path(__file__).with_name("worker.py")), runtime, workload, device]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    if child.returncode:
        lines = child.stderr.splitlines()[-20 if runtime == "weirflow" else -1 :]
        print(f"{workload} on {runtime}:", "\n".join(lines), file=sys.stderr)
        return None
    return dict(json.loads(child.stdout.splitlines()[-1]))


def runs_of(workload: str, options: argparse.Namespace) -> dict[str, list[dict[str, Any]]]:
    """Each runtime's runs that gave weirflow's results."""
    runs: dict[str, list[dict[str, Any]]] = {}
    expected = None
    for runtime in ["weirflow", *options.peers] * options.rounds:
        python = sys.executable if runtime == "weirflow" else options.peer_python
        if (run := measure(python, runtime, workload, "gpu" if options.gpu else "cpu")) is None:
            continue
        expected = expected or run["norms"]
        pairs = zip(run["norms"], expected, strict=True)
        if all(math.isclose(*pair, rel_tol=2e-3) for pair in pairs):
            runs.setdefault(runtime, []).append(run)
            print(f"    {runtime}: {run['warm'] * 1e3:.3g} ms", file=sys.stderr)
        else:
            print(f"{workload}: the results of {runtime} differ", file=sys.stderr)
    return runs


def print_table(figure: str, peers: list[str], results: dict[str, Any]) -> None:
    columns, leads = [*peers, "weirflow"], []
    print(f"\n| {figure}, ms | {' | '.join(columns)} | lead |")
    print("| --- |" + " ---: |" * (len(columns) + 1))
    for workload, runs in results.items():
        best = {name: min(run[figure] for run in each) for name, each in runs.items()}
        cells = [f"{float(f'{best[x] * 1e3:.3g}'):g}" if x in best else "-" for x in columns]
        rivals = [best[name] for name in peers if name in best]
        leads.append(min(rivals) / best["weirflow"] if rivals and "weirflow" in best else math.nan)
        print(f"| `{workload}` | {' | '.join(cells)} | {leads[-1]:.2f}× |")
    print(f"\nGeometric mean of the leads: {statistics.geometric_mean(leads):.2f}×")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--gpu", action="store_true", help="for weirflow, JAX and PyTorch")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    results = {}
    for workload in options.workloads or (ON_A_GPU if options.gpu else ON_A_CPU):
        print(f"Timing {workload}", file=sys.stderr)
        results[workload] = runs_of(workload, options)
    for figure in ("warm", "cold"):
        print_table(figure, options.peers, results)


main()
