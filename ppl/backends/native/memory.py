"""Memory for machine code: aligned arrays, and the heap, which is collected or grown."""

import ctypes
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.backends.limits import check_memory, physical_memory
from ppl.backends.native.compiler.program import Program
from ppl.backends.native.compiler.shapes import slots
from ppl.backends.native.control import MOST_LANES, Field
from ppl.numerics.arrays import Ints

_NO_BYTES = ctypes.c_char * 0
_LEAST_ROOM = 1 << 16
_ROOM_PER_PARTICLE = 48
_ROOM_PER_LIVE_WORD = 4  # so that collecting costs a fraction of allocating


def address_of(memory: Any) -> int:
    """Of a writable, contiguous buffer. numpy's own way takes several times as long."""
    return ctypes.addressof(_NO_BYTES.from_buffer(memory))


def aligned(*shape: int) -> Ints:
    """Zeros that start on a cache line, so that no vector straddles two."""
    words = np.zeros(math.prod(shape) + 8, np.int64)
    start = -address_of(words) % 64 // 8
    return words[start : start + len(words) - 8].reshape(shape)


def padded(size: int, lanes: int = MOST_LANES) -> int:
    return -(-size // lanes) * lanes


@functools.lru_cache(maxsize=64)
def reference_layouts(program: Program) -> tuple[Ints, NDArray[np.bool_]]:
    """By kind of block: how many words repeat in it, or 0 if none is a reference; and which are."""
    layouts = [[slot.kind == "ref" for slot in slots(shape)] for _, shape in program.layouts]
    periods = np.array([len(layout) * any(layout) for layout in layouts], np.int64)
    references = np.zeros((len(layouts), max(map(len, layouts), default=0)), bool)
    for row, layout in zip(references, layouts):
        row[: len(layout)] = layout
    return periods, references


class Heap:
    def __init__(self, program: Program, inputs: Ints, particles: int, control: Ints) -> None:
        self._control, self._fixed = control, len(inputs)
        self._spare: Ints | None = None
        self._stuck_at: tuple[int, int] | None = None
        self._program = program
        control[Field.TOP] = self._fixed
        self._use(
            inputs,
            self._fixed + _LEAST_ROOM + _ROOM_PER_PARTICLE * particles * bool(program.layouts),
        )

    def clear(self, inputs: Mapping[int, int]) -> None:
        """Drop every block, and change these words of the inputs."""
        self._spare = self._stuck_at = None
        for position, word in inputs.items():
            self.words[position] = word
        self._control[Field.TOP], self._control[Field.CAPACITY] = self._fixed, len(self.words)

    def _use(self, whole: Ints, size: int) -> None:
        check_memory(16 * size, "the particles' arrays, lists and named sites")
        if size > len(whole):
            kept = whole[: self._control[Field.TOP]]
            whole = np.empty(size, np.int64)
            whole[: len(kept)] = kept
        self._whole, self.words = whole, whole[:size]
        self._control[Field.HEAP], self._control[Field.CAPACITY] = address_of(whole), size

    def make_room(self, roots: Ints, progress: tuple[int, int], least: int = 0) -> None:
        """Collect, updating the roots in place. Grow too, if that freed little or did not help.

        There will be `least` words more, so that many roots are not scanned too often.
        """
        from ppl.backends.native.collector import collect

        size, extra = len(self.words), least + 2 * int(self._control[Field.WANTED])
        # Memory that is never touched costs nothing, and room to grow saves a second copy.
        roomy = max(size, min((1 + _ROOM_PER_LIVE_WORD) * size + extra, physical_memory() // 16))
        spare = self._spare
        if spare is None or len(spare) < roomy:
            spare = np.empty(roomy, np.int64)
            spare[: self._fixed] = self.words[: self._fixed]
        top = collect(self.words, spare, self._fixed, roots, *reference_layouts(self._program))
        needed = top + _ROOM_PER_LIVE_WORD * (top - self._fixed) + extra
        if needed > size or progress == self._stuck_at:
            size = max(needed, 2 * size)
        self._spare, self._control[Field.TOP], self._stuck_at = self._whole, top, progress
        self._use(spare, size)
