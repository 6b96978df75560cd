"""Tables of checkpoints in CPython, and the choice of a back end for a job on tables."""
