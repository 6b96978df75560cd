"""Finite measures, and samplers that read fair bits."""

from ppl.measure.mass import Mass

__all__ = ["Mass"]
