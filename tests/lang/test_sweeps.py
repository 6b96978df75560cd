"""Sweeps and their shortcuts must do just what the generator does on the replay back end."""

import importlib.util
import math
import re
import warnings
from fractions import Fraction

import numpy as np
import pytest

from ppl import ModelError, dist, factor, infer, model, observe, record, sample
from ppl.backends.interpreted import Weigher
from ppl.dist import Bernoulli, Gamma, Normal, Poisson, Uniform
from ppl.dist.elementwise import is_scalar_family
from ppl.lang.addresses import Address
from ppl.lang.prepared import Prepared
from tests.lang.agreement import at_every_score

pytestmark = pytest.mark.filterwarnings("ignore::ppl.InferenceWarning")

# `p` is a probability, `r` is positive, and `n` is a count.
CALLS = [
    *(f"{name}(p, r)" for name in ("Normal", "Cauchy", "Laplace", "Logistic", "VonMises", "Beta")),
    *(f"{name}(r)" for name in ("Exponential", "HalfNormal", "HalfCauchy", "Poisson")),
    *(f"{name}(r, scale=p)" for name in ("Gamma", "InverseGamma", "Weibull")),
    "Normal(sd=r, mean=-p)",
    "Gamma(r, rate=p)",
    "StudentT(r, n, p)",
    "LogNormal(log_mean=p, log_sd=r)",
    "Uniform(p, r)",
    "Bernoulli(p)",
    "DiscreteUniform(0, n)",
    "Binomial(n, p)",
    "BetaBinomial(n, p, r)",
    "Geometric(p, start=1)",
    "NegativeBinomial(successes=r, p=p)",
    "NegativeBinomial(mean=r, concentration=p)",
]
NOT_INLINED = ("VonMises", "DiscreteUniform", "NegativeBinomial")  # for a loop or a tuple
MODULE = """
from ppl import model, observe, sample
from ppl.dist import *

@model
def drawn(p, r, n):
    x = yield from sample({call}, "x")
    yield from observe({call}, x)
    return x

@model
def observed(p, r, n, value):
    yield from observe({call}, value, "y")

@model
def literal():
    x = yield from sample({literal}, "x")
    yield from observe({literal}, x)
    return x
"""
PARAMETERS = [
    (0.25, 2.5, 4),
    (1, 30, 100),
    (0, 1e300, 0),
    (Fraction(1, 4), Fraction(5, 2), 4),
    (np.float64(0.25), np.float64(2.5), np.int64(4)),
    (np.float32(0.1), np.int8(100), 4.0),
    (True, 2, True),
    (np.array([0.25, 0.5]), 2.5, 4),
    (1.5, 0.0, -1),
    (math.nan, math.inf, 2.5),
    (np.float64(-1), np.float64(-1), 4),
    ("a", None, 4),
]
VALUES = [
    *(0.5, 1.0, -3.0, 1e200, math.inf, math.nan, 0, 3, 10**400, True, None, "a", Fraction(1, 2)),
    *(np.float64(0.5), np.float64("nan"), np.float32(0.1), np.int64(2), np.True_, [1, 1]),
]


def outcome(run):
    try:
        post = run()
        if post.log_evidence == -math.inf:
            return "no weight"
        sites = {name: repr(post[name].tolist()) for name in post.names}
        return repr(list(post.values)), post.log_evidence, post.weights.tolist(), sites
    except Exception as error:
        return type(error), str(error)


def agreed(m, run=lambda m, **options: infer.importance(m, 12, **options)):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        swept, replayed = (
            outcome(lambda name=name: run(m, seed=1, backend=name)) for name in ("python", "replay")
        )
    assert swept == replayed
    return swept


def filtered(m, **options):
    return infer.smc(m, 20, ess_threshold=1, **options)


def at_scores(m, **options):
    return infer.run(at_every_score(20), m, **options)


