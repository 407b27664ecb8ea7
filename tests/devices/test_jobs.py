"""Programs under `mpiexec`."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "docs" / "examples" / "mpi"
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
CHECKS = re.findall(r"@check\ndef (\w+)", (HERE / "on_three_tasks.py").read_text())

needs_mpi = pytest.mark.skipif(
    not MPIEXEC or not importlib.util.find_spec("mpi4py"), reason="mpiexec or mpi4py is missing"
)


def run(*command, **variables):
    path = os.pathsep.join([str(HERE.parent), *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "WEIRFLOW_NUM_THREADS": "1"} | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def job(tasks, *arguments, **variables):
    return run(MPIEXEC, "-n", str(tasks), sys.executable, *arguments, **variables)


@pytest.fixture(scope="module")
def three_tasks(tmp_path_factory):
    return job(3, HERE / "on_three_tasks.py", tmp_path_factory.mktemp("shared"))


@needs_mpi
@pytest.mark.parametrize("check", CHECKS)
def test_on_three_tasks(three_tasks, check):
    assert three_tasks.stdout.split().count(check) == 3, three_tasks.stderr


@needs_mpi
def test_random_programs_scattered_over_three_tasks():
    done = job(3, "-m", "random_programs.scattering", "100", "112")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("programs agree") == 3


@pytest.mark.parametrize("tasks", [1, pytest.param(3, marks=needs_mpi)])
@pytest.mark.parametrize(("example", "goal"), [("data_parallel", 0.1), ("stacked_rnn", 0.05)])
def test_the_examples_learn(example, goal, tasks):
    script = EXAMPLES / f"{example}.py"
    done = job(tasks, script) if tasks > 1 else run(sys.executable, script)
    assert done.returncode == 0, done.stderr
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", done.stdout)]
    assert losses[-1] < min(goal, losses[0])


HALTS = """
import os, signal, weirflow as wf
wf.distribute.all_reduce(1)
if wf.distribute.task_index():
    os.kill(os.getpid(), signal.{})
wf.distribute.all_reduce(1)
print("survived")
"""


@needs_mpi
def test_a_killed_task_ends_the_job():
    done = job(2, "-c", HALTS.format("SIGKILL"))
    assert done.returncode != 0
    assert "survived" not in done.stdout


@needs_mpi
def test_a_silent_task_ends_the_job():
    script = HALTS.format("SIGSTOP").replace(
        "if wf", "os.environ['WEIRFLOW_MPI_TIMEOUT'] = '1'\nif wf"
    )
    done = job(2, "-c", script)
    assert done.returncode != 0
    assert "DeadlineExceededError: Task 0 has waited 1 s for task 1" in done.stderr


OVER_THE_CABLE = """
import numpy as np, weirflow as wf
ours = np.full(10**6, wf.distribute.task_index() + 1, np.float32)
assert np.all(wf.distribute.all_reduce(ours) == 3)
received = next(line for line in open("/proc/self/net/dev") if "cable" in line).split(":")[1]
assert int(received.split()[0]) > ours.nbytes, received
print("crossed")
"""


@needs_mpi
def test_tasks_in_separate_network_namespaces_talk_over_tcp():
    if not all(map(shutil.which, ["unshare", "nsenter", "ip"])):
        pytest.skip("unshare, nsenter or ip is missing")
    if "HYDRA" not in run(MPIEXEC, "--version").stdout:
        pytest.skip("the settings that force TCP are MPICH's")
    if run("unshare", "-rn", "true").returncode:
        pytest.skip("this user may not make network namespaces")
    script = HERE / "two_namespaces.sh"
    done = run("unshare", "-rn", "sh", script, MPIEXEC, sys.executable, "-c", OVER_THE_CABLE)
    if done.returncode == 77:
        pytest.skip(f"network namespaces cannot be joined here: {done.stderr.strip()}")
    assert done.stdout.count("crossed") == 2, done.stderr


def test_a_job_without_mpi4py_says_what_to_install():
    script = "import sys; sys.modules['mpi4py'] = None; import weirflow as wf; wf.device('/task:1')"
    assert "weirflow[mpi]" in run(sys.executable, "-c", script, PMI_SIZE="2").stderr
