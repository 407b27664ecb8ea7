import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
import scipy.stats

import weirflow as wf
from weirflow.extend import ops

N = 40_000
SEED = [3, 4]


def follows(draws, distribution):
    return scipy.stats.kstest(np.asarray(draws, np.float64), distribution.cdf).pvalue > 1e-4


def test_philox_gives_its_published_answer():
    words = wf.random.stateless_uniform([4], [0, 0], None, None, wf.uint32)
    assert words.numpy().tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize("dtype", [wf.float32, wf.float64])
def test_continuous_distributions(dtype):
    random, stats = wf.random, scipy.stats
    assert follows(random.stateless_uniform([N], SEED, -1, 3, dtype), stats.uniform(-1, 4))
    assert follows(random.stateless_normal([N], SEED, 5, 2, dtype), stats.norm(5, 2))
    assert follows(
        random.stateless_truncated_normal([N], SEED, dtype=dtype), stats.truncnorm(-2, 2)
    )
    assert follows(random.stateless_gamma([N], SEED, 0.7, 2, dtype), stats.gamma(0.7, scale=0.5))


@pytest.mark.parametrize("bounds", [(-1, 3), (6, np.inf), (-np.inf, -50), (-np.inf, np.inf)])
def test_normal_between_bounds(bounds):
    draws = wf.random.stateless_parameterized_truncated_normal([3000], SEED, 0.0, 1.0, *bounds)
    assert follows(draws, scipy.stats.truncnorm(*bounds))


def test_neighbouring_normals_are_independent():
    x, y = wf.random.stateless_normal([N, 2], SEED).numpy().T
    assert follows(np.arctan2(y, x), scipy.stats.uniform(-np.pi, 2 * np.pi))
    assert follows(x * x + y * y, scipy.stats.chi2(2))


@pytest.mark.parametrize("dtype", [wf.float16, wf.bfloat16])
def test_short_uniform_floats_stay_below_one(dtype):
    assert wf.random.stateless_uniform([N], SEED, dtype=dtype).numpy().max() < 1


def test_counts():
    assert np.mean(wf.random.stateless_poisson([N], SEED, 4.0)) == pytest.approx(4, abs=0.06)
    assert np.mean(wf.random.stateless_binomial([N], SEED, 10, 0.3)) == pytest.approx(3, abs=0.05)
    assert wf.random.poisson([5], [[1.0, 2.0]]).shape == [5, 1, 2]
    assert wf.random.gamma([5], [1.0, 2.0], [[1.0], [2.0], [3.0]]).shape == [5, 3, 2]


def test_categories():
    draws = wf.random.stateless_categorical([[0, -np.inf, np.log(3)]], N, SEED).numpy()
    np.testing.assert_allclose(np.bincount(draws[0]) / N, [0.25, 0, 0.75], atol=0.015)


def test_every_order_is_as_likely():
    orders = [ops.StatelessRandomPermutation(3, [1, i]).numpy() for i in range(1200)]
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 6 and scipy.stats.chisquare(counts).pvalue > 1e-4


def test_shuffle_has_a_gradient():
    x = wf.range(6.0)
    with wf.GradientTape() as tape:
        tape.watch(x)
        y = wf.random.shuffle(x) ** 2
    np.testing.assert_array_equal(wf.convert_to_tensor(tape.gradient(y, x)), 2 * x)


@pytest.mark.parametrize("alpha", [0.05, 1.0, 30.0, 2e5])
def test_gamma_gradient_keeps_the_quantile(alpha):
    a = wf.fill([50], np.float64(alpha))
    with wf.GradientTape() as tape:
        tape.watch(a)
        x = wf.random.stateless_gamma([50], SEED, a, dtype=wf.float64)
    level, step = scipy.special.gammainc(alpha, x.numpy()), alpha * 1e-6
    ahead, behind = (scipy.special.gammaincinv(alpha + h, level) for h in (step, -step))
    np.testing.assert_allclose(tape.gradient(x, a), (ahead - behind) / (2 * step), rtol=1e-4)


def test_bits_depend_on_neither_threads_nor_instructions():
    program = (
        "import weirflow as wf, zlib;"
        "print(zlib.crc32(wf.random.stateless_truncated_normal([300001], [1, 2]).numpy()),"
        "zlib.crc32(wf.random.stateless_categorical(wf.ones([301, 500]), 3, [1, 2]).numpy()))"
    )
    settings = [
        {"WEIRFLOW_NUM_THREADS": "1", "WEIRFLOW_ISA": "base"},
        {"WEIRFLOW_NUM_THREADS": "3"},
    ]
    one, other = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | setting)
        for setting in settings
    )
    assert one == other


def test_derived_seeds_differ():
    seeds = [*wf.random.split(SEED, 3), wf.random.fold_in(SEED, 0), wf.random.fold_in(SEED, 1)]
    assert len({float(wf.random.stateless_normal([], seed)) for seed in seeds}) == 5


def test_key_and_counter_stand_for_the_seed():
    key, counter = ops.StatelessRandomGetKeyCounter([-5, 6])
    keyed = ops.StatelessRandomNormalV2([4], key, counter, 1)
    np.testing.assert_array_equal(keyed, wf.random.stateless_normal([4], [-5, 6]))


def test_refusals():
    with pytest.raises(ValueError, match="both minval and maxval"):
        wf.random.uniform([2], dtype=wf.int32)
    with pytest.raises(ValueError, match="philox"):
        wf.random.stateless_normal([2], SEED, alg="threefry")
    with pytest.raises(ValueError, match="three integers"):
        wf.random.Generator.from_state([1, 2], "philox")


def test_generator_draws_alike_eagerly_and_traced():
    one, other = wf.random.Generator.from_seed(7), wf.random.Generator.from_seed(7)
    traced = wf.function(lambda: other.uniform([4]))
    draws = [one.uniform([4]).numpy() for _ in range(3)]
    np.testing.assert_array_equal([traced() for _ in range(3)], draws)
    one.reset_from_seed(7)
    one.skip(2)
    np.testing.assert_array_equal(wf.random.Generator(copy_from=one).uniform([4]), draws[2])


def test_generators_of_nearby_seeds_share_nothing():
    generators = [wf.random.Generator.from_seed(seed) for seed in (1, 2, 2**64 + 1, [1, 0, 1])]
    generators = [*generators[:3], *generators[3].split(2)]
    assert len({int(g.uniform_full_int([])) for g in generators for _ in range(4)}) == 20


def test_a_generators_draws_survive_saving_and_export(tmp_path):
    wanted = wf.random.Generator.from_seed(3)
    wanted = [wanted.normal([2]).numpy() for _ in range(2)]
    model = wf.Module()
    model.generator = wf.random.Generator.from_seed(3)
    model.draw = wf.function(lambda: model.generator.normal([2]), input_signature=[])
    wf.saved_model.save(model, tmp_path)
    loaded = wf.saved_model.load(tmp_path)
    np.testing.assert_array_equal([loaded.draw(), loaded.draw()], wanted)

    with wf.Graph().as_default() as graph:
        generator = wf.random.Generator.from_seed(3)
        draw, start = generator.normal([2]), generator.state.initializer
    exported = graph.as_graph_def()
    assert not [node.op for node in exported.node if node.op.startswith("_")]
    with wf.compat.v1.Session(graph=wf.Graph()) as session:
        wf.import_graph_def(exported, name="")
        session.run(start.name)
        np.testing.assert_array_equal([session.run(draw.name) for _ in range(2)], wanted)
