"""Keep a filter's particles in step when no `observe` marks the data.

Each step takes every particle to its next station. Those left behind in a loop that others are
also in then catch up, so that runs may make different numbers of scores on the way to a datum.
Runs in different loops, as on the two sides of a change point, go on side by side.
"""

from collections.abc import Hashable, Sequence

from ppl.lang.addresses import Address, Station, Step

_LOOP = 3  # the parts of a step for each loop around it
_RECURSION = "recursion"


def furthest_behind(stations: Sequence[Station], replayed: bool) -> int | None:
    """Of these sorted stations, the first whose particles are to catch up, if any.

    If `replayed`, the branches of an `if` have no station in common, and count as one.
    """
    if len(stations) == 1:
        return None
    paths = [_path(station, replayed) for station in stations]
    loops = [_outermost_loop(path) for path in paths]
    if not replayed and _RECURSION in loops:
        return 0
    places = [_iterations(path) for path in paths] if replayed else paths
    last = dict(zip(loops, places))
    behind = (i for i, loop in enumerate(loops) if loop and places[i] != last[loop])
    return next(behind, None)


def are_abreast(stations: Sequence[Station], replayed: bool) -> bool:
    """Whether their runs are equally far through the data, and so can be ranked.

    Two loops that began after equally many observations need not be over the same data.
    """
    if len(stations) == 1:
        return True
    paths = [_path(station, replayed) for station in stations]
    steps = [step for path in paths if (step := next(filter(_in_loop, path), None))]
    loops, starts = set(map(_outermost_loop, paths)), {step[1] for step in steps}
    progress = {step[1] + step[2] for step in steps}
    return len(steps) == len(paths) and len(starts) == len(loops) and len(progress) == 1


def _path(station: Address, replayed: bool) -> list[Step]:
    """Outermost call first. A replayed step begins with a loop that is the whole function."""
    steps, address = [station.step], station.caller
    while address:
        steps.append(address.step)
        address = address.caller
    return [step[_LOOP * replayed :] for step in reversed(steps)]


def _in_loop(step: Step) -> bool:
    return len(step) > _LOOP


def _outermost_loop(path: list[Step]) -> Hashable:
    """Its calls, its position and the observations before it."""
    for depth, step in enumerate(path):
        if _in_loop(step):
            return *path[:depth], step[:2]
        if step in path[:depth]:
            return _RECURSION
    return None


def _iterations(path: list[Step]) -> list[Step]:
    return [step[:-1] for step in path if _in_loop(step)]
