"""Exact checks, in rational arithmetic, of anyone's representation or transformation."""

from ppl.check.equations import laws, sequencing
from ppl.check.markov import invariant, reversible, transition_matrix
from ppl.check.preservation import preserves_meaning
from ppl.check.report import Report, Snapshot, Stage, stages
from ppl.check.small_programs import SmallProgram, programs
from ppl.check.tables import MeaningError
from ppl.numerics.integration import NotIntegrableError, ancestor_probabilities

__all__ = [
    "MeaningError",
    "NotIntegrableError",
    "Report",
    "SmallProgram",
    "Snapshot",
    "Stage",
    "ancestor_probabilities",
    "invariant",
    "laws",
    "preserves_meaning",
    "programs",
    "reversible",
    "sequencing",
    "stages",
    "transition_matrix",
]
