"""Compare the native back end with the Python one, which makes the same draws from one seed."""

import dataclasses

import numpy as np
import pytest

from ppl import infer


def plain(value):
    """Containers as (type, items), so that one comparison checks both."""
    if dataclasses.is_dataclass(value):
        return type(value), plain(dataclasses.astuple(value))
    if isinstance(value, dict):
        return dict, plain(list(value.items()))
    if isinstance(value, np.ndarray):
        return np.ndarray, value.shape, plain(np.ma.compressed(value).tolist())
    if isinstance(value, list | tuple):
        return type(value), [plain(item) for item in value]
    if isinstance(value, float | np.floating):
        return pytest.approx(float(value), rel=1e-9, abs=1e-9, nan_ok=True)
    return value


def assert_agrees(m, particles=50):
    for run in (infer.importance, lambda *a, **k: infer.smc(*a, ess_threshold=0.95, **k)):
        found = run(m, particles, seed=1, backend="native")
        with np.errstate(all="ignore"):
            expected = run(m, particles, seed=1, backend="python")
        assert found.log_evidence == pytest.approx(expected.log_evidence)
        assert plain(list(found.values)) == plain(list(expected.values))
        assert sorted(found.names) == sorted(expected.names)
        for name in expected.names:
            assert plain(found[name]) == plain(expected[name])
