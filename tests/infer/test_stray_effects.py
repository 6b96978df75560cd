"""An effect typed at a prompt, and never run, is no fault of the next model."""

import pytest

from ppl import check, explain, infer, kernels, model, observe, sample
from ppl.dist import Choice, DiscreteUniform
from ppl.messages import Run
from ppl.stack import Enum, interpret, smc


@model
def die():
    face = yield from sample(Choice([1, 2]), "face")
    yield from observe(DiscreteUniform(1, face), 1)
    return face


def stepped(m):
    run = Run(m)
    run.resume()
    run.send(2)
    run.resume()
    return run.resume().value == 2


@pytest.mark.parametrize(
    "works",
    [
        lambda m: infer.exact(m).prob(1) == pytest.approx(2 / 3),
        lambda m: infer.smc(m, 50, seed=1).prob(1) > 0.4,
        lambda m: infer.smc(m, 50, seed=1, backend="replay").prob(1) > 0.4,
        lambda m: infer.mh(m, 300, warmup=10, seed=1, backend="python").prob(1) > 0.4,
        lambda m: infer.predict(m, draws=20).prob(3) == 0,
        lambda m: len(list(infer.filtering(m, 20))) == 1,
        lambda m: "native: yes" in explain(m),
        lambda m: len(Enum().meaning(interpret(m, Enum()))) == 2,
        lambda m: not check.preserves_meaning(smc(Enum(), 2, 1), m),
        lambda m: not check.invariant(kernels.single_site(), m),
        stepped,
    ],
)
def test_it_is_not_blamed(works):
    sample(Choice([0]))
    assert works(die())
