"""Random nests of sub-models over few values, so that most states merge and tables are reused."""

import random
from fractions import Fraction

import pytest

from ppl import infer
from ppl.stack import Enum
from ppl.stack.interpret import interpret
from tests.exact.test_generated import marginals_by_listing
from tests.generated.programs import load

HEADER = """
from fractions import Fraction as F
from ppl import condition, model, observe, record, sample, score
from ppl.dist import Bernoulli
"""
STATEMENTS = [
    "x = yield from sample(Bernoulli(F(1 + x, 4)), 'a')",
    "x = (x + (yield from sample(Bernoulli(F(1, 3)), 'b'))) % 2",
    "box[0] ^= yield from sample(Bernoulli(F(1, 5)))",
    "yield from observe(Bernoulli(F(1 + box[0], 3)), x, 'seen')",
    "if x: yield from record('a', box[0])",
    "if x: yield from score(3)",
    "if box[0]: yield from condition(x == 1)",
    "x = yield from CALL(x, box)",
    "x ^= yield from CALL(box[0], [x])",
    "for _ in range(x + 1): x = yield from CALL(x, [0])",
    "if x: return (yield from CALL(0, box))",
]


def program(rng):
    text = HEADER
    for level in range(3):
        allowed = [line for line in STATEMENTS if level or "CALL" not in line]
        lines = rng.choices(allowed, k=rng.randint(2, 3))
        body = "".join(f"    {line}\n" for line in lines).replace("CALL", f"f{level - 1}")
        text += f"@model\ndef f{level}(x, box):\n{body}    return x\n"
    calls = "(yield from f2(0, box)), (yield from f1(1, box))"
    return f"{text}@model\ndef main(*_):\n    box = [0]\n    return {calls}, box[0]\n"


@pytest.mark.parametrize("seed", range(60))
def test_masses_and_marginals_are_those_of_listing_every_run(seed):
    m = load(program(random.Random(seed)))
    post = infer.exact(m, backend="python")
    assert post.mass == Enum().meaning(interpret(m, Enum()))
    assert type(post.evidence) is Fraction
    for name, tables in marginals_by_listing(m).items():
        found = post.marginal(name)
        assert (found if isinstance(found, list) else [found]) == tables
        assert post.joint().mean(name) == pytest.approx(post.mean(name))
