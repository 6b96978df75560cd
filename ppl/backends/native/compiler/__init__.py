"""Compile a lowered model to LLVM code that runs several particles at once, one in each lane.

Everything that a model calls is inlined, distributions included. A value is a tree whose leaves
are constants or machine scalars, and a scalar is the same in all lanes or varying. Where lanes
part ways, blocks run in source order under masks. The program is emitted again and again until
the shape of every variable has settled.
"""
