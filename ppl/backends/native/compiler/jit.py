"""Turn LLVM text into a function in memory, for this machine's processor."""

import ctypes
import functools
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from ppl.backends.native.object_cache import cached_object
from ppl.errors import NotNative

_RECIPE = Path(__file__).read_text()  # the options below decide the object code too


@functools.cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in ("PyErr_CheckSignals", "PyErr_Fetch", "PyGILState_Ensure", "PyGILState_Release"):
        llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    return llvm.Target.from_triple(llvm.get_process_triple())


def _processor() -> dict[str, str]:
    return {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}


def host_machine() -> Any:
    """A new one each time, because an engine frees the one that it is given."""
    return _target().create_target_machine(**_processor(), opt=2, jit=True)


def optimised(text: str, machine: Any) -> Any:
    try:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
    except RuntimeError as error:
        raise NotNative(
            'LLVM rejected the code for this model. Use backend="auto" or "python".'
        ) from error
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


def _object_code(text: str, machine: Any) -> bytes:
    """The key is all that LLVM is told, so no change to a model can leave an entry stale."""
    tools = llvmlite.__version__, llvm.llvm_version_info, machine.triple, _processor(), _RECIPE
    return cached_object(repr(tools) + text, lambda: machine.emit_object(optimised(text, machine)))


class Function:
    def __init__(self, text: str, name: str, arity: int) -> None:
        machine = host_machine()
        self._code = _object_code(text, machine)  # LLVM may borrow these bytes
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(self._code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(name)
        self.call = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arity)(self.address)


@functools.lru_cache(maxsize=128)
def function_for(text: str, name: str = "advance", arity: int = 1) -> Function:
    return Function(text, name, arity)
