"""What inference returns: posteriors, with their summaries, plots and exports."""

from ppl.results.chain import ChainPosterior
from ppl.results.exact import ExactPosterior
from ppl.results.filtered import FilteredPosterior
from ppl.results.posterior import Posterior
from ppl.results.site import Site
from ppl.results.summary import Summary

__all__ = ["ChainPosterior", "ExactPosterior", "FilteredPosterior", "Posterior", "Site", "Summary"]
