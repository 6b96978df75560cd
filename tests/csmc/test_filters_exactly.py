"""The smoother's and the parameter chains' kernels, in rational arithmetic."""

from collections import Counter
from fractions import Fraction as F

import pytest

from ppl import infer
from ppl.backends.tables.jobs import with_exact_tables
from ppl.kernels import marginal, smoothing
from ppl.kernels.exact import exp_of, outcomes
from ppl.lang.prepared import Prepared
from tests.csmc.small_models import guided, ragged, remembering, stopping, with_parameter


def weighted_results(m, run, names=()):
    """The mean of an estimate of the evidence, split by the return value that came with it."""

    def job(new_table):
        found = Counter()
        for (value, evidence), chance in outcomes(lambda chooser: run(new_table(chooser))):
            found[value] += evidence * chance
        return +found

    return with_exact_tables(job, Prepared(m), names=names)


def returned(table, row):
    return table.engine.results([row])[0]()[0]


def exact_mass(m):
    post = infer.exact(m)
    return {value: post.prob(value) * post.evidence for value in post.values}


def smoothed(table):
    state = smoothing.new_smoother(table.engine, 2, 1)
    rounds, _ = smoothing.filter_forward(table, state, 0, 10)
    if not (evidence := exp_of(state.log_evidence[0])):
        return None, 0
    smoothing.sample_backward(table, state, rounds, rounds, 0)
    return returned(table, state.result[0]), evidence


@pytest.mark.parametrize("m", [guided(2), remembering(2), stopping(2), ragged()], ids=repr)
def test_a_smoothed_run_is_properly_weighted(m):
    assert weighted_results(m, smoothed) == exact_mass(m)


def filtered(moves):
    def run(table):
        filters = marginal.new_filters(table, 1, 2)
        marginal.advance(table, filters, 0, marginal.TO_THE_END)
        evidence, proposal = exp_of(filters.log_mean[0]), marginal.new_proposal(table.engine, F(0))
        for _ in range(moves):
            marginal.move(table, filters, proposal, 0, marginal.TO_THE_END)
        return returned(table, marginal.draw_run(table, filters, 0)), evidence

    return run


def test_a_filter_that_draws_its_parameters_is_properly_weighted():
    m = with_parameter(2)
    assert weighted_results(m, filtered(0), ["bias"]) == exact_mass(m)


def test_a_marginal_move_keeps_the_posterior():
    m = with_parameter(1)
    assert weighted_results(m, filtered(1), ["bias"]) == exact_mass(m)


def test_a_marginal_move_that_always_accepts_is_caught(monkeypatch):
    monkeypatch.setattr(marginal, "accept", lambda chooser, log_ratio: True)
    m = with_parameter(1)
    assert weighted_results(m, filtered(1), ["bias"]) != exact_mass(m)
