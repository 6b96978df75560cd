"""Weights, random numbers and resampling: array code that knows nothing of models."""
