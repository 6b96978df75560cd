"""What can be read from a function without its source: its loops, and results it throws away."""

import dis
import functools
import inspect
import itertools
import re
from collections.abc import Iterator
from types import CodeType, FrameType

LOWERED = ".machine"  # the first parameter of generated code
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_TRUTH_TEST = re.compile("TO_BOOL|UNARY_NOT|POP_JUMP.*_IF_(TRUE|FALSE)")
KEEPERS = frozenset({"append", "extend", "pop", "popleft", "setdefault"})
"""Containers' methods, which may handle a model without meaning to run it."""
_PADDING = ("EXTENDED_ARG", "NOP", "RESUME", "JUMP_BACKWARD_NO_INTERRUPT", "END_SEND")


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of every function, lambda and comprehension inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@functools.lru_cache(maxsize=4096)
def global_names(code: CodeType) -> list[str]:
    listing = (i for inner in nested_code(code) for i in dis.get_instructions(inner))
    return sorted({i.argval for i in listing if i.opname.endswith(("_GLOBAL", "LOAD_NAME"))})


def _variables(instruction: dis.Instruction) -> tuple[str, ...]:
    names = instruction.argval
    return names if isinstance(names, tuple) else (names,)


def _discarded(code: CodeType) -> Iterator[tuple[list[dis.Instruction], int]]:
    """Each call or `yield from` whose result is dropped, only tested, or stored and never read."""
    listing = [i for i in dis.get_instructions(code) if i.opname not in _PADDING]
    read = {
        name
        for i in listing
        if "LOAD_FAST" in i.opname
        for name in _variables(i)[i.opname.startswith("STORE") :]
    }
    for index, (this, following) in enumerate(itertools.pairwise(listing)):
        dead = following.opname.startswith("STORE_FAST") and _variables(following)[0] not in read
        unread = dead or following.opname == "POP_TOP"
        if this.opname in _CALLS:
            unread = unread or bool(_TRUTH_TEST.fullmatch(following.opname))
            if unread and KEEPERS.isdisjoint(_callee(listing, index)[1:][-1:]):
                yield listing, index
        elif unread and this.opname == "YIELD_VALUE":
            yield listing, index


def _callee(listing: list[dis.Instruction], index: int) -> tuple[str, ...]:
    """The dotted name that an instruction calls, if it calls one."""
    call = listing[index].positions
    # The callee's instructions are those that start where the whole call does.
    parts = [
        i
        for i in listing[:index]
        if call
        and i.positions
        and (i.positions.lineno, i.positions.col_offset) == (call.lineno, call.col_offset)
        and i.positions != call
        and i.opname != "PUSH_NULL"
    ]
    plain = all("LOAD" in i.opname and isinstance(_variables(i)[-1], str) for i in parts)
    return tuple(_variables(i)[-1] for i in parts) if plain else ()


def _discarding_offsets(code: CodeType) -> frozenset[int]:
    # A running frame may point anywhere from its instruction to just before the next.
    return frozenset(
        offset
        for listing, index in _discarded(code)
        for offset in range(listing[index].offset, listing[index + 1].offset)
    )


_last_seen: dict[int, tuple[CodeType, frozenset[int]]] = {}


def discards_result(frame: FrameType) -> bool:
    """Whether a model's frame will throw away the result that it is waiting for."""
    code = frame.f_code
    if (known := _last_seen.get(id(code))) is None:  # hashing code costs its whole length
        in_model = code.co_flags & inspect.CO_GENERATOR or LOWERED in code.co_varnames
        if not in_model:
            return False
        known = _last_seen[id(code)] = code, _discarding_offsets(code)
    return frame.f_lasti in known[1]


@functools.lru_cache(maxsize=4096)
def discarded_calls(code: CodeType) -> list[tuple[tuple[str, ...], int]]:
    """The dotted name and line of each call whose result is thrown away."""
    return [
        (path, place.lineno)
        for listing, index in _discarded(code)
        if listing[index].opname in _CALLS and (path := _callee(listing, index))
        if (place := listing[index].positions) and place.lineno
    ]


@functools.lru_cache(maxsize=4096)
def loops(code: CodeType) -> list[range]:
    """The offsets that each loop spans, outer loops first. The whole code counts as one."""
    ends = {-1: len(code.co_code)}
    listing = [i for i in dis.get_instructions(code) if i.opname not in _PADDING]
    for before, i in itertools.pairwise(listing):
        if "BACKWARD" in i.opname and before.opname != "CLEANUP_THROW":  # 3.12 jumps back there
            ends[i.argval] = i.offset
    return [range(start, end + 1) for start, end in sorted(ends.items())]
