"""Each faulty model marks the line that its error must name."""

import collections
import functools
import io
import math
import random

import numpy as np
import pytest

from ppl import ModelError, condition, factor, infer, model, observe, record, sample, score
from ppl.dist import Bernoulli, Normal
from ppl.errors import Line
from ppl.stack import Enum
from ppl.stack.interpret import interpret
from tests.lang import oracle

BACKENDS = ["python", "replay"]
FAULTS = []


def faulty(words, *arguments, backends=BACKENDS):
    def register(function):
        for backend in backends:
            case = model(function), arguments, words, backend
            FAULTS.append(pytest.param(*case, id=f"{function.__name__}-{backend}"))

    return register


def flip():
    heads = yield from sample(Bernoulli(0.5))
    yield from score(3 if heads else 1)
    return heads


coin = model(flip)


class Sensor:
    def read(self):
        yield from score(2)

    @model
    def check(self):
        yield from score(2)


@faulty("yield from")
def a_forgotten_observation():
    x = yield from sample(Normal(0, 1))
    observe(Normal(x, 1), 0.5)  # here


@faulty("yield from")
def a_forgotten_draw():
    x = sample(Normal(0, 1))  # here
    yield from observe(Normal(x + 1, 1), 0.5)


@faulty("yield from")
def a_forgotten_draw_as_a_parameter():
    x = sample(Normal(0, 1))  # here
    yield from observe(Normal(x, 1), 0.5)


@faulty("sd")
def an_error_while_an_effect_waits():
    later = score(2)
    yield from sample(Normal(0, -1))  # here
    yield from later


@faulty("yield from")
def a_forgotten_draw_in_a_test():
    if sample(Bernoulli(0.5)):  # here
        yield from score(2)


@faulty("yield from")
def forgotten_effects_in_a_list():
    yield from flip()
    [score(2) for _ in range(2)]  # here
    yield from flip()


@faulty("yield from")
def no_yield_at_all():
    return sample(Normal(0, 1)) + 1  # here


@faulty("yield from")
def a_forgotten_sub_model():
    yield from flip()
    coin()  # here


@faulty("yield from")
def a_forgotten_helper():
    yield from flip()
    flip()  # here


@faulty("yield from")
def a_helper_used_as_a_truth():
    if flip():  # here
        yield from score(2)


@faulty("yield from")
def a_sub_model_compared_with_a_number():
    yield from condition(coin() == 1)  # here


@faulty("yield from")
def a_forgotten_method():
    yield from flip()
    Sensor().check()  # here


@faulty("yield from", Sensor())
def a_forgotten_generator_method(sensor):
    yield from flip()
    sensor.read()  # here


@faulty("yield from", flip, backends=["python"])
def a_forgotten_helper_that_was_passed_in(step):
    yield from flip()
    step()  # here


@faulty("yield from", backends=["python"])
def a_returned_sub_model():
    yield from flip()
    return coin()  # here


@faulty("not `yield`")
def a_bare_yield():
    yield from flip()
    x = yield sample(Normal(0, 1))  # here
    return x


@faulty("record")
def a_yielded_value():
    yield 3  # here


@faulty("argument", [1, 2])
def a_changed_list(items):
    yield from flip()
    items.append(3)  # here


@faulty("argument", {"rows": [np.zeros(2)]})
def a_changed_array_inside_a_dict(data):
    if (yield from flip()):
        data["rows"][0][1] += 1  # here


@faulty("argument", collections.deque([[0]]))
def a_changed_list_inside_a_deque(queue):
    yield from flip()
    queue[0][0] += 1  # here


@faulty("argument", Sensor())
def a_changed_attribute(sensor):
    sensor.last = yield from flip()  # here


@faulty("argument", io.StringIO("1\n2\n"))
def a_file_that_is_used_up(file):
    for line in file.readlines():  # here
        yield from score(int(line))


SCRATCH, MEMO = [0.0], {}


@faulty("outside the model")
def state_kept_in_a_global_object():
    SCRATCH[0] = yield from sample(Normal(0, 1))  # here
    yield from score(2)
    return SCRATCH[0]


LEVEL = 0.0


@faulty("outside the model")
def state_kept_in_a_global_variable():
    global LEVEL
    LEVEL = yield from sample(Normal(0, 1))  # here
    yield from score(2)
    yield from observe(Normal(LEVEL, 1), 0.5)


def remembered(memo):
    if "a" not in memo:
        memo["a"] = yield from sample(Bernoulli(0.5))  # here
    return memo["a"]


@faulty("without sample", backends=["replay"])
def hidden_randomness():
    x = random.random()  # here
    yield from flip()
    yield from score(x)


