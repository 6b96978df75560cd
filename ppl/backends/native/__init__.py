"""The "native" back end: `compiler` makes machine code of a model, and the rest runs it."""
