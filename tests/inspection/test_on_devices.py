"""Profiles and checks of a loop that spans two devices."""

import pytest

import weirflow as wf
from chrome_traces import events_of


@pytest.fixture
def descent(executor):
    """A session, and a tensor that it computes from the feed "x:0"."""

    def step(i, x):
        with wf.device("/cpu:1"):
            x = wf.cumsum(wf.sqrt(x), name="far")
        with wf.device("/cpu:0"):
            return i + 1, wf.cumsum(x, name="near") - 1

    with wf.Graph().as_default() as graph:
        x = wf.compat.v1.placeholder(wf.float32, [1], name="x")
        _, y = wf.while_loop(lambda i, x: i < 4, step, (0, x))
    config = wf.compat.v1.ConfigProto(device_count={"CPU": 2})
    with wf.compat.v1.Session(graph=graph, config=config) as session:
        yield session, y


def test_the_trace_has_devices_and_iterations(descent, tmp_path):
    session, y = descent
    with wf.profile() as profile:
        session.run(y, {"x:0": [1e9]})
    events = events_of(profile, tmp_path)
    devices = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    sums = [e for e in events if e["name"] == "Cumsum"]
    assert [(e["args"]["node"], devices[e["pid"]], e["args"]["iteration"]) for e in sums] == [
        (*place, str(i)) for i in range(4) for place in [("far", "CPU:1"), ("near", "CPU:0")]
    ]
    assert '"time":[4,' in wf.show(session.graph, profile=profile).html
    assert "as if on one device" in wf.show(session.graph, y).html


def test_the_check_names_the_iteration(descent):
    session, y = descent
    wf.debugging.enable_check_numerics()
    try:
        with pytest.raises(wf.errors.InvalidArgumentError, match="in iteration 3: Sqrt gave NaN"):
            session.run(y, {"x:0": [16]})
    finally:
        wf.debugging.disable_check_numerics()
