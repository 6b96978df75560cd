"""The fixed random walk of a `Move`, which its `apply` and the back ends share."""

REDRAW_CHANCE = 0.25
"""How often a continuous choice is drawn afresh, and does not walk."""

_HALVINGS = 11.0


def stride(uniform: float) -> float:
    """The share of the gap between two draws from a site's prior by which its value walks.

    It ranges over many scales, since tuning it to the particles would bias the evidence.
    """
    return float(2.0 ** (-_HALVINGS * uniform))
