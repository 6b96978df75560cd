"""Each feature of Python, checked against the plain generator."""

import dataclasses
import decimal
import functools
import itertools
from collections import Counter, OrderedDict, deque
from fractions import Fraction

import numpy as np
import pytest

from ppl import condition, infer, model, observe, record, sample, score
from ppl.dist import Bernoulli, Choice, DiscreteUniform
from ppl.stack import Enum
from ppl.stack.interpret import interpret
from tests.lang import oracle
from tests.lang.agreement import assert_agrees

LOWERED, REPLAYED = [], []


def lowered(function):
    LOWERED.append(model(function))
    return LOWERED[-1]


def replayed(function):
    REPLAYED.append(model(function))
    return REPLAYED[-1]


def flip():
    """A plain generator. Its uneven score makes SMC fork here."""
    heads = yield from sample(Bernoulli(Fraction(1, 2)))
    yield from score(3 if heads else 1)
    return int(heads)


@model
def coin():
    return (yield from flip())


@lowered
def loops_with_else():
    total = tries = 0
    while tries < 3:
        tries += 1
        if (yield from flip()):
            continue
        for step in range(2):
            if (yield from flip()):
                break
            total += step
        else:
            break
    else:
        total += 100
    return total, tries


@lowered
def a_suspending_while_test():
    count = 0
    while count < 3 and (yield from flip()):
        count += 1
    else:
        count += 10
    return count


@lowered
def returns_from_statements_that_never_suspend():
    first = yield from flip()
    second = yield from flip()
    if first and second:
        return "both"
    for candidate in range(2):
        try:
            if candidate == first + second == 1:
                return None
        finally:
            first += 0
    return first, second


@lowered
def jumps_from_try():
    items, seen = iter([0, 1, 2]), []
    while True:
        try:
            item = 2 // next(items)
        except StopIteration:
            break
        except ZeroDivisionError:
            continue
        finally:
            seen.append("tried")
        seen.append(item + (yield from flip()))
    return seen


@lowered
def patterns():
    match (yield from flip()), [(yield from flip()), 5]:
        case 0, [0, *rest]:
            result = rest + [(yield from flip())]
        case first, [second, _] if first == second:
            result = {"same": (yield from flip())}
        case _:
            result = None
    match result:
        case {"same": 1, **others}:
            return others, (yield from flip())
        case None:
            return "none"
    return result


@lowered
def unpacking_and_walrus():
    first, *rest = (yield from flip()), (yield from flip()), 7
    if (total := first + (yield from flip())) > 1:
        first, total = total, first
    return first, rest, total, (total := 5) + (yield from flip()) + total


@lowered
def order_of_evaluation():
    log, cells = [], [0, 0]

    def note(value):
        log.append(value)
        cells[0] += 1
        return value

    def noted():
        return note((yield from flip()))

    total = cells[0] + (yield from noted()) * note(5)
    cells[0] += yield from noted()
    cells[note(1)] = yield from noted()
    both = (yield from noted()) and note(7) > (yield from noted()) > note(-1)
    return total, cells, both, f"{log}{(yield from noted())}", log


@lowered
def a_variable_that_may_be_unbound():
    if first := (yield from flip()):
        maybe = 1
    yield from flip()
    try:
        return maybe
    except UnboundLocalError:
        return first


@lowered
def iterators_are_state():
    pairs = enumerate(zip(itertools.chain("a", "bc"), itertools.count(5)), start=1)
    backwards, seen = reversed([1, 2, 3]), []
    for pair in pairs:
        if (yield from flip()):
            seen.append((pair, next(pairs, None), next(backwards)))
    return seen


@lowered
def a_list_that_grows_under_its_loop():
    pending = [2]
    for depth in pending:
        if depth and (yield from flip()):
            pending += [depth - 1] * 2
    return pending


@lowered
def views_see_later_changes():
    results = []
    for table in ({"a": 0, "b": 0}, Counter(a=0, b=0)):
        values, items, backwards = table.values(), iter(table.items()), reversed(table.values())
        next(items)
        heads = yield from flip()
        table["b"] += heads
        results.append((list(values), next(items), next(backwards)))
    return results


@lowered
def loops_over_an_ordered_dict():
    table, seen = OrderedDict(a=0, b=0), []
    for key, value in table.items():
        table["b"] += yield from flip()
        seen.append((key, value))
    return seen


STEPS = [1, 2, 4]


@lowered
def neighbouring_pairs():
    total = 0
    for before, after in itertools.pairwise(STEPS):
        total += (after - before) * (yield from flip())
    return total


@lowered
def strict_zip_of_an_iterator():
    seen = []
    for pair in zip(iter([1, 2]), [3, 4], strict=True):
        seen.append((pair, (yield from flip())))
    return seen


