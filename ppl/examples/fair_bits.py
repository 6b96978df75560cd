"""One program, two readings: its exact table, and its runs on explicit lists of fair bits."""

from fractions import Fraction
from itertools import product

from ppl import DiscreteProgram, Mass, model, sample
from ppl.dist import Bernoulli
from ppl.stack import Bits, Enum, interpret


@model
def coin(bias: Fraction = Fraction(1, 2)) -> DiscreteProgram[bool]:
    return (yield from sample(Bernoulli(bias)))


@model
def xor2() -> DiscreteProgram[bool]:
    first = yield from coin()
    second = yield from coin()
    return first != second


@model
def both() -> DiscreteProgram[bool]:
    if (yield from coin()):
        return (yield from coin())
    return False


def show(value: bool) -> str:
    return "tt" if value else "ff"


def table(measure: Mass[bool]) -> str:
    return "{" + ", ".join(f"{show(value)} ↦ {measure[value]}" for value in sorted(measure)) + "}"


def main() -> None:
    enum, bits = Enum(), Bits()
    for name, m in [("xor2", xor2()), ("coin(1/3)", coin(Fraction(1, 3))), ("both", both())]:
        print(f"table of {name}: {table(enum.meaning(interpret(m, enum)))}")

    program = interpret(xor2(), bits)
    for given in ([0, 1], [1, 1], [1]):
        print(f"xor2 on {given}:", *bits.run(program, given).trace(show), sep="\n")

    runs = [bits.run(program, given) for given in product((0, 1), repeat=2)]
    counted = Mass((run.result.unwrap(), Fraction(1, len(runs))) for run in runs)
    agrees = counted == enum.meaning(interpret(xor2(), enum))
    print(f"xor2 over all {len(runs)} lists of two bits: {table(counted)}")
    print("the sampler and the table", "agree" if agrees else "DIFFER")


if __name__ == "__main__":
    main()
