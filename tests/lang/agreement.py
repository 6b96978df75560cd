"""Check a model against the plain generator, on both interpreted back ends."""

from collections import defaultdict
from fractions import Fraction

import numpy as np

from ppl import infer
from ppl.lang.prepared import Prepared
from ppl.stack import Enum, Pop, Sampler, Sus, until_done
from ppl.stack.interpret import Interpreter
from tests.lang import oracle


def at_every_score(particles):
    pop = Pop(Sampler())
    sus = Sus(pop)
    step = sus.tmap_first(pop.resample(particles, ess_threshold=1)) >> sus.advance()
    return sus.tmap_first(pop.spawn(particles)) >> until_done(step) >> sus.finish()


def by_repr(interpreter):
    """The weight of each result's repr, which tells 1 from 1.0 and True."""
    masses = defaultdict(Fraction)
    for weight, outcome in Enum().entries(interpreter.outcomes()):
        masses[repr(outcome.value)] += weight
    return dict(masses)


def assert_agrees(m, lowers=True):
    expected = oracle.enumerated(m)
    assert by_repr(Interpreter(Prepared(m), Enum(), replay=True)) == expected
    assert by_repr(Interpreter(Prepared(m), Enum(), fall_back=not lowers)) == expected

    backend = "python" if lowers else "auto"
    post, replayed = (
        infer.run(at_every_score(24), m, seed=1, backend=name) for name in (backend, "replay")
    )
    assert post.backend == ("python" if lowers else "replay")
    assert repr(list(post.values)) == repr(list(replayed.values))
    assert post.log_evidence == replayed.log_evidence
    for name in (backend, "replay"):
        aligned = infer.smc(m, 24, ess_threshold=1, seed=1, backend=name)
        values = aligned.values
        values = values.tolist() if isinstance(values, np.ndarray) else values
        assert set(map(repr, values)) <= set(expected)