@dataclasses.dataclass
class Urn:
    red: int = 1
    blue: int = 1

    def add(self, red):
        self.red += red
        self.blue += not red


class Slotted:
    __slots__ = ("__count",)

    def __init__(self):
        self.__count = 0

    @model
    def bump(self):
        self.__count += yield from flip()
        return self.__count


class Doubled(Slotted):
    __slots__ = ()

    @model
    def bump(self):
        return 2 * (yield from super().bump())


@lowered
def methods():
    counter = Doubled()
    bump = counter.bump
    return (yield from counter.bump()), (yield from bump())


@lowered
def objects_changed_in_place():
    urn, seen, queue, tally = Urn(), set(), deque(maxlen=1), np.zeros((2, 2), int)
    row, add, cycle = tally[1], urn.add, []
    cycle.append(cycle)
    for step in range(2):
        heads = yield from flip()
        add(heads)
        seen.add(heads)
        queue.append(heads)
        row[step] += heads
    return urn, seen, queue, tally.T.tolist(), cycle[0] is cycle


@model
def grow(items):
    items.append((yield from flip()))
    yield from flip()


@lowered
def aliases_across_frames():
    items = []
    holder = {"items": items}
    yield from grow(items)
    yield from grow(holder["items"])
    return items, holder["items"] is items


@lowered
def closures_see_later_assignments():
    level = 0
    read, keyed = (lambda: level), dict(key=lambda: level)  # noqa: C408

    def raise_level():
        nonlocal level
        level += yield from flip()

    yield from raise_level()
    level *= 10
    yield from raise_level()
    return read(), keyed["key"](), level


@lowered
def a_key_function_kept_in_a_dict():
    level = 0
    options = dict(key=lambda: level)  # noqa: C408
    level = yield from flip()
    return options["key"]()


def memoised(function):
    memo = {}

    @functools.wraps(function)
    def remembering(key):
        if key not in memo:
            memo[key] = yield from function()
        return memo[key]

    return remembering


@lowered
def a_memo_belongs_to_its_run():
    f = memoised(flip)
    yield from flip()
    return (yield from f("a")) + (yield from f("a")) + (yield from f("b"))


@model
def scaled_by(factor):
    @model
    def scaled():
        return factor * (yield from flip())

    yield from flip()
    return scaled


@model
def twice(m):
    return (yield from m) + (yield from m)


@model
def passed_on():
    return coin()


@lowered
def models_as_values():
    options = []
    options.extend(map(twice, [(yield from scaled_by(10))(), passed_on()]))
    options.append(coin())
    options.pop()
    return (yield from options[(yield from flip())])


@lowered
def effects_as_values():
    draw = sample(Bernoulli(Fraction(1, 4)))
    later = [observe(Bernoulli(Fraction(1, 4)), seen) for seen in (True, False)]
    if (yield from flip()):
        yield from flip()
    for effect in later:
        yield from effect
    return (yield from draw)


@model
def with_options(first, /, *rest, scale=2, **named):
    return (first + sum(rest) + sum(named.values())) * scale + (yield from flip())


@lowered
def every_kind_of_parameter():
    return (yield from with_options(1, *[2, 3], extra=4)), (yield from with_options(1, scale=5))


@model
def tree(depth):
    if depth == 0 or not (yield from flip()):
        return 1
    return (yield from tree(depth - 1)) + (yield from tree(depth - 1))


@lowered
def recursion():
    return (yield from tree(2))


@lowered
def a_choice_among_the_runs_own_objects():
    left, right = [0], [0]
    for _ in range(2):
        (yield from sample(Choice([left, right]))).append(len(left))
        yield from flip()
    return left, right


@lowered
def a_choice_of_an_old_item_of_a_history():
    rows = [[0]]
    for _ in range(6):
        rows.append([1])
    chosen = yield from sample(Choice([None, rows[0]]))
    if chosen:
        chosen.append(2)
    return rows


@lowered
def a_history_whose_items_are_still_in_use():
    live = [0]
    rows, others = [deque([live])], [[5]]
    rows.append(others[0])
    for _ in range(6):
        rows.append([1])
        others.append([2])
    for _ in range(2):
        live[0] += yield from flip()
        others[0][0] += live[0]
    return rows, others


@lowered
def a_history_read_in_every_way():
    xs = []
    for step in range(9):
        xs.append(xs[-1] + step if xs else 0)
        yield from score(2)
    xs.append((yield from flip()))
    seen = xs[-2:], xs[-7], xs[3:1], xs[::-4], xs[np.int64(1)], len(xs)
    yield from flip()
    xs[0] = 5
    return seen, xs


