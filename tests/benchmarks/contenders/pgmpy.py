"""pgmpy's variable elimination. Building the network is not timed."""

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

from ..problems import EMISSION, INITIAL, TRANSITION, hmm_data
from ..timing import measure


def hmm(steps, ordered=False):
    """By the default greedy contraction, or by classic elimination given the best order."""
    emissions = [(f"z{t}", f"y{t}") for t in range(steps)]
    transitions = [(f"z{t - 1}", f"z{t}") for t in range(1, steps)]
    network = DiscreteBayesianNetwork(emissions + transitions)
    network.add_cpds(
        TabularCPD("z0", 2, np.array(INITIAL)[:, None]),
        *(TabularCPD(z, 2, np.transpose(TRANSITION), [before], [2]) for before, z in transitions),
        *(TabularCPD(y, 2, np.transpose(EMISSION), [z], [2]) for z, y in emissions),
    )
    engine = VariableElimination(network)
    evidence = {f"y{t}": y for t, y in enumerate(hmm_data(steps))}
    order = [before for before, _ in transitions] if ordered else "greedy"

    def call(seed):
        last = [f"z{steps - 1}"]
        return engine.query(last, evidence, elimination_order=order, show_progress=False).values[1]

    return measure(call)
