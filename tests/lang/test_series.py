"""An array that a loop fills in order is held as a history, and means the same."""

import ast
import linecache
import textwrap

import numpy as np
import pytest

from ppl import explain, infer, model, observe, sample
from ppl.dist import Normal
from ppl.examples.kalman import kalman
from ppl.lang.lowering.lower import lower
from ppl.lang.lowering.usage import histories
from ppl.lang.model import body_of
from tests.lang.agreement import assert_agrees
from tests.native import comparison

HEADER = """
import numpy as np
from fractions import Fraction
from ppl import model, sample, score
from ppl.dist import Bernoulli

@model
def draw(x):
    heads = yield from sample(Bernoulli(Fraction(1, 3) if x > 1 else Fraction(1, 2)))
    yield from score(2 if heads else 1)
    return 1.5 if heads else 0.25

@model
def main(n):
"""
IN_ORDER = {
    "a first entry before the loop": """
        xs = np.empty(n)
        xs[0] = yield from draw(0)
        for t in range(1, len(xs)):
            xs[t] = xs[t - 1] + (yield from draw(xs[t - 1]))
        return (xs,)
    """,
    "the first load wraps round": """
        xs = np.full(n + 1, 7.0)
        for t in range(n):
            xs[t] = xs[t - 1] + (yield from draw(0))
        return xs, xs.sum()
    """,
    "stores in both branches": """
        xs = np.zeros(len(range(n)))
        for t, _ in enumerate(range(n)):
            if t == 0:
                xs[0] = yield from draw(0)
            elif xs[t - 1] > 1:
                xs[t] = -1
            else:
                xs[t] = yield from draw(xs[t - 2] if t >= 2 else 0)
            yield from draw(xs[t] - xs[t - 1] if t else 0)
        xs[0] += 1
        return xs, t
    """,
    "ints, which truncate": """
        xs = np.ones(n + 2, dtype=int)
        xs[0] = 3
        xs[1] = 2
        for t in range(n):
            xs[t + 2] = xs[t] * (yield from draw(xs[t + 1]))
        return (xs,)
    """,
    "rows, broadcast and indexed": """
        xs = np.zeros((n + 1, 2))
        xs[0] = 1
        for t, _ in enumerate(range(n), start=1):
            xs[t, :] = xs[t - 1] * np.array([(yield from draw(xs[t - 1, 0])), xs[t - 1][1]])
        return (xs,)
    """,
    "a loop that stops early, or never starts": """
        xs = np.ones((n, 2))
        for t in range(n - 1):
            if (yield from draw(0)) > 1:
                break
            xs[t] = t
        return (xs,)
    """,
}
OTHERWISE = {
    name: f"""
        other = np.zeros(1)
        xs = np.zeros(n + 1)
        for t in range(n):
{textwrap.indent(body, " " * 12)}
        return xs, other
    """
    for name, body in {
        "a place is skipped": "xs[t + 1] = yield from draw(0)",
        "only one branch stores": "if (yield from draw(0)) > 1:\n    xs[t] = 2",
        "continue": "if (yield from draw(0)) > 1:\n    continue\nxs[t] = 2",
        "a load before the store": "xs[t] = xs[t] + (yield from draw(0))",
        "a load far back": "xs[t] = yield from draw(xs[0])",
        "two loads wrap round": "xs[t] = xs[t - 2] + (yield from draw(0))",
        "a second store": "xs[t] = 1\nxs[t] = yield from draw(0)",
        "an update": "xs[t] = 1\nxs[t] += yield from draw(0)",
        "a store in an inner loop": "xs[t] = 1\nfor _ in range(2):\n    xs[t] = yield from draw(0)",
        "the whole array": "xs[t] = yield from draw(xs.sum())",
        "an alias": "other = xs\nxs[t] = yield from draw(0)",
        "a changed counter": "t = 0\nxs[t] = yield from draw(0)",
        "a comprehension's own t": "xs[t] = 2\nyield from draw(sum([xs[t] for t in range(2)]))",
    }.items()
} | {
    "a kept row sees a later change": """
        xs = np.zeros((n, 2))
        for t in range(n):
            xs[t] = yield from draw(0)
            row = xs[t]
        xs += 1
        return (row,)
    """,
    "a kept row is changed later": """
        rows = []
        xs = np.zeros((n, 2))
        for t in range(n):
            xs[t] = yield from draw(0)
            rows += [xs[t]]
        rows[0] += 1
        return (xs,)
    """,
}


def defined(body):
    source = HEADER + textwrap.indent(textwrap.dedent(body), "    ")
    file, names = f"<series {hash(source)}>", {"__name__": __name__}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(ast.parse(source), file, "exec"), names)
    return names["main"]


@pytest.mark.parametrize("name", IN_ORDER | OTHERWISE)
def test_it_means_what_python_does(name):
    main = defined((IN_ORDER | OTHERWISE)[name])
    assert bool(histories(lower(body_of(main)))) == (name in IN_ORDER)
    for length in (1, 3):
        assert_agrees(main(length))


@pytest.mark.parametrize("name", IN_ORDER)
def test_native_code_agrees(name):
    comparison.assert_agrees(defined(IN_ORDER[name])(4))


@pytest.mark.parametrize("backend", ["native", "python", "replay"])
def test_a_store_past_the_end_raises(backend):
    main = defined("xs = np.zeros(2)\nfor t in range(n):\n    xs[t] = yield from draw(0)")
    with pytest.raises(IndexError, match="index 2 is out of"):
        infer.smc(main(3), 5, backend=backend)


@model
def walk(ys):
    xs = np.empty(len(ys))
    for t, y in enumerate(ys):
        xs[t] = yield from sample(Normal(xs[t - 1] if t else 0.0, 1.0))
        yield from observe(Normal(xs[t], 1.0), y)
    return xs


def test_such_a_model_is_markov():
    ys = np.random.default_rng(0).normal(size=200).cumsum()
    assert "is linear" in explain(walk(ys))
    post = infer.csmc(walk(ys), 8, seed=1)  # which warns if a sweep is quadratic
    truth = kalman(ys, first_mean=0, first_cov=1, motion=1, motion_cov=1, sensor=1, sensor_cov=1)
    errors = (post.mean() - truth.means[:, 0]) / truth.sds[:, 0] * np.sqrt(post.bulk_ess())
    assert np.abs(errors).max() < 4.5
