"""Each distribution's own source, compiled, gives the draws and densities of CPython."""

import numpy as np
import pytest

from ppl import infer, model, observe, sample
from tests.dist.cases import ALL


@model
def built_inside(family, parameters, points):
    dist = family(**parameters)
    x = yield from sample(dist)
    yield from observe(dist, x)
    return x, [dist.log_density(point) for point in points]


@pytest.mark.filterwarnings("ignore:the weights have collapsed")  # a pole is scored on purpose
@pytest.mark.parametrize("case", ALL, ids=str)
def test_draws_and_densities_match(case):
    points = [np.array(p, float) if np.ndim(p) else float(p) for p in case.points]
    m = built_inside(case.family, case.parameters, points)
    found = infer.importance(m, 300, seed=1, backend="native")
    expected = infer.importance(m, 300, seed=1, backend="python")
    draws, densities = zip(*found.values)
    assert np.array(draws).dtype == np.array([x for x, _ in expected.values]).dtype
    np.testing.assert_allclose(draws, [x for x, _ in expected.values], rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(densities[0], expected.values[0][1], rtol=1e-9, atol=1e-7)
    assert found.log_evidence == pytest.approx(expected.log_evidence, rel=1e-7, abs=1e-6)
