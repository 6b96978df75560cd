import math
import os
import pickle
import signal
import time

import pytest
from pytest import approx
from scipy.stats import norm

from ppl import InferenceWarning, ModelError, infer, model, observe, sample
from ppl.backends.progress import Progress
from ppl.dist import Normal
from ppl.infer import chain_jobs
from ppl.kernels import random_walk
from ppl.numerics.streams import Stream

pytestmark = pytest.mark.filterwarnings("ignore:the chains have not converged")
YS = [0.3, -0.4, 1.2, 0.8, 0.1, 0.6]


@model
def common_mean(ys):
    mu = yield from sample(Normal(0, 1), "mu")
    for y in ys:
        yield from observe(Normal(mu, 1), y, "y", skip_missing=True)
    return mu


def fit(draws, m=None, **keywords):
    options = {"warmup": 30, "chains": 2, "seed": 1, "backend": "python"} | keywords
    return infer.mh(common_mean(YS) if m is None else m, draws, **options)


def assert_same(first, second):
    assert first["mu"].tolist() == second["mu"].tolist()
    assert (first.draws, first.backend) == (second.draws, second.backend)
    assert first.acceptance == second.acceptance


def test_workers_give_the_same_chains():
    assert_same(fit(20, jobs=2), fit(20))
    assert_same(fit(20, jobs=2).extended(5), fit(25))
    with pytest.raises(ValueError, match="chains=2 or more"):
        fit(20, chains=1, jobs=2)


@pytest.mark.parametrize("backend", ["native", "python", "replay"])
def test_an_extended_chain_is_the_longer_chain(backend):
    short = fit(20, backend=backend)
    before = short["mu"].tolist()
    assert_same(short.extended(10).extended(15), fit(45, backend=backend))
    assert short.extended(5)["mu"].tolist() == fit(25, backend=backend)["mu"].tolist()
    assert short["mu"].tolist() == before


def test_interrupted_chains_can_go_on():
    class Interrupting:
        sweeps, inner = 0, random_walk()

        def move(self, state):
            self.inner.move(state)
            self.sweeps += 1
            if self.sweeps == 95:
                os.kill(os.getpid(), signal.SIGINT)

    with pytest.warns(InferenceWarning, match="interrupted"):
        partial = fit(20, kernel=Interrupting())
    assert partial.draws == 15
    assert_same(partial.extended(10), fit(25, kernel=random_walk()))


def test_ctrl_c_keeps_the_chains_that_workers_have_finished(monkeypatch):
    first = int(Stream.from_seed(1).child_starts(2)[0])
    one_chain, over = chain_jobs._one_chain, Progress.over

    def stalling(work, draws, backend, start):
        time.sleep(60 if start == first else 0)  # until the pool is stopped
        return one_chain(work, draws, backend, start)

    def interrupted_after_one(self, items):
        for item in over(self, items):
            yield item
            signal.setitimer(signal.ITIMER_REAL, 0.05)

    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.warns(InferenceWarning, match="1 x 20 draws"):
            patch.setattr(chain_jobs, "_one_chain", stalling)
            patch.setattr(Progress, "over", interrupted_after_one)
            partial = fit(20, jobs=2)
    finally:
        signal.signal(signal.SIGALRM, handler)
    assert partial["mu"].tolist() == fit(20)["mu"][20:].tolist()
    assert_same(partial.extended(5), fit(25))


def test_chains_cannot_go_on_with_other_data_or_from_a_pickle():
    post = fit(10, common_mean(ys := list(YS)))
    with pytest.raises(ValueError, match="same seed"):
        pickle.loads(pickle.dumps(post)).extended(5)
    ys[0] = 9.0
    with pytest.raises(ModelError, match="data has changed"):
        post.extended(5)


def test_the_bar_counts_warm_up_and_draws(capsys):
    fit(20, progress=True)
    assert "100/100" in capsys.readouterr().err


def test_loo_and_prediction_from_chains_with_a_gap(elpd_loo):
    post, n = fit(1_000, m := common_mean([*YS, None]), warmup=200), len(YS)
    truth = sum(norm.logpdf(y, (sum(YS) - y) / n, math.sqrt(1 + 1 / n)) for y in YS)
    assert elpd_loo(post.to_arviz()) == approx(truth, abs=4 / math.sqrt(post.ess))
    assert infer.predict(m, post, seed=1).mean("y")[-1] == approx(sum(YS) / (n + 1), abs=0.1)
