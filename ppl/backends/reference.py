"""Run a pipeline through its own `apply`: slow, and the definition of what the others do."""

from collections import defaultdict
from typing import Any

import numpy as np

from ppl.backends.outcome import Particles
from ppl.backends.sites import Repeating, sites_of
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Stream
from ppl.numerics.weights import effective_size, log_of, log_total, scaled
from ppl.stack import InferenceTransformation, Pop, Sampler
from ppl.stack.interpret import Interpreter


def run_by_apply(
    pipeline: InferenceTransformation[Any, Any], prepared: Prepared, stream: Stream, backend: str
) -> Particles:
    interpreter = Interpreter(prepared, pipeline.source, backend == "replay", backend == "auto")
    pop = pipeline.target
    with prepared.guarded(repeatable=True):
        computation = pipeline.apply(interpreter.outcomes())
        if pop.is_exact:
            particles = [(weight, outcome) for outcome, weight in pop.meaning(computation).items()]
        elif isinstance(pop, Pop) and isinstance(pop.inner, Sampler):
            particles = list(pop.inner.run(pop.unwrap(computation), stream))
        else:
            raise TypeError(
                f"infer.run needs a pipeline that ends in Pop(Sampler()), but this one ends in "
                f"{pop!r}. If that is a Sus, add >> sus.finish()."
            )
    outcomes = [outcome for weight, outcome in particles if weight]
    log_weights = np.array([log_of(weight) for weight, _ in particles if weight], dtype=float)
    # Copies made since the last score count as one, as they did before that resampling.
    merged: defaultdict[int, float] = defaultdict(float)
    for outcome, weight in zip(outcomes, scaled(log_weights)[0]):
        merged[id(outcome.last_score or outcome)] += weight
    return Particles(
        values=lambda: [outcome.value for outcome in outcomes],
        log_weights=log_weights,
        sites=sites_of([o.records for o in outcomes], Repeating(prepared.model)),
        log_evidence=log_total(log_weights),
        ess=effective_size(np.array(list(merged.values()))),
        backend="replay" if interpreter.replay else "python",
        extinction=interpreter.extinction,
    )
