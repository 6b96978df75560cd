import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import ppl

KERNELS = """
from ppl.backends.native.caching import cached_kernel

def adder(amount):
    @cached_kernel()
    def add(x):
        return x + amount
    return add
"""


@pytest.fixture
def adder(tmp_path, monkeypatch):
    """Each call makes a new kernel, which knows only what is on disk."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    (tmp_path / "adders.py").write_text(KERNELS)
    spec = importlib.util.spec_from_file_location("adders", tmp_path / "adders.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "adders", module)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    spec.loader.exec_module(module)
    return module.adder


def was_cached(kernel, amount):
    assert kernel(1) == 1 + amount
    return bool(kernel.stats.cache_hits)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:500] + b"?" * 9 + b[509:]]
)
def test_a_damaged_entry_is_replaced(adder, tmp_path, damage):
    assert [was_cached(adder(2), 2), was_cached(adder(2), 2)] == [False, True]
    (entry,) = tmp_path.glob("__pycache__/*.nb?")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [was_cached(adder(2), 2), was_cached(adder(2), 2)] == [False, True]


def test_no_folder_can_be_written(adder, tmp_path, monkeypatch):
    # A file in a folder's place stops even a user whom permissions do not.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    assert [was_cached(adder(2), 2), was_cached(adder(2), 2)] == [False, False]


def test_the_folder_is_lost_before_the_first_call(adder, tmp_path):
    kernel = adder(2)
    (tmp_path / "__pycache__").rmdir()
    (tmp_path / "__pycache__").touch()
    assert not was_cached(kernel, 2)


def test_processes_that_save_at_once_keep_their_entries_apart(adder, tmp_path):
    script = (
        "import adders; assert adders.adder({0})(1) == 1 + {0}; assert adders.adder(9)(1) == 10"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(ppl.__file__).parent.parent)}
    processes = [
        subprocess.Popen([sys.executable, "-c", script.format(n)], cwd=tmp_path, env=environment)
        for n in range(3)
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert all(was_cached(adder(n), n) for n in (0, 1, 2, 9))


def run_twice(tmp_path, script):
    """What the script prints in a process that compiles its kernels, and in one that loads them."""
    (tmp_path / "script.py").write_text(script)
    environment = os.environ | {"PYTHONPATH": str(Path(ppl.__file__).parent.parent)}
    command = [sys.executable, "script.py"]
    return [
        subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()
        for _ in range(2)
    ]


ARRAY_KERNEL = """
import sys
import numba
import numpy as np
from ppl.backends.native.caching import cached_kernel

@cached_kernel()
def totals(count):
    return np.cumsum(np.arange(count))

print(totals(5)[-1], "scipy.linalg" in sys.modules)
try:
    totals(2**62)
except ValueError:
    print("raised")
print(numba.njit(lambda x: np.sort(x)[0])(np.array([1.0, 0.5])))
"""


def test_a_kernel_loads_without_numbas_compiler_which_still_works_afterwards(tmp_path):
    assert run_twice(tmp_path, ARRAY_KERNEL) == [
        ["10", "True", "raised", "0.5"],
        ["10", "False", "raised", "0.5"],
    ]


HASHING_KERNEL = """
from ppl.backends.native.caching import cached_kernel

@cached_kernel()
def hashed(count):
    return hash("a" * count)

print(hashed(3) == hash("aaa"), len(hashed.stats.cache_hits))
"""


def test_a_loaded_kernel_finds_the_symbols_that_numba_adds_late(tmp_path):
    assert run_twice(tmp_path, HASHING_KERNEL) == [["True", "0"], ["True", "1"]]


def test_every_cached_kernel_uses_the_decorator():
    files = Path(ppl.__file__).parent.rglob("*.py")
    assert [file.name for file in files if "cache=True" in file.read_text()] == ["caching.py"]
