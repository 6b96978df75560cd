"""On generated programs, a run spliced from many proposals is one that the model could make."""

import os

import pytest

from ppl import kernels
from ppl.backends.tables.jobs import with_tables
from ppl.kernels import table as t
from ppl.kernels.run import unload
from ppl.kernels.start import started
from ppl.lang.prepared import Prepared
from tests.generated.test_agreement import attempt, for_programs


def spliced_and_rerun(table):
    state, rows, row = kernels.State(started(table)), {}, t.new_row(table)
    kernel = kernels.cycle(kernels.random_walk(), kernels.blocks())
    state.length, spliced, rerun = 10, [], []
    for _ in range(6):
        kernel.move(state)
        t.begin(table, row, False)
        for index in range(1, unload(state.run, rows)):
            t.step(table, row, row, t.REUSE, rows[index])
            for terms, at in (spliced, rows[index]), (rerun, row):
                terms += table.site[at], table.log_prior[at], table.log_score[at]
            if table.site[row] == t.DONE:
                break
    return spliced, rerun


@pytest.mark.parametrize(
    ("profile", "backend"), [("discrete", "python"), ("numeric", "python"), ("numeric", "native")]
)
def test_a_spliced_run_has_the_weights_of_a_fresh_one(profile, backend, monkeypatch):
    monkeypatch.setenv(
        "PPL_EXAMPLES", os.environ.get("PPL_EXAMPLES", "4" if backend == "native" else "20")
    )
    monkeypatch.setattr("ppl.kernels.start._POPULATIONS", (1, 30))

    def check(m):
        def job(make):
            return spliced_and_rerun(make(1))

        found, failure = attempt(m, lambda: with_tables(job, Prepared(m), backend, 1))
        if failure:  # some programs raise, and some have no possible run
            assert failure[1], "the error is not from a line of the model"
        else:
            assert found[0] == pytest.approx(found[1], rel=1e-12)

    for_programs(profile, check)
