"""The runner's verdicts, on made-up timings. Nothing here installs or times a system."""

import itertools
import math

import pytest

from tests.benchmarks import __main__ as runner
from tests.benchmarks import environments, problems
from tests.benchmarks.timing import Call
from tests.benchmarks.workloads import Problem, entry

PROBLEM = Problem({"runs": 1000}, "run", 1000, expected=1.0, tolerance=0.1)


@pytest.mark.parametrize(("answer", "sound"), [(1.05, True), (1.2, False), (math.nan, False)])
def test_every_call_is_checked_and_the_first_is_timed_apart(monkeypatch, capsys, answer, sound):
    calls = [Call(0.001, 1.0), Call(0.004, answer), Call(0.002, 1.0)]
    monkeypatch.setattr(runner, "_time", lambda entry: (calls, 5e7))
    assert runner.compare([entry("ppl", "ours.geometric", PROBLEM)]) == sound
    row = capsys.readouterr().out
    assert "| 2 us / run | 1.00 | 1 ms | 50 MB |" in row
    assert ("WRONG" in row) != sound


def test_a_peer_that_cannot_be_installed_keeps_its_row(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(environments, "PEERS", tmp_path)
    monkeypatch.setitem(environments.PINNED, "ancient", environments.Peer((), ("0.9",)))
    assert runner.compare([entry("Ancient", "ancient.geometric", PROBLEM)])
    assert "not installed: needs Python 0.9" in capsys.readouterr().out


def test_the_forward_algorithm_agrees_with_a_sum_over_paths():
    ys, totals = problems.hmm_data(5), [0.0, 0.0]
    for states in itertools.product((0, 1), repeat=5):
        moves = math.prod(problems.TRANSITION[a][b] for a, b in itertools.pairwise(states))
        readings = math.prod(problems.EMISSION[state][y] for state, y in zip(states, ys))
        totals[states[-1]] += problems.INITIAL[states[0]] * moves * readings
    assert problems.hmm_last_state_mean(5) == pytest.approx(totals[1] / sum(totals))
