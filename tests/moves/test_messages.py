"""The message interface, and the manual's controllers on models that they were not written for."""

import math
import re
import runpy
from collections import Counter
from fractions import Fraction as F
from pathlib import Path

import numpy as np
import pytest

from ppl import ModelError, condition, factor, infer, model, observe, record, sample, score
from ppl.dist import Bernoulli, Normal
from ppl.messages import Done, Observe, Run, Sample, Stream
from tests.moves.small_models import FAIR, MODELS, own_lists

BACKENDS = ["python", "replay"]


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    page = (Path(__file__).parents[2] / "docs" / "controllers.md").read_text()
    script = tmp_path_factory.mktemp("manual") / "controllers.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    return runpy.run_path(str(script))


def enumerated(run, weight=F(1)):
    """An exact controller."""
    while weight:
        match run.resume():
            case Sample(dist=dist):
                total = Counter()
                for value in getattr(dist, "values", None) or dist.support():
                    (twin := run.fork()).send(value)
                    share = F(1, len(dist.values)) if hasattr(dist, "values") else dist.mass(value)
                    total += enumerated(twin, weight * share)
                return total
            case Observe() as seen:
                weight *= seen.weight
            case Done(value):
                return Counter({value: weight})
    return Counter()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("m", MODELS)
def test_forking_at_every_draw_gives_the_exact_measure(m, backend):
    assert enumerated(Run(m(), backend=backend)) == dict(infer.exact(m()).mass)


@pytest.mark.parametrize("m", [m for m in MODELS if m is not own_lists])
def test_the_manuals_controllers(manual, m):
    exact, start, stream = infer.exact(m()), Run(m()), Stream(1)
    weighted = [manual["weighted_run"](start, stream) for _ in range(1_000)]
    particles, log_evidence = manual["smc"](start, stream, 1_000)
    total = sum(math.exp(log_weight) for _, log_weight in weighted)
    assert math.log(total / 1_000) == pytest.approx(exact.log_evidence, abs=0.22)
    assert log_evidence == pytest.approx(exact.log_evidence, abs=0.22)
    for value in exact.mass:
        share = sum(math.exp(log_weight) for x, log_weight in weighted if x == value) / total
        assert share == pytest.approx(exact.prob(value), abs=0.09)
        assert particles.count(value) / 1_000 == pytest.approx(exact.prob(value), abs=0.11)


@pytest.mark.parametrize("m", MODELS[:2])
def test_the_manuals_mh_crosses_dimensions_and_supports(manual, m):
    exact, draws = infer.exact(m()), list(manual["mh"](Run(m()), Stream(1), 5_000))
    for value in exact.mass:
        assert draws.count(value) / 5_000 == pytest.approx(exact.prob(value), abs=0.06)


@model
def everything():
    heads = yield from sample(FAIR, "heads", proposal=Bernoulli(0.9))
    yield from record("twice", 2 * heads)
    yield from observe(Bernoulli(F(1, 4)), True, "seen")
    yield from score(3)
    yield from factor(-2.0)
    yield from condition(heads)
    return "end"


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_effect_has_its_message(backend):
    run = Run(everything(), backend=backend)
    draw = run.resume()
    assert (draw.dist, draw.name, draw.proposal) == (FAIR, "heads", Bernoulli(0.9))
    run.send(True)
    seen, *scores = (run.resume() for _ in range(4))
    assert seen == Observe(seen.address, Bernoulli(F(1, 4)), True, "seen", F(1, 4))
    assert [(s.dist, s.log_weight) for s in scores] == [(None, math.log(3)), (None, -2), (None, 0)]
    addresses = [message.address for message in (draw, seen, *scores)]
    assert sorted(set(addresses)) == addresses
    assert run.resume() == run.resume() == run.fork().resume() == Done("end")
    assert run.records == [("heads", True), ("twice", 2), ("seen", True)]


def test_answers_out_of_turn_are_refused():
    run = Run(everything())
    with pytest.raises(ModelError, match="not waiting for a value"):
        run.send(True)
    run.resume()
    with pytest.raises(ModelError, match="waits for a value") as error:
        run.resume()
    assert error.value.line.file == __file__
    run.send(False)
    assert [run.resume().log_weight for _ in range(4)][-1] == -math.inf
    with pytest.raises(ModelError, match="weight became zero"):
        run.resume()
    with pytest.raises(ValueError, match="backend"):
        Run(everything(), backend="native")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_run_cannot_change_an_array_that_it_was_sent(backend):
    @model
    def doubled():
        x = yield from sample(Normal(np.zeros(2), 1))
        x *= 2
        return x

    run, sent = Run(doubled(), backend=backend), np.ones(2)
    run.resume()
    run.send(sent)
    twin = run.fork()
    assert [one.resume().value.tolist() for one in (run, twin)] == [[2, 2]] * 2
    assert sent.tolist() == [1, 1]


def test_a_run_that_cannot_be_copied_goes_on_by_replay():
    @model
    def counting():
        numbers = (n for n in range(5))
        first = next(numbers)
        heads = yield from sample(FAIR)
        return first + next(numbers) + heads

    assert enumerated(Run(counting())) == {1: F(1, 2), 2: F(1, 2)}
    with pytest.raises(ModelError, match="replay"):
        enumerated(Run(counting(), backend="python"))


def test_a_change_to_an_argument_is_refused():
    @model
    def greedy(items):
        items.append((yield from sample(FAIR)))

    with pytest.raises(ModelError, match="argument"):
        enumerated(Run(greedy(items := [])))
    assert items == []
