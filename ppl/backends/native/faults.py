"""Turn a stop in machine code into the exception that Python would have raised."""

import ast
import ctypes
import warnings
from typing import Any, NoReturn

import attrs
import numpy as np

from ppl.backends.native.compiler.emitter import Fault
from ppl.backends.native.compiler.values import Slot, Struct
from ppl.backends.native.control import Field
from ppl.backends.native.decoding import Decoder, rows
from ppl.errors import NotNative
from ppl.numerics.arrays import Ints


def raise_fault(fault: Fault, decoder: Decoder, control: Ints, operands: Ints) -> NoReturn:
    decoder = attrs.evolve(decoder, lane=int(control[Field.LANE]))
    assert isinstance(fault.operands, Struct)
    shapes, words = fault.operands.parts, iter(operands[:, None])

    def repeat() -> None:
        columns = [decoder.decode(shape, words, 1) for shape in shapes]
        assert fault.operation
        fault.operation(
            *(
                c[0] if isinstance(s, Slot) and s.numpy else rows(c)[0]
                for s, c in zip(shapes, columns)
            )
        )

    if fault.operation:
        # From a frame at the user's line, so that the traceback and the message name it.
        call = ast.increment_lineno(ast.parse("repeat()", mode="eval"), fault.line.number - 1)
        code = compile(call, fault.line.file, "eval").replace(co_name="<native code>")
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            eval(code, {"repeat": repeat})
    raise NotNative(
        "a value here is beyond what native code follows, such as an int of over 62 bits, a numpy "
        'division by zero, or a partly missing vector. Use backend="auto" or "python".',
        fault.line,
    )


def raise_signal(control: Ints) -> NoReturn:
    """Raise what a signal handler raised while machine code was running."""
    restore: Any = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(
        ("PyErr_Restore", ctypes.pythonapi)
    )
    restore(*control[Field.EXCEPTION : Field.EXCEPTION + 3].tolist())
    raise KeyboardInterrupt
