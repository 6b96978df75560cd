"""Exact inference: follow every run in program order, and merge those whose states are equal."""
