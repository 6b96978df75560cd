import importlib.util
import math
import os
import subprocess
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pytest
from pytest import approx

from ppl import InferenceWarning, ModelError, condition, infer, model, observe, sample
from ppl.backends.parallel import run_tasks, split_seed
from ppl.backends.progress import SILENT
from ppl.dist import Bernoulli, Normal
from ppl.examples import nile

FLOWS = nile.flows()[:10]


@pytest.mark.parametrize("backend", ["native", "python", "replay"])
def test_replicates_pool_by_their_evidence(backend):
    m = nile.level(FLOWS)
    parts = [infer.smc(m, 40, seed=seed, backend=backend) for seed in split_seed(1, 3)]
    post = infer.smc(m, 40, replicates=3, seed=1, backend=backend)
    evidences = np.exp([part.log_evidence for part in parts])
    shares = evidences / evidences.sum()
    assert post.log_evidence == approx(math.log(evidences.mean()))
    assert post.log_evidence_se == approx(evidences.std(ddof=1) / evidences.mean() / math.sqrt(3))
    assert post.weights == approx(np.concatenate([s * p.weights for s, p in zip(shares, parts)]))
    assert (post["level"] == np.concatenate([part["level"] for part in parts])).all()
    assert parts[0].log_evidence_se is None


def test_replicates_that_die_out_count_as_zero():
    @model
    def rare(possible):
        heads = yield from sample(Bernoulli(0.5))
        if (yield from sample(Bernoulli(0.5))):
            yield from sample(Normal(0, 1), "sometimes")
        yield from condition(heads and possible)

    post = infer.importance(rare(True), 1, replicates=400, seed=1)
    assert math.exp(post.log_evidence) == approx(len(post.weights) / 400)
    assert abs(post.log_evidence - math.log(0.5)) < 4 * post.log_evidence_se < 0.25
    assert post["sometimes"].mask.mean() == approx(0.5, abs=0.15)  # 4 errors
    assert infer.importance(rare(False), 2, replicates=2).log_evidence == -math.inf


@pytest.mark.parametrize("kind", ["loky", "threading"])
def test_workers_give_the_same_answer(kind):
    with joblib.parallel_config(backend=kind):
        one, two = (infer.smc(nile.level(FLOWS), 50, replicates=3, jobs=j, seed=1) for j in (1, 2))
    assert (one.log_evidence, one.backend) == (two.log_evidence, two.backend)
    assert (one["level"] == two["level"]).all()


def test_errors_and_warnings_come_back_from_workers():
    @model
    def faulty():
        yield from observe(Normal(0, -1), 0.0)

    with pytest.raises(ModelError, match=r"(?s)test_parallel.py.*Normal\(0, -1\)"):
        infer.smc(faulty(), 5, replicates=2, jobs=2)

    def noisy(task):
        warnings.warn(InferenceWarning(task), stacklevel=1)
        return os.getpid()

    with pytest.warns(InferenceWarning, match="afar"):
        assert os.getpid() not in run_tasks(noisy, ["afar"] * 2, 2, SILENT)


def test_bad_input_is_refused():
    m = nile.level(FLOWS)
    with pytest.raises(ValueError, match="replicates=2 or more"):
        infer.smc(m, jobs=2)
    with pytest.raises(ValueError, match="replicates must"):
        infer.smc(m, replicates=0)
    with pytest.raises(ValueError, match="jobs must"):
        infer.smc(m, replicates=2, jobs=0)
    with pytest.raises(ModelError, match="cannot be sent"):
        infer.smc(nile.level(flow for flow in FLOWS), replicates=2, jobs=2)


@pytest.mark.skipif(not importlib.util.find_spec("distributed"), reason="needs the dask extra")
def test_a_notebook_model_on_a_cluster_that_loses_a_worker(tmp_path):
    script = Path(__file__).with_name("cluster_session.py")
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.stdout.split() == ["processes", "cluster", "survived"], done.stderr
