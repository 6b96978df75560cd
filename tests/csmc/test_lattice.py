"""Conditional SMC on a lattice: which models it takes, and that it gets them right."""

import math

import numpy as np
import pytest
from scipy import stats

from ppl import condition, factor, infer, kernels, model, observe, record, sample, score
from ppl.backends.native.tables.kernels import compiled
from ppl.backends.native.tables.pointers import Pointer
from ppl.dist import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Choice,
    Dirichlet,
    Gamma,
    Normal,
    Poisson,
    Uniform,
)
from ppl.examples import tracker
from ppl.examples.kalman import kalman
from ppl.kernels import indices, offspring
from ppl.kernels.chooser import Chooser
from ppl.numerics.streams import Stream
from tests.csmc.test_paths import YS, assert_near

on_lattices = pytest.mark.usefixtures("only_lattices")
WALK = kalman(YS, first_mean=0, first_cov=1, motion=1, motion_cov=1, sensor=1, sensor_cov=1)


def by_csmc(m, particles=5, draws=6_000, **options):
    return infer.csmc(m, particles, draws=draws, chains=1, seed=1, backend="native", **options)


def by_kernel(m, particles=5, draws=6_000):
    kernel = kernels.conditional_smc(particles)
    return infer.mh(m, draws, warmup=50, chains=1, kernel=kernel, seed=1, backend="native")


def assert_smoothed(post, means, sds):
    assert_near(post.mean("x"), means, sds, post.bulk_ess("x"))
    assert_near(post.sd("x"), sds, 1.5 * np.asarray(sds), post.bulk_ess("x"))


@model
def listed(ys):
    xs = [0.0]
    for y in ys:
        xs.append((yield from sample(Normal(xs[-1], 1.0), "x")))
        yield from observe(Normal(xs[-1], 1.0), y)
    return xs[1:]


@model
def one_step(x, y):
    x = yield from sample(Normal(x, 1.0), "x", proposal=Normal((x + y) / 2, 0.9))
    yield from observe(Normal(x, math.sqrt(2)), y)
    yield from observe(Normal(x, math.sqrt(2)), y)
    return x


@model
def guided_by_a_sub_model(ys):
    yield from score(2)
    x = 0.0
    for y in ys:
        x = yield from one_step(x, y)


@model
def in_two_halves(ys):
    x = 0.0
    for y in ys:
        for _ in range(2):
            x = yield from sample(Normal(x, math.sqrt(0.5)))
        yield from record("x", x)
        yield from factor(-0.5 * (x - y) ** 2 - 3e7)


@on_lattices
@pytest.mark.parametrize("run", [by_csmc, by_kernel])
@pytest.mark.parametrize("of", [listed, guided_by_a_sub_model, in_two_halves])
def test_one_random_walk_written_in_several_ways(of, run):
    assert_smoothed(run(of(YS)), WALK.means[:, 0], WALK.sds[:, 0])


@on_lattices
@pytest.mark.parametrize("scheme", offspring.SCHEMES)
@pytest.mark.parametrize("particles", [8, 9, 16, 17, 100])
def test_sizes_on_each_side_of_a_row_of_lanes(particles, scheme):
    post = by_csmc(listed(YS), particles, 3_000, resampling=scheme)
    assert_smoothed(post, WALK.means[:, 0], WALK.sds[:, 0])
    assert np.array_equal(post.values, post["x"])


@on_lattices
@pytest.mark.parametrize("run", [by_csmc, by_kernel])
def test_a_state_that_is_an_array(run):
    readings = tracker.simulated(6)
    post, truth = run(tracker.track(readings), 20), tracker.exact(readings)
    assert_near(post.mean(), truth.means[-1], truth.sds[-1], post.bulk_ess())
    assert_near(post.sd(), truth.sds[-1], truth.sds[-1], post.bulk_ess())


