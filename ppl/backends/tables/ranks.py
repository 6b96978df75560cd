"""Number a table's sites in the order of their addresses, as they are met."""

import bisect

from ppl.kernels.table import Memory
from ppl.lang.addresses import Address

_GAP = 2**32


class Ranks:
    def __init__(self) -> None:
        self._addresses: list[Address] = []
        self._sites: list[list[int]] = []

    def add(self, site: int, address: Address, rank: Memory) -> None:
        """Sites at one address share a rank. Where none is free, all are numbered afresh."""
        addresses, sites = self._addresses, self._sites
        index = bisect.bisect_left(addresses, address)
        if index < len(sites) and addresses[index] == address:
            sites[index].append(site)
            rank[site] = rank[sites[index][0]]
            return
        low = rank[sites[index - 1][0]] if index else 0
        high = rank[sites[index][0]] if index < len(sites) else low + 2 * _GAP
        addresses.insert(index, address)
        sites.insert(index, [site])
        rank[site] = (low + high) // 2
        if rank[site] == low:
            for number, equals in enumerate(sites, 1):
                for one in equals:
                    rank[one] = number * _GAP
