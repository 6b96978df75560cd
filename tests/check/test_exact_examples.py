"""The exact examples print exactly these tables and traces."""

from fractions import Fraction as F

import numpy as np
import pytest

from ppl import Mass, check
from ppl.examples import extending, fair_bits, staged_check


def test_fair_bits(capsys):
    fair_bits.main()
    assert capsys.readouterr().out.splitlines() == [
        "table of xor2: {ff ↦ 1/2, tt ↦ 1/2}",
        "table of coin(1/3): {ff ↦ 2/3, tt ↦ 1/3}",
        "table of both: {ff ↦ 3/4, tt ↦ 1/4}",
        *("xor2 on [0, 1]:", "draw 0", "draw 1", "return tt"),
        *("xor2 on [1, 1]:", "draw 1", "draw 1", "return ff"),
        *("xor2 on [1]:", "draw 1", "exhausted"),
        "xor2 over all 4 lists of two bits: {ff ↦ 1/2, tt ↦ 1/2}",
        "the sampler and the table agree",
    ]


def test_staged_check(capsys):
    staged_check.main()
    unchanged = [
        "  total weight: 2 before, 2 after",
        "  unnormalised: {tt ↦ 3/2, ff ↦ 1/2}",
        "  posterior: {tt ↦ 3/4, ff ↦ 1/4}",
        "  table: unchanged",
    ]
    assert capsys.readouterr().out.splitlines() == [
        *("enumeration", "  particles: [(ff, 1/2), (tt, 3/2)]", *unchanged),
        *("importance", "  particles: [(tt, 3/2), (ff, 1/2)]", *unchanged),
        "resampling",
        "  particles: [(tt, 1), (ff, 1)]",
        "  total weight: 2 before, 2 after",
        "  population: [tt, ff]",
        "  unnormalised: {tt ↦ 1, ff ↦ 1}",
        "  posterior: {tt ↦ 1/2, ff ↦ 1/2}",
        "  table: changed by this one draw",
        "resampling, over all uniforms: {tt ↦ 3/2, ff ↦ 1/2}",
    ]


def test_importance_takes_any_proposal_that_covers_the_target():
    biased = staged_check.Importance(Mass({True: F(9, 10), False: F(1, 10)}))
    check.preserves_meaning(biased, staged_check.scored_coin(), model_only=True)
    with pytest.raises(ValueError, match="never gives False"):
        check.stages(staged_check.Importance(Mass.dirac(True)), staged_check.scored_coin())


def test_extending(capsys):
    extending.main()
    assert capsys.readouterr().out.splitlines() == [
        "SMC with antithetic resampling preserves meaning",
        "Counted(inner=Enum()) obeys the laws",
        "Counted(inner=Sus(Pop(Enum()))) obeys the laws",
        "draws per run, under the posterior: Mass({1: 9/23, 2: 6/23, 3: 8/23})",
    ]


@pytest.mark.parametrize("u", [0, 1 - 2**-53])
def test_the_new_resampler_is_safe_at_the_ends(u):
    weights = np.array([0, *[0.1] * 10, 0])
    assert sorted(extending.antithetic(weights, np.full(2, u))) == [1, 10]
