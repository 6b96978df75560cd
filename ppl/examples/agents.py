"""A speaker and a listener who reason about each other: why "some" suggests "not all"."""

from fractions import Fraction

from ppl import DiscreteProgram, Mass, condition, infer, model, observe, sample
from ppl.dist import Choice, DiscreteUniform

APPLES = 3
TRUE_OF = {"none": range(1), "some": range(1, APPLES + 1), "all": range(APPLES, APPLES + 1)}
"""The numbers of red apples for which each word is true."""


@model
def listener(word: str, depth: int) -> DiscreteProgram[int]:
    """How many apples are red? At depth 0 the word is merely true; deeper, a speaker chose it."""
    red = yield from sample(DiscreteUniform(0, APPLES))
    if depth == 0:
        yield from condition(red in TRUE_OF[word])
    else:
        yield from observe(infer.exact(speaker(red, depth)).as_dist(), word)
    return red


@model
def speaker(red: int, depth: int) -> DiscreteProgram[str]:
    """Picks a word in proportion to the chance that a simpler listener guesses right."""
    word = yield from sample(Choice(list(TRUE_OF)))
    guess = yield from sample(infer.exact(listener(word, depth - 1)).as_dist())
    yield from condition(guess == red)
    return word


def beliefs(word: str, depth: int) -> Mass[int]:
    return infer.exact(listener(word, depth)).mass.normalised()


def main() -> None:
    print(f'Of {APPLES} apples, "some" are red. The listener believes:')
    print("depth" + "".join(f"{f'{red} red':>8}" for red in range(APPLES + 1)))
    for depth in range(5):
        table = beliefs("some", depth)
        cells = (str(table.get(red, Fraction(0))) for red in range(APPLES + 1))
        print(f"{depth:>5}" + "".join(f"{cell:>8}" for cell in cells))


if __name__ == "__main__":
    main()
