"""What numba kernels need that Python cannot say: calls by address, atomic words and borrowing."""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import int64, types, void
from numba.core import cgutils
from numba.extending import intrinsic

from ppl.backends.native.compiler.assembly import Code, Kind, Scalar

_WORD = ir.IntType(64)
_helpers: Any = cgutils
_TYPES: dict[Kind, Any] = {"int": types.int64, "float": types.float64}


def _call(context: Any, address: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = builder.inttoptr(args[0], ir.FunctionType(_WORD, [_WORD] * 4).as_pointer())
        return builder.call(function, args[1:])

    return int64(int64, int64, int64, int64, int64), generate


def _acquire(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(args[0], _WORD.as_pointer()), "acquire", 8)

    return int64(int64), generate


def _release(context: Any, address: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store_atomic(args[1], builder.inttoptr(args[0], _WORD.as_pointer()), "release", 8)
        return context.get_dummy_value()

    return void(int64, int64), generate


def _replace(context: Any, address: Any, old: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], _WORD.as_pointer())
        return builder.extract_value(builder.cmpxchg(pointer, *args[1:], "acq_rel", "acquire"), 1)

    return types.boolean(int64, int64, int64), generate


def _borrowed(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def disown(kind: Any, held: Any) -> Any:
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, held)
                array.meminfo = array.meminfo.type(None)
                return array._getvalue()
            for index, part in enumerate(getattr(kind, "types", ())):
                held = builder.insert_value(
                    held, disown(part, builder.extract_value(held, index)), index
                )
            return held

        return disown(value, args[0])

    return value(value), generate


replace: Any = intrinsic(_replace)
"""replace(address, old, new): whether the word was `old`, and so is now `new`."""
borrowed: Any = intrinsic(_borrowed)
"""borrowed(arrays): the same, without the atomic reference counts. The caller must hold them."""
call: Any = intrinsic(_call)
"""call(address, a, b, c, d): machine code that takes words, and may ignore some of them."""
acquire: Any = intrinsic(_acquire)
"""acquire(address): read a word, and with it all that was written before it was released."""
release: Any = intrinsic(_release)
"""release(address, word)"""


def inlined(emit: Callable[..., Scalar], lanes: int) -> Any:
    """`emit(code, *scalars)` as a function of one tuple of numbers and memories.

    An int8 is a count of at most `lanes`, for which LLVM can drop the loops.
    """

    def define(context: Any, arguments: Any) -> Any:
        kinds: list[Kind] = ["float" if isinstance(a, types.Float) else "int" for a in arguments]
        code, name = (
            Code(lanes),
            f"{emit.__module__}.{emit.__name__}.{'.'.join(map(str, arguments))}",
        )
        parameters = [Scalar(code, kind, False, f"%p{i}") for i, kind in enumerate(kinds)]
        given = (
            code.intrinsic("umin", parameter, lanes) if kind == types.int8 else parameter
            for parameter, kind in zip(parameters, arguments)
        )
        result = emit(code, *given)
        code.end(f"ret {result.typed}")
        header = (
            f"{code.type_of(result.kind, False)} @{name}({', '.join(p.typed for p in parameters)})"
        )

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            library = context.codegen().create_library(name)
            module = binding.parse_assembly(code.function(f"{header} alwaysinline"))
            module.triple, module.data_layout = builder.module.triple, builder.module.data_layout
            library.add_llvm_module(module)
            context.add_linking_libs([library])
            values = [
                builder.ptrtoint(value, _WORD)
                if isinstance(given, types.CPointer)
                else context.cast(builder, value, given, _TYPES[kind])
                for value, given, kind in zip(
                    _helpers.unpack_tuple(builder, args[0]), arguments, kinds
                )
            ]
            form = ir.FunctionType(
                context.get_value_type(signature.return_type), [v.type for v in values]
            )
            return builder.call(_helpers.get_or_insert_function(builder.module, form, name), values)

        return _TYPES[result.kind](arguments), generate

    return intrinsic(define)
