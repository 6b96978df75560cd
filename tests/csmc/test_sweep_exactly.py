"""Conditional SMC in rational arithmetic. PPL_LONG_TESTS=1 adds the checks that take minutes."""

import functools
import itertools
import math
import os
from collections import Counter
from fractions import Fraction as F

import pytest

from ppl import check, kernels
from ppl.backends.tables.jobs import with_exact_tables
from ppl.check import MeaningError
from ppl.kernels import offspring, sweep
from ppl.kernels.chooser import below
from ppl.kernels.exact import outcomes
from ppl.kernels.indices import RULES, coupled, forced, gibbs
from ppl.kernels.table import begin, new_row
from ppl.lang.prepared import Prepared
from ppl.numerics import resampling
from ppl.numerics.integration import ancestor_probabilities
from tests.csmc.small_models import (
    FIRST,
    INITIAL,
    MOVES,
    POTENTIALS,
    guided,
    markov,
    ragged,
    remembering,
    skipping,
    sometimes_remembering,
    stopping,
    with_parameter,
)

long = pytest.mark.skipif(not os.environ.get("PPL_LONG_TESTS"), reason="set PPL_LONG_TESTS=1")
SCHEMES, REVERSIBLE = list(offspring.SCHEMES), [rule for rule in RULES if rule != "as"]


def law(run):
    found = Counter()
    for result, chance in outcomes(run):
        found[result] += chance
    return dict(found)


def check_rule(rule, m, particles=2, **options):
    kernel = kernels.conditional_smc(particles, rule=rule, **options)
    (check.invariant if rule == "as" else check.reversible)(kernel, m)


def density(path):
    moves = (MOVES[a][b] * POTENTIALS[a][b] for a, b in itertools.pairwise(path))
    return INITIAL[path[0]] * FIRST[path[0]] * math.prod(moves)


def paths(steps):
    return list(itertools.product((0, 1), repeat=steps))


P, Q = (F(1, 2), F(1, 3), F(1, 6), F(0)), (F(1, 10), F(0), F(7, 10), F(1, 5))


def moved(kernel, new, old, index):
    return law(lambda chooser: kernel(chooser, list(new), list(old), len(new), index))


@pytest.mark.parametrize(("kernel", "new"), [(gibbs, Q), (forced, P), (coupled, Q), (coupled, P)])
def test_an_index_kernel_is_balanced_by_its_mirror_image(kernel, new):
    for i, j in itertools.product(range(4), repeat=2):
        there = P[i] and P[i] * moved(kernel, new, P, i).get(j, 0)
        back = new[j] and new[j] * moved(kernel, P, new, j).get(i, 0)
        assert there == back


def test_a_forced_move_by_hand():
    assert moved(forced, P, P, 0) == {1: F(1, 2), 2: F(1, 5), 0: F(3, 10)}
    assert moved(forced, (0, F(1)), (0, F(1)), 1) == {1: 1}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("weights", [(F(1, 2), F(1, 3), F(1, 6)), (F(0), F(1, 7), F(6, 7), F(0))])
def test_conditional_resampling_is_the_schemes_law_restricted(scheme, weights):
    count = len(weights)
    plain = ancestor_probabilities(resampling.SCHEMES[scheme], weights, count)

    def resampled(chooser, parent):
        out = [None] * count
        slot = offspring.SCHEMES[scheme](chooser, [3 * w for w in weights], count, parent, out)
        return slot, tuple(out)

    assert law(lambda chooser: resampled(chooser, offspring.NOBODY)[1]) == plain
    for parent in (index for index in range(count) if weights[index]):
        assert law(lambda chooser, parent=parent: resampled(chooser, parent)) == {
            (slot, ancestors): chance / (count * weights[parent])
            for ancestors, chance in plain.items()
            for slot in range(count)
            if ancestors[slot] == parent
        }


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("m", [markov(2), remembering(2), stopping(2)], ids=repr)
def test_each_rule_keeps_the_posterior(m, rule, scheme):
    check_rule(rule, m, resampling=scheme)


@long
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("m", [remembering(3), stopping(3)], ids=repr)
def test_each_rule_keeps_the_posterior_of_longer_runs(m, rule):
    check_rule(rule, m)


@pytest.mark.parametrize("rule", ["fm-at", "cm-bs", "as"])
@pytest.mark.parametrize("m", [guided(2), ragged()], ids=repr)
def test_proposals_and_ragged_steps(m, rule):
    check_rule(rule, m)


