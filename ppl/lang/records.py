"""The named values of a run, as a chain that forks share."""

from typing import Any, TypeAlias

Records: TypeAlias = "tuple[str, Any, Records] | None"
"""The latest name and value, and the records before them."""


def in_order(records: Records) -> list[tuple[str, Any, Records]]:
    links = []
    while records:
        links.append(records)
        records = records[2]
    return links[::-1]
