"""The scans over weights, as functions that numba can call with one tuple of arguments."""

from ppl.backends.native.compiler import scans
from ppl.backends.native.intrinsics import inlined

accumulate, sum_except, holder_except, descend, exponentiate, largest, agree = (
    inlined(emit, scans.ROW)
    for emit in (
        scans.accumulate,
        scans.sum_except,
        scans.holder_except,
        scans.descend,
        scans.exponentiate,
        scans.largest,
        scans.agree,
    )
)
