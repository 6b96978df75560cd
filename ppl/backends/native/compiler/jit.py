"""Turn LLVM text into a function in memory, for this machine's processor."""

import ctypes
import functools
import itertools
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from ppl.backends.native.object_cache import cached_object
from ppl.errors import NotNative

_RECIPE = Path(__file__).read_text()  # the options below decide the object code too
_PYTHON_FUNCTIONS = "PyErr_CheckSignals", "PyErr_Fetch", "PyGILState_Ensure", "PyGILState_Release"
_numbers = itertools.count()


def _processor() -> dict[str, str]:
    return {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}


@functools.cache
def floats_in_a_vector() -> int:
    return 8 if llvm.get_host_cpu_features().get("avx512f") else 4


def host_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(**_processor(), opt=2, reloc="pic", codemodel="small")


@functools.cache
def _linker() -> Any:
    """JITLink keeps constants near the code, so that reaching one takes no extra instruction."""
    return llvm.create_lljit_compiler(host_machine(), use_jit_link=True)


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
        builder: Any = llvm.JITLibraryBuilder()
        builder.add_object_img(_object_code(text, host_machine())).add_current_process()
        for called in _PYTHON_FUNCTIONS:
            pointer = ctypes.cast(getattr(ctypes.pythonapi, called), ctypes.c_void_p)
            builder.import_symbol(called, pointer.value)
        self._library = builder.export_symbol(name).link(_linker(), f"library{next(_numbers)}")
        self.address: int = self._library[name]
        self.call = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arity)(self.address)


@functools.lru_cache(maxsize=128)
def function_for(text: str, name: str = "advance", arity: int = 1) -> Function:
    return Function(text, name, arity)