def test_three_particles_of_which_some_wait():
    check_rule("cm-bs", stopping(2), 3)


@pytest.mark.parametrize(
    "m", [skipping(), pytest.param(sometimes_remembering(), marks=long)], ids=repr
)
def test_a_shared_step_is_not_taken_for_a_shared_future(m):
    check_rule("cm-bs", m)


def test_replay_is_reversible_too():
    check.reversible(kernels.conditional_smc(2), markov(2), backend="replay")


def test_fixed_sites_stay_and_compose_with_mh():
    kernel, m = kernels.conditional_smc(2, fixed=["bias"]), with_parameter(2)
    check.reversible(kernel, m)
    for old, row in check.transition_matrix(kernel, m).items():
        assert len(row) == 4
        assert {new[1] for new in row} == {old[1]}
    check.invariant(kernels.cycle(kernel, kernels.single_site("bias")), m)


STAYING = {
    (3, 2, "multinomial"): (763420424, 668223154, 537321937, 494097477, 447567490, 401917109),
    (3, 2, "stratified"): (732351840, 612150383, 535394353, 490060891, 441612301, 398264637),
    (2, 3, "multinomial"): (636631707, 538855299, 521594185, 471535100, 460075048, 415957162),
    (2, 3, "stratified"): (609219442, 499850775, 520867496, 468193236, 456341278, 413421431),
    (2, 3, "systematic"): (607603565, 497688289, 520847709, 468062754, 456204507, 413325839),
}


def assert_staying(matrix, steps, billionths):
    evidence = sum(map(density, paths(steps)))
    assert evidence == {2: F(26, 15), 3: F(58, 25)}[steps]
    staying = sum(density(path) * matrix[path][path] for path in paths(steps)) / evidence
    assert round(staying * 10**9) == billionths
    for old, new in itertools.combinations(paths(steps), 2):
        assert density(old) * matrix[old].get(new, 0) == density(new) * matrix[new].get(old, 0)


@pytest.mark.parametrize(
    ("steps", "particles", "scheme", "rule"),
    [(3, 2, "stratified", "fm-at"), (2, 3, "systematic", "at")],
)
def test_the_chance_of_returning_the_same_path(steps, particles, scheme, rule):
    kernel = kernels.conditional_smc(particles, rule=rule, resampling=scheme)
    billionths = STAYING[steps, particles, scheme][REVERSIBLE.index(rule)]
    assert_staying(check.transition_matrix(kernel, markov(steps)), steps, billionths)


class Forward:
    """A forward pass. Its `key` is each round's states and ancestors, and the reference's slots."""

    def __init__(self, table, path, size, rule, scheme):
        engine, rows = table.engine, [new_row(table) for _ in range(len(path) + 1)]
        begin(table, rows[0], False)
        for index, value in enumerate(path):
            engine.step_with(rows[index], rows[index + 1], value)
        state = sweep.new_sweep(
            engine, sweep.settings_for(size, RULES[rule], offspring.SCHEMES[scheme], engine.ints())
        )
        rounds, slot = sweep.forward(table, state, rows, len(rows))
        self.table, self.state, self.root, self.end = table, state, rows[0], (rounds, slot)
        levels = [range(size * t, size * (t + 1)) for t in range(1, rounds + 1)]
        self.key = (
            tuple(tuple(self.value(state.forest.last[n]) for n in nodes) for nodes in levels),
            tuple(tuple(state.forest.parent[n] % size for n in nodes) for nodes in levels[1:]),
            (*(state.place[t] for t in range(1, rounds)), slot),
        )

    def value(self, row):
        return self.table.engine.value(self.root, row)

    def outputs(self, rule):
        codes = dict(zip(kernels.Rule._fields, map(sweep._BUILT_IN.index, RULES[rule])))
        state = self.state._replace(**codes)

        def back(chooser):
            sweep.backward(self.table._replace(chooser=chooser), state, *self.end, [0, 0])
            return tuple(self.value(state.output.rows[h]) for h in range(self.end[0]))[::-1]

        return law(back)


def forward_passes(new_table, steps, *options):
    for path in paths(steps):
        for done, chance in outcomes(lambda c, path=path: Forward(new_table(c), path, *options)):
            yield path, done, chance


@functools.cache
def known_outputs(rule):
    return {}