@lowered
def long_data_with_a_writable_alias():
    data, array = list(range(20)), np.arange(20)
    alias, view = data, array[:2]
    for _ in range(2):
        heads = yield from flip()
        alias[0] += heads
        view += heads
    return data[0], int(array[0])


@lowered
def equal_is_not_identical():
    values = [1, 1.0, True, 0.0, -0.0]
    return values[(yield from sample(DiscreteUniform(0, 4)))], (yield from flip())


@lowered
def a_generator_seeded_by_a_draw():
    rng = np.random.default_rng((yield from flip()))
    yield from flip()
    return int(rng.integers(100))


@lowered
def a_dead_run_stops():
    heads = yield from flip()
    yield from condition(heads == 1)
    return 1 // heads


@model
def fails_on_tails():
    return 1 // (yield from flip())


@replayed
def an_error_caught_by_the_caller():
    try:
        return (yield from fails_on_tails())
    except ZeroDivisionError:
        return -(yield from flip())


@replayed
def a_finally_that_scores():
    try:
        return (yield from flip())
    finally:
        yield from flip()


@replayed
def a_context_belongs_to_its_run():
    digits = 2 + (yield from flip())
    with decimal.localcontext(prec=digits):
        yield from flip()
        return decimal.Decimal(1) / 3


@replayed
def a_running_generator():
    squares, total = (k * k for k in range(3)), 0
    for square in squares:
        total += square * (yield from flip())
    return total


@replayed
def a_local_cache():
    cached = functools.cache(lambda key: [])
    cached(0).append((yield from flip()))
    return cached(0)


@replayed
def a_strided_view():
    array = np.zeros(3)
    windows = np.lib.stride_tricks.sliding_window_view(array, 2)
    heads = yield from flip()
    array[1] = heads
    return windows.tolist()


@replayed
def a_record_of_a_structured_array():
    table = np.zeros(2, [("count", int)])
    row = table[0]
    row["count"] += yield from flip()
    return table.tolist()


@replayed
def a_table_keyed_by_id():
    urn = Urn()
    names = {id(urn): "urn"}
    yield from flip()
    return names.get(id(urn))


@replayed
def a_deeply_nested_tuple():
    chain = ()
    for link in itertools.product(range(32), repeat=2):
        chain = (sum(link), chain)
    return (yield from flip()) + chain[0]


@pytest.mark.parametrize("m", LOWERED, ids=lambda m: m.__name__)
def test_a_lowered_model_agrees_with_its_generator(m):
    assert_agrees(m())


@pytest.mark.parametrize("m", REPLAYED, ids=lambda m: m.__name__)
def test_a_model_that_falls_back_agrees_with_its_generator(m):
    assert_agrees(m(), lowers=False)


@model
def polya():
    urn = Urn()
    for _ in range(3):
        red = yield from sample(Bernoulli(Fraction(urn.red, urn.red + urn.blue)))
        urn.add(red)
        yield from score(2 if red else 1)
    return urn.red - 1


def test_the_oracle_and_the_interpreter_match_hand_arithmetic():
    expected = {reds: Fraction(2**reds, 4) for reds in range(4)}
    assert oracle.enumerated(polya()) == {repr(reds): mass for reds, mass in expected.items()}
    assert dict(Enum().meaning(interpret(polya(), Enum())).items()) == expected


@pytest.mark.parametrize("backend", ["python", "replay"])
def test_smc_finds_the_evidence(backend):
    post = infer.smc(polya(), 2_000, ess_threshold=1, seed=1, backend=backend)
    # The standard deviations are under 0.015 and 0.02.
    assert post.log_evidence == pytest.approx(np.log(15 / 4), abs=0.06)
    assert post.prob(3) == pytest.approx(8 / 15, abs=0.08)


def test_a_score_on_a_path_that_returns_is_followed_by_resampling():
    @model
    def leaves(depth):
        if depth == 0:
            yield from score(2 * (yield from sample(Bernoulli(0.5))))
            return 1
        return (yield from leaves(depth - 1)) + (yield from leaves(depth - 1))

    # Without resampling, all 200 would die. The standard deviation is 0.4.
    post = infer.smc(leaves(5), 200, ess_threshold=1, seed=1, backend="python")
    assert post.log_evidence == pytest.approx(0, abs=1.6)


@pytest.mark.parametrize("backend", ["python", "replay"])
def test_a_record_keeps_the_value_as_it_was(backend):
    @model
    def counting():
        counts = np.zeros(1)
        for _ in range(3):
            counts += 1
            yield from record("counts", counts)
            yield from flip()

    post = infer.smc(counting(), 10, ess_threshold=1, seed=1, backend=backend)
    assert post["counts"].reshape(10, 3).tolist() == [[1, 2, 3]] * 10
