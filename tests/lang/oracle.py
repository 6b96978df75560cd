"""What a model means: plain Python runs its generator, from the start, for every path."""

import contextlib
import math
import traceback
from collections import defaultdict
from fractions import Fraction

from ppl.dist import Choice
from ppl.lang.model import Enter
from ppl.numerics.streams import Stream


class Ended(BaseException):
    """The run has no weight left, or waits for a choice."""


class TooManyRuns(Exception):
    pass


def drive(m, perform):
    """Run the generator, with `perform(kind, *args, **kwargs)` answering each effect."""
    generator = iter(m.function(*m.args, **m.kwargs))
    try:
        return _drive(generator, perform)
    finally:
        with contextlib.suppress(RuntimeError):  # an abandoned run may yield in a `finally`
            generator.close()


def _drive(generator, perform):
    resume, reply = generator.send, None
    while True:
        try:
            request = resume(reply)
        except StopIteration as stop:
            return stop.value
        try:
            resume = generator.send
            if isinstance(request, Enter):
                reply = drive(request.model, perform)
            else:
                reply = perform(request.kind, *request.args, **request.kwargs)
        except Exception as error:
            resume, reply = generator.throw, error


class Path:
    """One run of a discrete model, in which the choices are given by position."""

    def __init__(self, choices):
        self.choices, self.weight, self.options = iter(choices), Fraction(1), 0

    def __call__(self, kind, first, second=None, *_, **__):
        if kind == "sample":
            among_objects = isinstance(first, Choice)
            dist = Choice(range(len(first.values)), first.weights) if among_objects else first
            support = list(dist.support())
            if (index := next(self.choices, None)) is None:
                self.options = len(support)
                raise Ended
            self.weigh(dist.mass(support[index]))
            return first.values[support[index]] if among_objects else support[index]
        if kind != "record":
            self.weigh(first.mass(second) if kind == "observe" else Fraction(first))
        return None

    def weigh(self, weight):
        self.weight *= weight
        if not self.weight:
            raise Ended


def enumerated(m, most=10_000, failures=None):
    """The unnormalised weight of each result's repr. Errors go in `failures`, if it is given."""
    masses, pending = defaultdict(Fraction), [()]
    for _ in range(most):
        if not pending:
            return dict(masses)
        path = Path(choices := pending.pop())
        try:
            masses[repr(drive(m, path))] += path.weight
        except Ended:
            pending += [(*choices, index) for index in range(path.options)]
        except Exception as error:
            if failures is None:
                raise
            failures.add(failure(error, m))
    raise TooManyRuns


class Draw:
    """One run on a random stream."""

    def __init__(self, stream):
        self.stream, self.log_weight, self.sites = stream, 0.0, defaultdict(list)

    def __call__(self, kind, *args, **kwargs):
        return getattr(self, kind)(*args, **kwargs)

    def sample(self, dist, name, proposal):
        value = (proposal or dist).sample(self.stream)
        if proposal:
            self.factor(dist.log_density(value) - proposal.log_density(value))
        self.record(name, value)
        return value

    def observe(self, dist, value, name, skip_missing):
        self.factor(dist.log_density(value))
        self.record(name, value)

    def score(self, weight):
        self.factor(math.log(weight) if weight else -math.inf)

    condition = score

    def factor(self, log_weight):
        self.log_weight += log_weight
        if self.log_weight == -math.inf:
            raise Ended

    def record(self, name, value):
        if name is not None:
            self.sites[name].append(value)


def drawn(m, particles, seed, failures):
    """The result and the Draw of each particle that keeps some weight."""
    root, runs = Stream.from_seed(seed), []
    for slot in range(particles):
        draw = Draw(root.child(slot))
        try:
            runs.append((drive(m, draw), draw))
        except Ended:
            continue
        except Exception as error:
            failures.add(failure(error, m))
    return runs


def failure(error, m):
    """The error's type, and the innermost line of the model's file that it names."""
    file = m.function.__code__.co_filename
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    named = getattr(error, "line", None)
    return type(error), named.number if named and named.file == file else [0, *lines][-1]