@faulty("without sample", np.random.default_rng(0), backends=["replay"])
def hidden_randomness_from_an_argument(rng):
    x = rng.random()  # here
    yield from flip()
    yield from score(x)


@faulty("NaN")
def a_nan_weight():
    yield from factor(math.nan if (yield from flip()) else 0.0)  # here


@faulty("finite")
def an_infinite_weight():
    yield from score(math.inf)  # here


@faulty("0 or more")
def a_negative_weight():
    yield from score(-1)  # here


@faulty("skip_missing")
def a_missing_value_in_a_long_call():
    yield from observe(  # here
        Normal(0, 1),
        None,
    )


@faulty("sd")
def an_invalid_parameter():
    yield from flip()
    yield from sample(Normal(0, -1))  # here


@faulty("True or False")
def a_condition_on_an_array():
    yield from condition(np.array([True, False]))  # here


@faulty("name")
def swapped_arguments():
    yield from record(1.5, "x")  # here


@faulty("max_steps", backends=["python"])
def an_endless_loop():
    while True:  # here
        yield from sample(Bernoulli(0.5))


@faulty("max_steps", backends=["replay"])
def an_endless_loop_of_effects():
    while True:
        yield from sample(Bernoulli(0.5))  # here


@faulty("max_steps")
def endless_recursion():
    yield from descend()


@model
def descend():
    yield from descend()  # here


@faulty("replay", backends=["python"])
def a_try_around_a_score():
    try:  # here
        yield from flip()
    finally:
        pass


@pytest.mark.parametrize(("m", "arguments", "words", "backend"), FAULTS)
def test_the_error_names_the_line_and_the_remedy(m, arguments, words, backend):
    with pytest.raises(ModelError) as caught:
        infer.smc(m(*arguments), 20, ess_threshold=1, seed=1, backend=backend, max_steps=500)
    assert caught.value.line.text.endswith("# here")
    assert words in caught.value.problem


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_memo_that_outlives_its_run_is_refused(backend):
    @model
    def remembering():
        return (yield from remembered(MEMO))

    MEMO.clear()
    with pytest.raises(ModelError, match="outside the model") as caught:
        infer.importance(remembering(), 20, seed=1, backend=backend)
    assert caught.value.line.text.endswith("# here")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_changed_argument_is_put_back(backend):
    @model
    def popping(items):
        yield from score(items.pop())

    items = [1, 2, 3]
    with pytest.raises(ModelError, match="argument"):
        infer.smc(popping(items), 20, seed=1, backend=backend)
    assert items == [1, 2, 3]


@pytest.mark.parametrize("make", [lambda: random, np.random.default_rng])
def test_enumeration_refuses_hidden_randomness(make):
    @model
    def noisy():
        yield from flip()
        yield from score(make().random())

    with pytest.raises(ModelError, match=r"sample\(\)") as caught:
        interpret(noisy(), Enum())
    assert "make().random()" in caught.value.line.text


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_strict_zip_notices_an_iterator_that_is_one_too_long(backend):
    @model
    def uneven():
        for _ in zip(iter([1, 2]), [3], strict=True):  # here
            yield from flip()

    with pytest.raises(ValueError, match="zip") as caught:
        infer.smc(uneven(), 4, seed=1, backend=backend)
    assert Line(__file__, oracle.failure(caught.value, uneven())[1]).text.endswith("# here")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_dead_population_names_its_last_score(backend):
    @model
    def impossible():
        yield from flip()
        yield from condition(False)

    post = infer.smc(impossible(), 10, seed=1, backend=backend)
    assert post.log_evidence == -math.inf
    with pytest.raises(ModelError, match=r"condition\(False\)"):
        post.mean()


@pytest.mark.parametrize(("m", "words"), [(coin, "not been called"), (flip, "@model"), (3, "3")])
def test_what_is_not_a_model_is_refused(m, words):
    with pytest.raises(ModelError, match=words):
        infer.smc(m)


# What follows looks like a fault, and is not.

rows = iter([1, 2])


class Table:
    def __init__(self):
        self.rows = [1, 2]

    @functools.cached_property
    def total(self):
        return sum(self.rows)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_attribute_is_no_global_and_a_cached_property_no_change(backend):
    @model
    def reading(table):
        yield from score(table.total * len(table.rows))

    post = infer.smc(reading(Table()), 4, seed=1, backend=backend)
    assert post.log_evidence == pytest.approx(math.log(6))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_counter_or_a_cache_may_live_outside_the_model(backend):
    calls, cache = [], {}

    @model
    def counted():
        heads = yield from flip()
        calls.append(heads)
        return cache.setdefault(heads, 2 * heads)

    post = infer.importance(counted(), 10, seed=1, backend=backend)
    assert [2 * heads for heads in calls] == list(post.values)
