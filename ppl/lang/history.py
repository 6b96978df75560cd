"""A list that is only appended to, kept by ancestry so that a fork does not copy it."""

from collections.abc import Callable
from typing import Any, NamedTuple, SupportsIndex

KEPT_OPEN = 4  # `xs[-1]` and its neighbours stay cheap


class Sealed(NamedTuple):
    """Items that only histories refer to, shared by all that descend from them."""

    earlier: "Sealed | None"
    items: list[Any]
    length: int
    inert: bool


class History:
    __slots__ = ("append", "copier", "escaped", "kept_open", "sealed", "tail")

    def __init__(
        self, tail: list[Any], copier: Callable[[Any], Any], sealed: Sealed | None = None
    ) -> None:
        self.tail = tail
        self.append = tail.append
        self.copier = copier
        self.sealed = sealed
        self.escaped = False  # whether other references to the real list may exist
        self.kept_open = KEPT_OPEN  # grows to the furthest that the model looks back

    def seal(self, count: int, inert: bool) -> None:
        length = len(self) - len(self.tail) + count
        inert = inert and (self.sealed is None or self.sealed.inert)
        self.sealed = Sealed(self.sealed, self.tail[:count], length, inert)
        del self.tail[:count]

    def fork(self, copy: Callable[[list[Any]], list[Any]]) -> "History":
        twin = History(copy(self.tail), self.copier, self.sealed)
        twin.escaped, twin.kept_open = self.escaped, self.kept_open
        return twin

    def whole(self) -> list[Any]:
        """The real list, which later appends also go to."""
        self.escaped = True
        return self.unsealed()

    def unsealed(self) -> list[Any]:
        if self.sealed:
            chunks = []
            chunk: Sealed | None = self.sealed
            while chunk:
                chunks.append(chunk.items)
                chunk = chunk.earlier
            items = [item for part in reversed(chunks) for item in part]
            self.tail[:0] = items if self.sealed.inert else self.copier(items)
            self.sealed = None
        return self.tail

    def __len__(self) -> int:
        return len(self.tail) + (self.sealed.length if self.sealed else 0)

    def __getitem__(self, key: SupportsIndex | slice) -> Any:
        if self.sealed and not (type(key) is int and -len(self.tail) <= key < 0):
            positions = range(len(self))[key]
            if isinstance(positions, int):
                first = positions
            else:
                first = min(positions[0], positions[-1]) if positions else len(self)
            if first >= (start := self.sealed.length):
                if isinstance(positions, int):
                    return self.tail[first - start]
                return [self.tail[position - start] for position in positions]
            self.kept_open = max(self.kept_open, len(self) - first)
            self.unsealed()
        return self.tail[key]
