import weirflow as wf
from weirflow.lowering.pipeline import compile_function
from weirflow.lowering.settings import override


def compiled_chain(length):
    def chain(x):
        for _ in range(length):
            x = -wf.sin(x)
        return x

    graph = wf.function(chain).get_concrete_function(wf.constant(0.5)).graph
    with override(executor="jit", optimize=True):
        return compile_function(graph, graph.outputs)


def test_a_long_fused_chain_counts_by_its_ops_and_stays_a_plan():
    assert compiled_chain(3).code is not None
    assert compiled_chain(1000).code is None
