"""The ways in which a Markov kernel makes a site's choice, and the densities of what it chose.

A choice is a value with its coordinates: a float for a COUNT or a NUMBER, a flat array for an
array, and None if it is OPAQUE. CPython runs these functions, and the compiler inlines them.
"""

import math
from typing import Any

import numpy as np

from ppl.dist.coordinates import (
    coordinate_of,
    draw_coordinate,
    draw_coordinate_for,
    kept_coordinate,
    log_density_at,
    log_density_for,
    log_stretch,
    value_at,
)
from ppl.dist.forms import (
    COUNT,
    ELEMENTS,
    NUMBER,
    OPAQUE,
    REAL_ARRAY,
    element,
    elements_of,
    form_of,
    shaped,
    size_of,
)
from ppl.dist.variates import log_gamma_variate, positive
from ppl.numerics.special import lgamma
from ppl.numerics.streams import Rng

_LARGEST_COUNT = 2.0**53


def drawn(form: int, dist: Any, rng: Rng) -> tuple[Any, Any]:
    """From the prior."""
    if form == NUMBER:
        return placed(form, dist, draw_coordinate(dist, rng))
    if form <= REAL_ARRAY:
        return with_value(form, dist, dist.sample(rng))
    draws = np.empty(size_of(dist))
    if form == ELEMENTS:
        elements = elements_of(dist)
        for index in range(len(draws)):
            draws[index] = draw_coordinate(element(elements, index), rng)
        return placed(form, dist, draws)
    for index in range(len(draws)):
        draws[index] = log_gamma_variate(dist.concentration[index], rng)
    return placed(form, dist, draws[:-1] - draws[-1])


def proposed(form: int, dist: Any, proposal: Any, rng: Rng) -> tuple[Any, Any]:
    if form == NUMBER and form_of(proposal) == NUMBER:
        coordinate = draw_coordinate_for(dist, proposal, rng)
        return placed(form, dist, coordinate)
    return with_value(form, dist, proposal.sample(rng))


def placed(form: int, dist: Any, coordinates: Any) -> tuple[Any, Any]:
    """At these coordinates. A count is rounded."""
    if form == COUNT:
        count = round(min(max(coordinates, -_LARGEST_COUNT), _LARGEST_COUNT))
        return count, float(count)
    if form == NUMBER:
        return value_at(dist, coordinates), coordinates
    if form == REAL_ARRAY:
        return shaped(dist, coordinates), coordinates
    entries = np.empty(size_of(dist))
    if form == ELEMENTS:
        elements = elements_of(dist)
        for index in range(len(entries)):
            entries[index] = value_at(element(elements, index), float(coordinates[index]))
        return shaped(dist, entries), coordinates
    log_shares = _log_shares(coordinates)
    for index in range(len(entries)):
        entries[index] = positive(math.exp(log_shares[index]))
    return entries, coordinates


def with_value(form: int, dist: Any, value: Any) -> tuple[Any, Any]:
    if form == OPAQUE:
        return value, None
    if form == COUNT:
        return value, float(value)
    if form == NUMBER:
        return value, coordinate_of(dist, value)
    entries = np.array(np.ravel(value), float)
    if form == REAL_ARRAY:
        return value, entries
    if form == ELEMENTS:
        elements = elements_of(dist)
        for index in range(len(entries)):
            entries[index] = coordinate_of(element(elements, index), float(entries[index]))
        return value, entries
    for index in range(len(entries)):
        entries[index] = math.log(positive(float(entries[index])))
    return value, entries[:-1] - entries[-1]


def reused(form: int, dist: Any, value: Any, coordinates: Any) -> tuple[Any, Any]:
    """The same value under other parameters. Its coordinates change if its bounds have."""
    if form == NUMBER:
        return value, kept_coordinate(dist, value, coordinates)
    if form != ELEMENTS:
        return value, coordinates
    elements, entries, kept = elements_of(dist), np.ravel(value), np.empty(size_of(dist))
    for index in range(len(kept)):
        entry, old = float(entries[index]), float(coordinates[index])
        kept[index] = kept_coordinate(element(elements, index), entry, old)
    return value, kept


def densities(form: int, dist: Any, value: Any, coordinates: Any) -> tuple[float, float]:
    """The value's log density, and the log Jacobian that makes it that of the coordinates."""
    if form == NUMBER:
        log_density = log_density_at(dist, value, coordinates)
        return log_density, log_stretch(dist, coordinates) if log_density > -math.inf else 0.0
    if form <= REAL_ARRAY:
        return dist.log_density(value), 0.0
    log_density, log_jacobian = 0.0, 0.0
    if form == ELEMENTS:
        elements, entries = elements_of(dist), np.ravel(value)
        for index in range(len(entries)):
            entry, coordinate = float(entries[index]), float(coordinates[index])
            terms = densities(NUMBER, element(elements, index), entry, coordinate)
            log_density += terms[0]
            log_jacobian += terms[1]
        return log_density, log_jacobian
    log_shares = _log_shares(coordinates)
    for index, shape in enumerate(dist.concentration):
        log_density += (shape - 1) * float(log_shares[index]) - lgamma(shape)
        log_jacobian += float(log_shares[index])
    return log_density + lgamma(sum(dist.concentration)), log_jacobian


def log_proposed(form: int, dist: Any, proposal: Any, value: Any, coordinates: Any) -> float:
    if form == NUMBER and form_of(proposal) == NUMBER:
        return log_density_for(dist, proposal, value, coordinates)
    return float(proposal.log_density(value))


def _log_shares(coordinates: Any) -> Any:
    logs, top = np.zeros(len(coordinates) + 1), 0.0
    for index in range(len(coordinates)):
        logs[index] = coordinates[index]
        top = max(top, float(coordinates[index]))
    total = 0.0
    for index in range(len(logs)):
        total += math.exp(logs[index] - top)
    return logs - top - math.log(total)
