"""Memories as bare pointers under numba, so that passing one costs no reference count."""

import mmap
from contextlib import suppress
from typing import Any, Literal

from llvmlite import ir
from numba import types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from ppl.backends.native.memory import address_of


def reserve(words: int, kind: Literal["q", "d"]) -> Any:
    """Zeros, which take up memory only once they are touched."""
    block = mmap.mmap(-1, 8 * words, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with suppress(AttributeError, OSError):  # a huge page for each column would be mostly waste
        block.madvise(mmap.MADV_NOHUGEPAGE)
    return memoryview(block).cast(kind)


class PointerType(types.CPointer):
    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)  # type: ignore[no-untyped-call]
        self.name = f"memory_of_{dtype}"


_TYPES = {"q": PointerType(types.int64), "d": PointerType(types.float64)}
_register: Any = register_model
_register(PointerType)(models.PointerModel)


class Pointer:
    """What compiled code is passed in place of a memory."""

    def __init__(self, memory: memoryview) -> None:
        self.address, self.kind = address_of(memory), memory.format
        self._numba_type_ = _TYPES[self.kind]


def _unbox(kind: Any, pointer: Any, c: Any) -> Any:
    number = c.pyapi.object_getattr_string(pointer, "address")
    address = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    native: Any = NativeValue
    return native(c.builder.bitcast(address, c.context.get_value_type(kind)))


_unboxes: Any = unbox
_unboxes(PointerType)(_unbox)


def _pointer_to(kind: PointerType) -> Any:
    def cast(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(kind))

        return kind(types.int64), generate

    return intrinsic(cast)


ints_at, floats_at = map(_pointer_to, _TYPES.values())


def _address(context: Any, memory: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], ir.IntType(64))

    return types.int64(memory), generate


address: Any = intrinsic(_address)


def _call(context: Any, address: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(args[0], ir.FunctionType(word, [word] * 2).as_pointer())
        return builder.call(function, args[1:])

    return types.int64(types.int64, types.int64, types.int64), generate


call_at: Any = intrinsic(_call)
"""Call machine code, which takes two words and may ignore the second."""
