import runpy

import pytest

from ppl import infer
from ppl.examples import birth_death, clusters, epidemic, nile, tracker


def test_the_kalman_oracle_gives_the_published_nile_figures():
    truth = nile.exact(nile.flows())
    assert truth.log_evidence == pytest.approx(-638.952500, abs=1e-6)
    assert truth.means[[0, 27, 99], 0] == pytest.approx([1101.443, 999.583, 798.370], abs=1e-3)
    assert truth.sds[[0, 27, 99], 0] == pytest.approx([60.522, 48.236, 63.499], abs=1e-3)


def test_nile(capsys):
    nile.main()
    heading, _, _, evidence, *_, last = capsys.readouterr().out.splitlines()
    assert "native" in heading
    assert float(evidence.split()[-2]) == pytest.approx(-638.9525, abs=0.1)
    assert float(last.split()[3]) == pytest.approx(798.37, abs=2)


def test_tracker():
    readings = tracker.simulated()
    post, truth = infer.smc(tracker.track(readings), 30_000, seed=1), tracker.exact(readings)
    assert post.backend == "native"
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=0.4)
    assert post.mean() == pytest.approx(truth.means[-1], abs=0.1)
    assert post.sd() == pytest.approx(truth.sds[-1], rel=0.1)


def test_epidemic():
    m = epidemic.outbreak(epidemic.CASES[:8], people=14)
    post, truth = infer.smc(m, 50_000, seed=1), infer.exact(m)
    assert post.backend == "native"
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=0.05)
    assert post.mean("new cases") == pytest.approx(truth.mean("new cases"), abs=0.06)


def test_birth_death():
    tree = birth_death.simulated()
    post = infer.smc(birth_death.descent(tree, 0.25, 0.1), 10_000, seed=2)
    assert post.backend == "native"
    assert post.log_evidence == pytest.approx(birth_death.log_evidence(tree, 0.25, 0.1), abs=0.3)


def test_clusters():
    m = clusters.cluster_count(clusters.POINTS[:6])
    post, truth = infer.smc(m, 4_000, seed=1), infer.exact(m)
    assert post.backend == "python"
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=0.15)
    assert post.prob(3) == pytest.approx(truth.prob(3), abs=0.06)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("name", ["kalman", "tracker", "epidemic", "birth_death", "clusters"])
def test_an_example_runs_as_a_program(name, capsys):
    runpy.run_module(f"ppl.examples.{name}", run_name="__main__")
    assert "evidence" in capsys.readouterr().out