@pytest.fixture(scope="module", params=CALLS)
def models(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("family") / "family.py"
    arguments = request.param
    for name, number in {"p": "0.25", "r": "2.5", "n": "4"}.items():
        arguments = re.sub(rf"\b{name}\b(?!=)", number, arguments)
    path.write_text(MODULE.format(call=request.param, literal=arguments))
    spec = importlib.util.spec_from_file_location("family", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_every_family_is_tried():
    families = {name for name, value in vars(dist).items() if is_scalar_family(value)}
    assert families == {call.partition("(")[0] for call in CALLS}


def test_any_parameters_give_the_same_draws_or_the_same_error(models):
    assert len(agreed(models.literal())) == 4
    for parameters in PARAMETERS:
        agreed(models.drawn(*parameters))


def test_any_value_gives_the_same_weight_or_the_same_error(models):
    for value in VALUES:
        agreed(models.observed(0.25, 2.5, 4, value))


@pytest.mark.parametrize(
    "models", [call for call in CALLS if not call.startswith(NOT_INLINED)], indirect=True
)
def test_plain_numbers_do_not_reach_the_handler(models, monkeypatch):
    monkeypatch.delattr(Weigher, "sample")
    monkeypatch.delattr(Weigher, "observe")
    plain, from_arrays = PARAMETERS[0], (np.float64(0.25), np.float64(2.5), 4)
    observations = [models.observed(*plain, y) for y in (1, True, np.float64(1), np.int64(1))]
    for m in models.literal(), models.drawn(*plain), models.drawn(*from_arrays), *observations:
        infer.importance(m, 3, seed=1, backend="python")


@model
def walk(ys):
    x = 0.0
    for y in ys:
        x = yield from sample(Normal(x, 1.0), "x")
        yield from observe(Normal(x, 1.0), y)
    return x


def test_a_name_that_is_bound_again_is_followed(monkeypatch):
    before = agreed(walk([0.5, 1.0]), filtered)
    monkeypatch.setitem(globals(), "Normal", dist.Laplace)
    assert agreed(walk([0.5, 1.0]), filtered) != before
    monkeypatch.setitem(globals(), "Normal", lambda mean, sd: None)
    assert agreed(walk([0.5, 1.0]), filtered)[0] is ModelError


@model
def shadowing(Normal, type, float):
    x = yield from sample(Normal(0.0, 1.0))
    yield from observe(dist.Normal(x, type), float)
    return x


def test_locals_may_have_the_names_of_families_and_builtins():
    assert len(agreed(shadowing(Uniform, 2.0, 0.5))) == 4


@model
def in_order(sd):
    seen, x = [], 1.0
    yield from observe(Normal(seen.append(1) or x, (x := sd)), 1 / (x + 1), name=f"y{len(seen)}")
    yield from sample(Gamma(scale=seen.append(2) or 1.0, shape=len(seen)), f"z{len(seen)}")
    return seen


def test_arguments_are_evaluated_once_and_in_order():
    assert agreed(in_order(2.0))[3].keys() == {"y1", "z2"}
    assert agreed(in_order(-1.0))[0] is ModelError  # and not the division by zero that follows


@model
def spread_out(sd, y):
    yield from observe(
        Normal(0.0, sd),
        y,
    )


@pytest.mark.parametrize(("sd", "y", "text"), [(-1.0, 0.0, "Normal"), (1.0, math.nan, "observe")])
def test_an_error_names_its_own_line_of_the_statement(sd, y, text):
    with pytest.raises(ModelError) as caught:
        infer.importance(spread_out(sd, y), 2, backend="python")
    assert text in caught.value.line.text


@model
def with_options(name, y):
    x = yield from sample(Normal(0.0, 1.0), name, proposal=Normal(1.0, 2.0))
    yield from sample(Normal(*[x, 1.0]), name=name)
    yield from sample(Normal(x, 1.0), name=name)
    yield from observe(Normal(x, 1.0), value=y, skip_missing=True)
    yield from observe(dist=Normal(x, 1.0), value=0.0)
    return x


@pytest.mark.parametrize("name", ["x", None, 3])
@pytest.mark.parametrize("y", [1.0, math.nan, None])
def test_names_proposals_and_missing_values(name, y):
    agreed(with_options(name, y), filtered)


@model
def bounded(ys):
    for y in ys:
        x = yield from sample(Normal(0.0, 1.0))
        yield from observe(Uniform(x - 1, x + 1), y)
        if abs(x - y) > 1:
            raise ValueError("a run without weight went on")
    return x


@model
def far_off(ys):
    for y in ys:
        x = yield from sample(Normal(0.0, 1.0))
        yield from observe(Normal(0.0, 1.0), 1e9)
        yield from observe(Normal(x, 1.0), y)
    return x


@model
def step(x, y):
    x = yield from sample(Normal(x, 1.0), "x")
    yield from observe(Normal(x, 1.0), y)
    return x


@model
def ragged(ys):
    xs = [0.0]
    for y in ys[1:]:
        for _ in range((yield from sample(Poisson(1.0)))):
            xs.append((yield from step(xs[-1], y)))
        if (yield from sample(Bernoulli(0.2))):
            return xs
    return xs


@model
def capturing(ys):
    x = 0.0

    def mean():
        return x / 2

    for y in ys:
        x = yield from step(mean(), y)
    return x


@model
def leaving_through_finally(ys):
    notes = []
    for y in ys:
        x = yield from step(0.0, y)
        try:
            for bound in 1.0, 0.5:
                if x > bound:
                    return notes
        finally:
            notes += [x]
    return notes


@model
def holding_an_effect(ys):
    for y in ys:
        x = yield from sample(Normal(0.0, 1.0))
        later = record("x", x) if x > 0 else []
        yield from observe(Normal(x, 1.0), y)
        yield from later
        yield from factor(0.0)
    return x


@pytest.mark.parametrize(
    "m", [walk, bounded, far_off, ragged, capturing, leaving_through_finally, holding_an_effect]
)
def test_runs_that_pause_die_call_and_return(m):
    m = m([0.1, 0.5, -0.3, 0.2])
    assert len(agreed(m)) == len(agreed(m, at_scores)) == 4
    agreed(m, lambda m, **options: infer.prior(m, 5, **options))


@pytest.mark.parametrize("m", [walk, bounded, far_off, holding_an_effect])
def test_aligned_runs(m):
    assert len(agreed(m([0.1, 0.5, -0.3, 0.2]), filtered)) == 4


def test_a_huge_weight_does_not_wipe_out_the_others():
    post = infer.importance(far_off([0.0]), 5, seed=1, backend="python")
    assert len(set(post.weights)) == 5
    assert filtered(far_off([0.0] * 3), seed=1).log_evidence == pytest.approx(-1.5e18)


@model
def forgetting_sometimes():
    x = yield from sample(Normal(0.0, 1.0))
    later = record("x", x)
    yield from factor(0.0)
    if x < 2:
        yield from later


def test_an_effect_that_few_runs_forget_is_reported():
    with pytest.raises(ModelError, match="never run"):
        infer.smc(forgetting_sometimes(), 300, seed=1, backend="python")


@model
def keeping_what_a_score_gives():
    yield from step(0.0, 0.0)
    return [(yield from factor(0.0))]


def test_a_sub_models_result_is_sent_only_once():
    assert at_scores(keeping_what_a_score_gives(), backend="python").values[0] == [None]


@model
def sometimes_assigning(pauses):
    if (yield from sample(Bernoulli(0.9))):
        x = 1
    if pauses:
        yield from factor(0.0)
    y = x
    yield from factor(0.0)
    return y


@pytest.mark.parametrize("pauses", [False, True])
def test_a_run_does_not_see_the_variables_of_the_one_before(pauses):
    for seed in range(3):
        with pytest.raises(UnboundLocalError):
            infer.smc(sometimes_assigning(pauses), 100, seed=seed, backend="python")


@model
def through(depth):
    return (yield from through(depth - 1)) if depth else (yield from step(0.0, 0.0))


@model
def from_either_place():
    if (yield from sample(Bernoulli(0.5))):
        return (yield from through(0))
    return (yield from through(0))


@model
def at_any_depth():
    return (yield from through((yield from sample(Bernoulli(0.5))) + 1))


def test_runs_in_one_sub_model_under_different_calls_do_not_stand_together():
    for m in from_either_place(), at_any_depth():
        assert len(infer.smc(m, 40, seed=1, backend="python").ess_by_step) == 2


def test_a_guessed_address_is_used_only_under_the_same_caller():
    run = Prepared(from_either_place()).machine()
    guess = Address(Address(None, (7,)), (1,))
    run.callee = run.segments, run.function, ()
    assert run.call(0, (), (1,), guess) == Address(None, (1,))


def test_slices_of_an_argument_are_shared_but_not_without_limit():
    ys, others = [float(i) for i in range(50)], [1.0, 2.0]
    loops = Prepared(walk([others])).setting.loops
    assert type(loops.sliced(others, slice(1, None))) is not tuple
    loops = Prepared(walk(ys)).setting.loops
    assert loops.sliced(ys, slice(1, None)) is loops.sliced(ys, slice(1, 50))
    parts = [loops.sliced(ys, slice(start, None, -2)) for start in range(50)]
    assert [list(part) for part in parts] == [ys[start::-2] for start in range(50)]
    assert sum(type(part) is tuple for part in parts) < 10