@long
@pytest.mark.parametrize("rules", [REVERSIBLE[:2], REVERSIBLE[2:]], ids=["tracing", "sampling"])
@pytest.mark.parametrize(("steps", "particles", "scheme"), STAYING)
def test_every_known_chance_of_staying(steps, particles, scheme, rules):
    """The two passes are enumerated apart, so that rules and schemes can share them."""

    def job(new_table):
        matrices = {rule: {path: Counter() for path in paths(steps)} for rule in rules}
        for path, done, chance in forward_passes(new_table, steps, particles, rules[0], scheme):
            for rule in rules:
                if done.key not in (known := known_outputs(rule)):
                    known[done.key] = done.outputs(rule)
                matrices[rule][path].update({new: chance * p for new, p in known[done.key].items()})
        return matrices

    for rule, matrix in with_exact_tables(job, Prepared(markov(steps))).items():
        assert_staying(matrix, steps, STAYING[steps, particles, scheme][REVERSIBLE.index(rule)])


def extended_density(xs, ancestors, slots, scheme):
    """Times the evidence: a plain filter, its estimate of that, and a backward-sampled path."""
    weights = [F(FIRST[x]) for x in xs[0]]
    total = math.prod(INITIAL[x] for x in xs[0]) * sum(weights) / 2
    for t, parents in enumerate(ancestors):
        kept = xs[t + 1][slots[t + 1]]
        back = [w * MOVES[x][kept] * POTENTIALS[x][kept] for w, x in zip(weights, xs[t])]
        total *= back[slots[t]] / sum(back)
        total *= ancestor_probabilities(resampling.SCHEMES[scheme], weights, 2).get(parents, 0)
        pairs = [(xs[t][parent], x) for parent, x in zip(parents, xs[t + 1])]
        weights = [F(POTENTIALS[a][b]) for a, b in pairs]
        total *= math.prod(MOVES[a][b] for a, b in pairs) * sum(weights) / 2
    return total * weights[slots[-1]] / sum(weights)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("steps", [2, pytest.param(3, marks=long)])
def test_the_forward_pass_has_the_extended_density(steps, scheme):
    def job(new_table):
        found = Counter()
        for path, done, chance in forward_passes(new_table, steps, 2, "bs", scheme):
            found[done.key] += density(path) * chance
        return found

    found = with_exact_tables(job, Prepared(markov(steps)))
    assert found == {key: extended_density(*key, scheme) for key in found}
    assert sum(found.values()) == sum(map(density, paths(steps)))


@pytest.mark.parametrize("rule", ["m-bs", "cm-bs"])
def test_keeping_the_references_ancestor_is_caught(rule):
    with pytest.raises(MeaningError):
        check.invariant(
            kernels.conditional_smc(2, rule=RULES[rule]._replace(forward=None)), markov(2)
        )


def test_plain_systematic_resampling_of_the_free_particles_is_caught():
    def around_the_reference(chooser, weights, count, parent, out):
        last, place = offspring.accumulate(weights, count), chooser.position()
        points = [(child + place) * weights[last] / (count - 1) for child in range(count - 1)]
        free = [sum(weights[index] <= point for index in range(last)) for point in points]
        free.insert(slot := below(chooser, count), parent)
        for child, ancestor in enumerate(free):
            out[child] = ancestor
        return slot

    kernel = kernels.conditional_smc(3, rule="at", resampling=around_the_reference)
    with pytest.raises(MeaningError):
        check.invariant(kernel, markov(2))


@pytest.mark.parametrize("rule", ["m-bs", "cm-bs"])
def test_the_markov_form_on_a_model_with_memory_is_caught(rule, monkeypatch):
    honest = sweep._weigh_pasts
    monkeypatch.setattr(
        sweep, "_weigh_pasts", lambda *args: honest(*args) or args[2] is args[1].output
    )
    with pytest.raises(MeaningError):
        check.invariant(kernels.conditional_smc(2, rule=rule), skipping())


def test_a_users_own_rule_is_run():
    def lazy(chooser, new, old, count, index):
        return index if below(chooser, 2) else forced(chooser, new, old, count, index)

    kernel = kernels.conditional_smc(2, rule=kernels.Rule(None, lazy, None, None))
    eager = check.transition_matrix(kernels.conditional_smc(2, rule="fm-at"), markov(2))
    for path, row in check.transition_matrix(kernel, markov(2)).items():
        assert row[path] == (1 + eager[path][path]) / 2
