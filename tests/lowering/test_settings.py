import pytest

import weirflow as wf
from weirflow.lowering.frame_layout import FrameExecutor
from weirflow.lowering.pipeline import compile_function
from weirflow.lowering.settings import current_settings, override


def test_the_environment_chooses_and_an_override_goes_before_it(monkeypatch):
    monkeypatch.setenv("WEIRFLOW_EXECUTOR", " Frames ")
    monkeypatch.setenv("WEIRFLOW_OPTIMIZE", "off")
    with override(executor="plan"):
        assert (current_settings().executor, current_settings().optimize) == ("plan", False)
    assert current_settings().executor == "frames"


@pytest.mark.parametrize("name", ["WEIRFLOW_EXECUTOR", "WEIRFLOW_OPTIMIZE"])
def test_a_misspelt_setting_is_refused(monkeypatch, name):
    monkeypatch.setenv(name, "fastest")
    with pytest.raises(ValueError, match=f"{name} must be"):
        wf.function(lambda x: -x)(wf.constant(1))


def test_the_setting_really_forces_the_tier(executor):
    double = wf.function(lambda x: wf.while_loop(lambda y: y < 9, lambda y: y * 2, x))
    graph = double.get_concrete_function(wf.constant(1)).graph
    executable = compile_function(graph, graph.outputs)
    assert isinstance(executable, FrameExecutor) == (executor == "frames")
    assert (getattr(executable, "code", None) is not None) == (executor == "jit")
    assert executable([wf.constant(1)]) == [16]
