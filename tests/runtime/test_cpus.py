import os

import pytest

from weirflow.runtime import cpus


def quotas_in(folder, membership, files):
    for name, text in {**files, "membership": membership}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return sorted(cpus.quotas(str(folder), str(folder / "membership")))


@pytest.mark.parametrize(
    ("limit", "cores"),
    [
        ("200000 100000\n", [2]),
        ("150000 100000\n", [2]),
        ("1000 100000\n", [1]),
        ("max 100000\n", []),
        ("100000 0\n", []),
        ("nonsense", []),
    ],
)
def test_the_quota_of_a_container(tmp_path, limit, cores):
    assert quotas_in(tmp_path, "0::/\n", {"cpu.max": limit}) == cores


def test_every_enclosing_group_counts_and_no_other(tmp_path):
    files = {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000", "c/cpu.max": "1 1"}
    assert quotas_in(tmp_path, "0::/a/b\n", files) == [3, 8]


@pytest.mark.parametrize(("quota", "cores"), [("400000\n", [4]), ("-1\n", [])])
def test_the_older_control_groups(tmp_path, quota, cores):
    files = {"cpu/job/cpu.cfs_quota_us": quota, "cpu/job/cpu.cfs_period_us": "100000\n"}
    assert quotas_in(tmp_path, "4:cpu,cpuacct:/job\n3:memory:/other\n", files) == cores


def test_a_system_without_control_groups(tmp_path):
    assert list(cpus.quotas(str(tmp_path), str(tmp_path / "missing"))) == []


@pytest.mark.parametrize(
    ("setting", "quotas", "threads"),
    [("", [], 6), ("0", [], 6), ("", [9, 4], 4), (" 12 ", [4], 12)],
)
def test_the_default_is_the_setting_or_the_tightest_limit(monkeypatch, setting, quotas, threads):
    monkeypatch.setenv("WEIRFLOW_NUM_THREADS", setting)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setattr(cpus, "quotas", lambda: quotas)
    assert cpus.default_threads() == threads


@pytest.mark.parametrize("setting", ["-1", "two", "1.5"])
def test_a_setting_that_is_no_count_is_refused(monkeypatch, setting):
    monkeypatch.setenv("WEIRFLOW_NUM_THREADS", setting)
    with pytest.raises(ValueError, match="WEIRFLOW_NUM_THREADS"):
        cpus.default_threads()
