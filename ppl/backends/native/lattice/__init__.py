"""Conditional SMC for models whose runs all make the same choices, in the same order.

A *lattice* holds such particles in dense rows, one *level* for each step, so a sweep is a few
vector instructions a particle. A *path* is a run as one word for each number chosen: its
coordinate, or the value itself if it has none. A table takes over from the first sweep that finds
the model unsuited, as when its state is not Markov.
"""