@model
def weather(wet):
    today, rainy_days = "dry", 0
    for seen in wet:
        today = yield from sample(Choice(["dry", "rain"], [3, 1] if today == "dry" else [1, 2]))
        if today == "rain":
            rainy_days += 1
            yield from observe(Bernoulli(0.8), seen)
        else:
            yield from observe(Bernoulli(0.3), seen)
    return rainy_days


@model
def survivors(counts):
    alive = 4
    for count in counts:
        alive = yield from sample(Binomial(alive, 0.8))
        yield from condition(alive >= count)
        if count:
            yield from observe(Poisson(alive + 0.5), count)
    return alive


@on_lattices
@pytest.mark.parametrize("run", [by_csmc, by_kernel])
@pytest.mark.parametrize(
    "m", [weather([True, False, True, True]), survivors([3, 0, 2, 1])], ids=repr
)
def test_discrete_states_branches_and_deaths(m, run):
    post, truth = run(m, 3, 20_000), infer.exact(m)
    for value in truth.values:
        assert_near(post.prob(value), float(truth.prob(value)), 0.5, post.bulk_ess())


@model
def bounded():
    rate = yield from sample(Gamma(2.0, rate=1.0), "rate")
    yield from observe(Poisson(rate), 5)
    chances = yield from sample(Beta(np.array([1.0, 2.0]), 3.0), "chances")
    yield from observe(Binomial(4, chances[0]), 3)
    shares = yield from sample(Dirichlet([1.0, 1.0, 2.0]), "shares")
    yield from observe(Categorical(shares), 0)


@on_lattices
@pytest.mark.parametrize("run", [by_csmc, by_kernel])
def test_values_that_are_not_their_own_coordinates(run):
    post = run(bounded())
    assert_near(post.mean("rate"), 3.5, math.sqrt(7) / 2, post.bulk_ess("rate"))
    assert_near(post.mean("chances"), [0.5, 0.4], 0.2, post.bulk_ess("chances"))
    assert_near(post.mean("shares"), [0.4, 0.2, 0.4], 0.2, post.bulk_ess("shares"))


@model
def drifting(ys):
    drift = yield from sample(Normal(0.0, 0.5), "drift")
    x = 0.0
    for y in ys:
        x = yield from sample(Normal(x + drift, 1.0), "x")
        yield from observe(Normal(x, 1.0), y)


def drift_given(ys):
    times = np.arange(1.0, len(ys) + 1)
    noise = np.minimum.outer(times, times) + np.eye(len(ys))
    precision = 4 + times @ np.linalg.solve(noise, times)
    return times @ np.linalg.solve(noise, ys) / precision, precision**-0.5


@on_lattices
def test_particle_gibbs_holds_its_parameters():
    post = infer.particle_gibbs(drifting(YS), ["drift"], chains=1, draws=3_000, seed=1)
    mean, sd = drift_given(YS)
    assert_near([post.mean("drift"), post.sd("drift")], [mean, sd], sd, post.bulk_ess("drift"))


@pytest.mark.parametrize("run", [by_csmc, by_kernel])
def test_a_parameter_that_is_not_held_is_left_to_the_table(run):
    post, (mean, sd) = run(drifting(YS[:5])), drift_given(YS[:5])
    assert_near([post.mean("drift"), post.sd("drift")], [mean, sd], sd, post.bulk_ess("drift"))


@model
def within_reach(y):
    first = yield from sample(Uniform(0.0, 1.0), "first")
    yield from score(1)
    second = yield from sample(Uniform(0.0, first), "second")
    yield from observe(Normal(second, 0.2), y)


@pytest.mark.parametrize("run", [by_csmc, by_kernel])
def test_bounds_that_depend_on_the_past(run):
    grid = np.linspace(0, 1, 20_001)[1:]
    weights = (stats.norm.cdf(grid, 0.6, 0.2) - stats.norm.cdf(0, 0.6, 0.2)) / grid
    post = run(within_reach(0.6), 3, 20_000)
    assert_near(post.mean("first"), np.average(grid, weights=weights), 0.25, post.bulk_ess("first"))


