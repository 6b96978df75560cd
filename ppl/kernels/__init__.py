"""Markov kernels on the runs of a model."""
