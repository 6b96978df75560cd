"""Merging changes no answer of a generated program."""

from collections import defaultdict

import pytest

from ppl import ModelError, infer, model
from ppl.lang.prepared import Prepared
from ppl.lang.records import in_order
from ppl.measure import Mass
from ppl.stack import Enum
from ppl.stack.interpret import Interpreter
from tests.generated.test_agreement import attempt, for_programs
from tests.lang import oracle


@model
def shown(m):
    return repr((yield from m))


def exact(m, backend):
    try:
        return infer.exact(shown(m), backend=backend)
    except ModelError as error:
        if "never run" in error.problem and error.__context__:
            raise error.__context__ from None  # which kept the effect from being run
        raise


def marginals_by_listing(m):
    tables = defaultdict(lambda: defaultdict(list))
    for weight, run in Enum().entries(Interpreter(Prepared(m), Enum(), True).outcomes()):
        visits = defaultdict(int)
        for name, value, _ in in_order(run.records):
            tables[name][visits[name]].append((value, weight))
            visits[name] += 1
    return {n: [Mass(pairs).normalised() for pairs in t.values()] for n, t in tables.items()}


@pytest.mark.parametrize(
    ("profile", "backend"), [("discrete", "python"), ("discrete", "replay"), ("unlowered", "auto")]
)
def test_generated_programs(profile, backend):
    def check(m):
        failures = set()
        expected = oracle.enumerated(m, 400, failures)
        post, failure = attempt(m, lambda: exact(m, backend))
        assert failure in (failures or {None})
        if failures:
            return
        assert post.mass.isclose(Mass(expected)) and post.unexplored == 0
        for name, tables in marginals_by_listing(m).items():
            found = post.marginal(name)
            visits = zip(found if isinstance(found, list) else [found], tables, strict=True)
            assert all(mine.isclose(theirs) for mine, theirs in visits)

    for_programs(profile, check)
