import math
import pickle
from fractions import Fraction as F

import pytest
from pytest import approx

from ppl.errors import Line, ModelError
from ppl.measure import Mass
from ppl.numerics.weights import LogFloat
from ppl.results import ExactPosterior
from tests.results.builders import posterior, site

SEVENTHS = {1: F(1, 6), 2: F(1, 12), 3: F(1, 24)}


def exact(table, visits=(), **options):
    marginals = {"x": lambda: [Mass(each.items()) for each in visits]} if visits else {}
    options = {"unexplored": F(0), "backend": "python"} | options
    return ExactPosterior(mass=Mass(table.items()), marginals=marginals, **options)


def test_rational_weights_give_fractions():
    post = exact(SEVENTHS)
    assert post.evidence == F(7, 24)
    assert post.log_evidence == approx(math.log(7 / 24))
    assert post.weights.tolist() == [F(4, 7), F(2, 7), F(1, 7)]
    assert (post.prob(1), post.mean(), post.expect(lambda n: F(1, n))) == (
        F(4, 7),
        F(11, 7),
        F(16, 21),
    )
    assert post.prob(9) == 0 and isinstance(post.prob(9), F)
    assert post.as_dist().mass(2) == F(2, 7)
    assert post.sd() == approx(26**0.5 / 7)
    assert post.quantile([0.5, F(6, 7), 0.9]).tolist() == [1, 2, 3]
    assert "7/24" in repr(post) and "mcse" not in repr(post)


def test_structured_and_float_values():
    post = exact({(True, F(1, 2), 0.5): F(1), (False, F(1, 5), 2.0): F(2)})
    assert post.mean() == (F(1, 3), F(3, 10), approx(1.5))
    assert post.quantile(0.5) == (0, F(1, 5), 2)


@pytest.mark.parametrize("scale", [LogFloat(-100000), F(1, 10**5000)])
def test_weights_beyond_the_range_of_floats(scale):
    post = exact({True: 3 * scale, False: scale})
    assert post.prob(True) == approx(0.75)
    assert post.log_evidence < -10000
    assert "0.75" in repr(post)


def test_sites_come_from_their_marginals():
    post = exact(SEVENTHS, [SEVENTHS, {2: F(1, 12), 3: F(1, 24)}])
    assert post.mean("x").tolist() == [F(11, 7), F(7, 3)]
    assert post.prob(3, "x").tolist() == [F(1, 7), F(1, 3)]
    assert post.quantile([0.5], "x").tolist() == [[1, 2]]
    assert dict(post.marginal("x")[1]) == {2: F(2, 3), 3: F(1, 3)}
    assert post.summary()["x[1]"].reach == approx(3 / 7)


def test_one_visit_has_an_axis_only_if_the_name_repeats():
    assert exact(SEVENTHS, [SEVENTHS]).marginal("x")[1] == F(4, 7)
    assert exact(SEVENTHS, [SEVENTHS], repeating={"x"}).mean("x").shape == (1,)


def test_whole_runs_are_asked_for_by_name():
    runs = posterior([1, 1], sites={"x": site([[1], [2]])})
    post = exact({1: F(1)}, [{1: F(1, 2), 2: F(1, 2)}], joint=lambda: runs)
    with pytest.raises(TypeError, match=r"marginal\('x'\), or joint"):
        post["x"]
    assert post.joint()["x"].tolist() == [1, 2]
    restored = pickle.loads(pickle.dumps(post))
    assert restored.mean("x") == F(3, 2)
    with pytest.raises(ValueError, match="cannot list whole runs"):
        restored.joint()


def test_unexplored_weight_is_reported():
    assert "0.125 were left unexplored" in repr(exact(SEVENTHS, unexplored=F(1, 8)))


def test_no_evidence():
    post = exact({}, extinction=Line("model.py", 3))
    assert (post.evidence, post.log_evidence) == (0, -math.inf)
    with pytest.raises(ModelError, match=r"model\.py:3"):
        post.prob(1)


def test_exports_and_plots(arviz, pyplot):
    post = exact(SEVENTHS, [SEVENTHS, SEVENTHS])
    assert post.to_pandas()["weight"].tolist() == approx([4 / 7, 2 / 7, 1 / 7])
    assert float(post.to_arviz().posterior["value"].mean()) == approx(11 / 7, abs=1e-3)
    bars, band = post.plot().axes
    assert [bar.get_height() for bar in bars.patches] == approx([4 / 7, 2 / 7, 1 / 7])
    assert band.lines[0].get_ydata() == approx([11 / 7] * 2)
