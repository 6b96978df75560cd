"""Structural addresses: where a run stands, as its path through calls and loop iterations."""

from typing import TypeAlias

Step: TypeAlias = tuple[int, ...]


class Address:
    """A step within one call, under the address of that call (None for the outermost).

    A step lists, for each enclosing loop, its position in the source, the observations made
    before it began and its iteration, and then the position of the site itself. Addresses sort
    in the order in which a run could pass them. Comparing two costs the distance between them,
    not their depth.
    """

    __slots__ = ("caller", "depth", "digest", "step")

    def __init__(self, caller: "Address | None", step: Step) -> None:
        self.caller = caller
        self.step = step
        self.depth: int = caller.depth + 1 if caller else 0
        self.digest: int = hash((caller.digest if caller else 0, step))

    def __hash__(self) -> int:
        return self.digest

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Address) and (self.digest, self.step) == (other.digest, other.step)

    def __lt__(self, other: "Address") -> bool:
        mine, theirs = self, other
        while mine.caller and mine.depth > theirs.depth:
            mine = mine.caller
        while theirs.caller and theirs.depth > mine.depth:
            theirs = theirs.caller
        if mine == theirs:
            return self.depth < other.depth
        while mine.caller and theirs.caller and mine.caller != theirs.caller:
            mine, theirs = mine.caller, theirs.caller
        return mine.step < theirs.step

    def __repr__(self) -> str:
        steps, address = [self.step], self.caller
        while address:
            steps.append(address.step)
            address = address.caller
        return "/".join(".".join(map(str, step)) for step in reversed(steps))


class Station(Address):
    """An address at which particles wait for each other, to be resampled together.

    `rejoins` marks the end of a loop iteration whose scores have had stations of their own.
    """

    __slots__ = ("rejoins",)

    def __init__(self, caller: Address | None, step: Step, rejoins: bool = False) -> None:
        super().__init__(caller, step)
        self.rejoins = rejoins
