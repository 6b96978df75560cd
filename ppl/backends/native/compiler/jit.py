"""Turn LLVM text into a function in memory, for this machine's processor."""

import ctypes
import functools
from typing import Any

import llvmlite.binding as llvm

from ppl.errors import NotNative


@functools.cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in ("PyErr_CheckSignals", "PyErr_Fetch", "PyGILState_Ensure", "PyGILState_Release"):
        llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    return llvm.Target.from_triple(llvm.get_process_triple())


class Function:
    def __init__(self, text: str, name: str, arity: int) -> None:
        machine = _target().create_target_machine(
            cpu=llvm.get_host_cpu_name(),
            features=llvm.get_host_cpu_features().flatten(),
            opt=2,
            jit=True,
        )
        try:
            self.module = module = llvm.parse_assembly(text)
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
        self.machine, self._engine = machine, llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(name)
        self.call = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arity)(self.address)


@functools.lru_cache(maxsize=128)
def function_for(text: str, name: str = "advance", arity: int = 1) -> Function:
    return Function(text, name, arity)
