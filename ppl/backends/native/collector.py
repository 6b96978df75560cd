"""Walks over the heap: garbage collection, and following chains."""

import numpy as np
from numpy.typing import NDArray

from ppl.backends.native.caching import cached_kernel
from ppl.backends.native.control import SIZE_BITS
from ppl.numerics.arrays import Ints

_SIZE_MASK = (1 << SIZE_BITS) - 1


@cached_kernel()
def collect(
    old: Ints, new: Ints, fixed: int, roots: Ints, periods: Ints, references: NDArray[np.bool_]
) -> int:
    """Copy what the roots reach to `new`, by Cheney's method, and give the first free word.

    The first `fixed` words are inputs, and stay. After the header of a block of layout k,
    word i is a reference if `references[k, i % periods[k]]`. The roots are updated.
    """
    top = fixed
    scan, block_end, layout, phase = fixed, fixed, 0, 0
    root = 0
    while root < len(roots) or scan < top:
        if root < len(roots):
            address = roots[root]
        else:
            if scan == block_end:
                layout, block_end, phase = (
                    new[scan] >> SIZE_BITS,
                    scan + (new[scan] & _SIZE_MASK),
                    0,
                )
                scan = scan + 1 if periods[layout] else block_end
                continue
            address = new[scan] if references[layout, phase] else 0
            phase = phase + 1 if phase + 1 < periods[layout] else 0
        if address >= fixed:
            if old[address] >= 0:
                size = old[address] & _SIZE_MASK
                for offset in range(size):
                    new[top + offset] = old[address + offset]
                old[address] = -top
                top += size
            if root < len(roots):
                roots[root] = -old[address]
            else:
                new[scan] = -old[address]
        if root < len(roots):
            root += 1
        else:
            scan += 1
    return top


@cached_kernel()
def follow(heap: Ints, lasts: Ints, wanted: NDArray[np.bool_]) -> tuple[Ints, Ints]:
    """The wanted links, chain by chain from first to last, and how many each chain has."""
    counts = np.zeros(len(lasts), np.int64)
    for chain in range(len(lasts)):
        link = lasts[chain]
        while link:
            counts[chain] += wanted[heap[link] >> SIZE_BITS]
            link = heap[link + 1]
    links, end = np.empty(counts.sum(), np.int64), 0
    for chain in range(len(lasts)):
        end += counts[chain]
        link, place = lasts[chain], end
        while link:
            if wanted[heap[link] >> SIZE_BITS]:
                place -= 1
                links[place] = link
            link = heap[link + 1]
    return links, counts


@cached_kernel()
def find_layouts(
    heap: Ints, lasts: Ints, missing: NDArray[np.bool_], seen: NDArray[np.bool_]
) -> None:
    """Clear the entry of each layout that the chains hold, stopping when all are found."""
    left = missing.sum()
    for link in lasts:
        while link and left and not seen[link]:
            seen[link] = True
            left -= missing[heap[link] >> SIZE_BITS]
            missing[heap[link] >> SIZE_BITS] = False
            link = heap[link + 1]