@pytest.mark.filterwarnings("ignore::ppl.InferenceWarning")
def test_a_fixed_site_keeps_its_value_when_its_bounds_move():
    kernel = kernels.conditional_smc(4, fixed=["second"])
    post = infer.mh(within_reach(0.6), 200, chains=1, kernel=kernel, seed=1, backend="native")
    assert len(set(post["second"])) == 1 < len(set(post["first"]))


@model
def rarely_remembering():
    memory = 0
    for _ in range(3):
        x = yield from sample(Categorical([0.6, 0.399, 0.001]))
        memory = memory + 1 if x == 2 else 0
        yield from score(1 + x + 50 * memory)
    return memory


@pytest.mark.parametrize("run", [by_csmc, by_kernel])
def test_the_table_takes_over_in_mid_chain(run):
    post, truth = run(rarely_remembering(), 3, 30_000), infer.exact(rarely_remembering())
    assert len(post.values) == 30_000
    assert_near(post.mean(), truth.mean(), truth.sd(), post.bulk_ess())


@on_lattices
@pytest.mark.filterwarnings("ignore::ppl.InferenceWarning")
def test_an_extended_chain_is_the_longer_chain():
    short, long = (by_csmc(listed(YS), draws=draws) for draws in (100, 700))
    assert np.array_equal(short.extended(600)["x"], long["x"])
    assert np.array_equal(short["x"], long["x"][:100])


@model
def seldom_switching():
    switched = False
    for y in (1.0, 2.0, 2.0):
        now = yield from sample(Bernoulli(0.0003), "now")
        switched = switched or now
        yield from observe(Normal(1.0 if switched else 0.0, 1), y)
    return switched


@pytest.mark.filterwarnings("ignore::ppl.InferenceWarning")
def test_a_chain_can_be_extended_again_after_the_table_took_over():
    short, long = (by_csmc(seldom_switching(), 2, draws, warmup=5) for draws in (20, 20_000))
    for _ in range(2):
        assert np.array_equal(short.extended(19_980)["now"], long["now"])


def scanned(chooser, weights, count, skipped, points, out):
    total = indices.sum_except(weights, count, skipped)
    drawn = indices.draw_except(chooser, weights, count, skipped, total)
    last = offspring.accumulate(weights, count)
    offspring.descend(chooser, weights, count, points, skipped, 7, out)
    return total, drawn, last


@pytest.mark.parametrize("count", [2, 3, 7, 8, 9, 16, 31, 200])
def test_vector_scans_agree_with_their_loops(count):
    rng = np.random.default_rng(count)
    for trial in range(40):
        weights = rng.exponential(size=count + 8) * (rng.uniform(size=count + 8) < 0.6)
        weights[rng.permutation(count)[:2]] = 1.0
        total, skipped = weights[:count].sum(), trial % count if trial % 2 else offspring.NOBODY
        # The last point lies beyond the total, as rounding may put it.
        points = [(0.0, 0.0, total), (total / count, total / count, 0.0)][trial % 4 // 2]
        edges, state, found = weights.copy(), np.array([trial]), np.zeros(count + 8, np.int64)
        state, memory = (array.data.cast("B").cast("q") for array in (state, found))
        given = Pointer(state), Pointer(edges.data), count, skipped, points, Pointer(memory)
        results = compiled(scanned)(given)

        stream, expected = Stream(trial), [0] * count
        assert results == pytest.approx(
            scanned(Chooser(stream), weights, count, skipped, points, expected)
        )
        assert edges[:count] == pytest.approx(weights[:count])
        assert found[:count].tolist() == expected


@model
def sharp(ys, offset):
    x = 0.0
    for y in ys:
        x = yield from sample(Normal(x, 0.02), "x", proposal=Normal(y, 1.0))
        yield from factor(offset)


@on_lattices
@pytest.mark.parametrize("offset", [0.0, 900.0, -900.0])
def test_log_weights_hundreds_apart(offset):
    post = by_csmc(sharp([0.0] * 3, offset), 40, 10_000)
    assert_smoothed(post, [0.0] * 3, 0.02 * np.sqrt([1, 2, 3]))
