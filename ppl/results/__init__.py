"""What inference returns: posteriors, with their summaries, plots and exports."""

from ppl.results.posterior import Posterior
from ppl.results.site import Site

__all__ = ["Posterior", "Site"]
