"""Data means the same in any container."""

import dataclasses
import math

import numpy as np
import pandas as pd
import pytest

from ppl import ModelError, infer, model, observe, sample
from ppl.dist import Normal

pytestmark = pytest.mark.parametrize("backend", ["python", "replay"])
VALUES = [100, 120, 90, 110]


@model
def walk(ys, skip_missing=False):
    x = ys[0] + ys[1]  # too large for eight bits
    for t in range(len(ys)):
        x = yield from sample(Normal(x / 2, 10))
        yield from observe(Normal(x, 30), ys[t], skip_missing=skip_missing)
    for y in ys[1:]:
        yield from observe(Normal(x, 30), y, skip_missing=skip_missing)
    yield from observe(Normal(x, 30), ys, skip_missing=skip_missing)
    return x


def outcome(m, backend):
    post = infer.smc(m, 20, ess_threshold=1, seed=1, backend=backend)
    return pytest.approx([post.log_evidence, *post.values], rel=1e-12)


@pytest.mark.parametrize(
    "data",
    [
        tuple(VALUES),
        *(np.array(VALUES, dtype) for dtype in (np.int8, np.uint8, np.float16, np.float32, object)),
        list(np.array(VALUES, np.int8)),
        np.ma.array(VALUES),
        pd.Series(VALUES, index=[3, 2, 1, 0]),
        pd.Series(VALUES, index=pd.date_range("2020", periods=4), dtype="Int8"),
    ],
    ids=lambda data: f"{type(data).__name__}-{getattr(data, 'dtype', '')}",
)
def test_every_container_gives_one_result(data, backend):
    assert outcome(walk(data), backend).expected == outcome(walk(VALUES), backend)


@pytest.mark.parametrize(
    "data",
    [
        [100, 120, None, 110],
        [100, 120, pd.NA, 110],
        np.ma.array(VALUES, mask=[0, 0, 1, 0]),
        pd.Series([100, 120, None, 110], dtype="Int64"),
    ],
    ids=["None", "NA", "masked", "Series"],
)
def test_a_gap_raises_unless_it_is_skipped(data, backend):
    with pytest.raises(ModelError, match="skip_missing=True") as caught:
        outcome(walk(data), backend)
    assert "ys[t]" in caught.value.line.text
    expected = outcome(walk([100, 120, math.nan, 110], True), backend)
    assert outcome(walk(data, True), backend).expected == expected


def test_data_inside_other_arguments_is_read_by_position(backend):
    @dataclasses.dataclass(frozen=True)
    class Study:
        series: dict

    @model
    def nested(study):
        return (yield from walk(study.series["y"]))

    study = Study({"y": pd.Series(VALUES, index=[3, 2, 1, 0], dtype="int8")})
    assert outcome(nested(study), backend).expected == outcome(walk(VALUES), backend)


@model
def streaming(ys):
    x = next(ys)
    for y in ys:
        x = yield from sample(Normal(x, 10))
        yield from observe(Normal(x, 30), y)
    return x


def test_an_iterator_is_whole_for_every_particle_and_every_call(backend):
    @model
    def listed(ys):
        return (yield from streaming(iter(ys)))

    m, expected = streaming(y for y in VALUES), outcome(listed(VALUES), backend)
    assert outcome(m, backend).expected == expected
    assert outcome(m, backend).expected == expected


def test_an_iterator_inside_an_argument_is_refused(backend):
    @model
    def nested(data):
        return (yield from streaming(data["y"]))

    with pytest.raises(ModelError, match="Make it a list"):
        outcome(nested({"y": iter(VALUES)}), backend)


def test_shapes_that_differ_are_not_broadcast(backend):
    @model
    def regression(ys):
        yield from observe(Normal(np.zeros(3), 1), ys)

    with pytest.raises(ModelError, match="shape") as caught:
        outcome(regression(np.zeros((3, 1))), backend)
    assert "observe" in caught.value.line.text
