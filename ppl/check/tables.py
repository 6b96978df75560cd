"""Comparing two measures exactly, and showing them when they differ."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from ppl.errors import ModelError
from ppl.measure import Mass


class MeaningError(AssertionError):
    """Two measures that should be equal are not. The message shows both."""

    def __init__(self, claim: str, expected: Mass[Any], actual: Mass[Any]) -> None:
        rows = [["value", "expected", "actual", ""]]
        for value in expected + actual:
            wanted, found = expected.weight(value), actual.weight(value)
            rows.append([repr(value), str(wanted), str(found), "" if wanted == found else "<--"])
        rows.append(["total", str(expected.total), str(actual.total), ""])
        super().__init__(f"{claim}\n{columns(rows)}")
        self.expected = expected
        self.actual = actual


def columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(["", *map(str.ljust, row, widths)]).rstrip() for row in rows)


def rational(measure: Mass[Any]) -> Mass[Any]:
    """The measure, refused unless its weights are exact."""
    for value, weight in measure.items():
        if not isinstance(weight, Fraction):
            raise ModelError(
                f"an exact check needs rational weights, but the weight of {value!r} is the float "
                f"{weight}. Write each probability and score as an int or a Fraction, such as "
                "Fraction(3, 10) for 0.3, and use score() in place of factor() or a density."
            )
    return measure


def require_equal(claim: str, expected: Mass[Any], actual: Mass[Any]) -> None:
    if rational(expected) != rational(actual):
        raise MeaningError(claim, expected, actual)
