"""From a function's source to blocks that can be resumed: a chain of small passes.

`source` finds the syntax tree, `hoist` gives each `yield from` a statement of its own, `graph`
splits the result into blocks with `stations` placed, and `liveness` finds what a frame holds.
"""
