"""The ways to ask for a device. TensorFlow gives the same answers."""

import pytest

import weirflow as wf

v1 = wf.compat.v1


def test_a_spec_is_a_name_field_by_field():
    spec = wf.DeviceSpec.from_string("/job:a-b/task:01/cpu:2")
    assert spec == wf.DeviceSpec(job="a-b", task=1, device_type="cpu", device_index=2)
    assert spec.replace(job=None).to_string() == "/task:1/device:CPU:2"
    merged = spec.make_merged_spec(wf.DeviceSpec(device_type="GPU", replica=0))
    assert merged.to_string() == "/job:a-b/replica:0/task:1/device:GPU:2"
    assert wf.DeviceSpec.from_string("/device:GPU:*").to_string() == "/device:GPU:*"
    assert wf.DeviceSpec(device_index=1).to_string() == ""
    with wf.Graph().as_default(), wf.device(spec):
        assert wf.constant(1).device == "/job:a-b/task:1/device:CPU:2"


def test_a_device_function_chooses_for_each_node():
    def choose(node):
        return "/cpu:1" if node.type in ("VarHandleOp", "Sin") else node.device

    with wf.Graph().as_default(), wf.device("/task:1/cpu:0"), v1.device(choose):
        x = v1.Variable(1.0)
        assert (x.device, wf.cos(x).device) == ("/task:1/device:CPU:1", "/task:1/device:CPU:0")
        with wf.device("/cpu:2"):
            assert (wf.sin(x).device[-1], wf.cos(x).device[-1]) == ("1", "2")
        with wf.device(None):
            assert wf.sin(x).device == ""
        inner = []
        wf.cond(x > 0, lambda: inner.append(wf.sin(x)) or inner[0], lambda: 0.0)
        assert inner[0].device == "/task:1/device:CPU:1"
        with v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
            session.run(x.initializer)
            assert session.run(wf.sin(x) * 0 + x) == 1


def test_a_device_function_is_checked():
    @wf.function
    def f(x):
        with v1.device(lambda _: "/cpu:7"):
            return -x

    with pytest.raises(wf.errors.InvalidArgumentError, match="CPU:7, which does not exist"):
        f(wf.constant(1))
    with pytest.raises(TypeError, match="needs a graph"):
        v1.device(lambda _: "/cpu:0")


def test_colocation_overrides_blocks_inside_and_outside():
    with wf.Graph().as_default() as graph:
        free = wf.constant(1)
        with wf.device("/cpu:1"):
            placed = wf.constant(1)
        with wf.device("/task:1/cpu:2"):
            with v1.colocate_with(placed), wf.device("/cpu:0"):
                assert (free + 1).device == "/device:CPU:1"
            with graph.colocate_with(free.op):
                assert (placed + 1).device == ""
