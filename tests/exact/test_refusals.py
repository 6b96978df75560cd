"""What exact inference refuses, and what it says."""

import gc
import random
import subprocess
import sys
from fractions import Fraction as F
from pathlib import Path

import pytest

from ppl import ModelError, condition, infer, model, sample, score
from ppl.dist import Bernoulli, DiscreteUniform, Geometric, Normal, Poisson

COIN = Bernoulli(F(1, 2))
DIE = DiscreteUniform(1, 6)


@model
def drawn(dist):
    return (yield from sample(dist))


def test_a_continuous_draw():
    with pytest.raises(ModelError, match=r"(?s)cannot list Normal.*infer\.smc.*sample\(dist\)"):
        infer.exact(drawn(Normal(0, 1)))


def test_mypy_refuses_a_continuous_model():
    here = Path(__file__).parent
    command = [sys.executable, "-m", "mypy", "--config-file", "typecheck.ini", here / "typed.py"]
    result = subprocess.run(command, cwd=here.parents[1], capture_output=True, text=True)
    assert "1 source file" in result.stdout, result.stdout + result.stderr
    assert [line for line in result.stdout.splitlines() if line.startswith("tests")] == []


def test_a_wide_model_is_refused_with_its_variables():
    @model
    def wide(scale):
        flag, rolls = (yield from sample(COIN)), []
        for _ in range(3):
            rolls.append((yield from sample(DIE)))
        yield from sample(COIN)
        return flag and scale * max(rolls)

    with pytest.raises(ModelError, match=r"max_width=400: its runs differ in rolls, flag\."):
        infer.exact(wide(2), max_width=400)
    assert infer.exact(wide(2), max_width=500).prob(2) == F(1, 432)
    with pytest.raises(ModelError, match="replay merges no runs"):
        infer.exact(wide(2), max_width=50, backend="replay")
    with pytest.raises(ModelError, match="1,000,000,000 values"):
        infer.exact(drawn(DiscreteUniform(1, 10**9)))


def test_too_many_whole_runs():
    @model
    def named():
        for _ in range(10):
            yield from sample(COIN, "x")

    with pytest.raises(ModelError, match=r"joint\(\) would list"):
        infer.exact(named(), max_width=100).joint()


@model
def looping():
    while True:
        yield from sample(COIN)


@model
def descending(n):
    return 1 + (yield from descending(n + 1))


@model
def circling():
    return (yield from circling())


@model
def pushing(items):
    items[0] = yield from sample(COIN)
    return 1 + (yield from pushing(items))


@model
def calling(make):
    return 1 + (yield from make())


@pytest.mark.parametrize("m", [looping(), descending(0), circling(), calling(lambda: pushing([0]))])
def test_a_model_that_never_ends(m):
    with pytest.raises(ModelError, match=r"test_refusals\.py.*max_depth=100 .*never end"):
        infer.exact(m, max_depth=100)


def test_evidence_that_is_zero_or_infinite():
    @model
    def impossible():
        yield from condition((yield from sample(Poisson(4))) < 0)

    @model
    def infinite():
        yield from score(2 ** (yield from sample(Geometric(F(1, 2), start=0))))

    with pytest.raises(ModelError, match="evidence may be zero"):
        infer.exact(impossible(), max_states=20_000)
    with pytest.raises(ModelError, match=r"max_states=5,000.*infinite evidence"):
        infer.exact(infinite(), max_states=5_000)


@pytest.mark.parametrize("source", [lambda: random, random.Random])
def test_hidden_randomness(source):
    @model
    def noisy():
        return (yield from sample(Bernoulli(source().random())))

    with pytest.raises(ModelError, match=r"sample\(\)"):
        infer.exact(noisy())


def test_a_changed_argument():
    @model
    def appending(items):
        items.append((yield from sample(COIN)))

    before = gc.get_threshold()
    with pytest.raises(ModelError, match=r"(?s)argument.*items\.append"):
        infer.exact(appending([]))
    assert gc.get_threshold() == before


def test_back_ends_that_cannot_run_the_model():
    scope = {"sample": sample, "COIN": COIN}
    exec("def hidden():\n    return (yield from sample(COIN))", scope)
    m = model(scope["hidden"])()
    assert (infer.exact(m).backend, infer.exact(m).prob(True)) == ("replay", F(1, 2))
    with pytest.raises(ModelError, match='backend="replay"'):
        infer.exact(m, backend="python")
    with pytest.raises(ModelError, match="no native back end"):
        infer.exact(m, backend="native")


@pytest.mark.parametrize(
    "option", [{"tolerance": 0}, {"tolerance": "1"}, {"max_width": 1e5}, {"backend": "fast"}]
)
def test_bad_options(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        infer.exact(drawn(COIN), **option)
