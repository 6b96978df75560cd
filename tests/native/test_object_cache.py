import os
import stat
import subprocess
import sys
from pathlib import Path

import llvmlite
import platformdirs
import pytest

import ppl
from ppl.backends.native import object_cache
from ppl.backends.native.compiler import jit

ENVIRONMENT = {"PYTHONPATH": str(Path(ppl.__file__).parent.parent)}


def adder(amount):
    return f"define i64 @add(i64 %x) {{\n%y = add i64 %x, {amount}\nret i64 %y\n}}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PPL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "models"


@pytest.fixture
def was_cached(folder, monkeypatch):
    """Whether a new function that adds the amount comes from disk. Either way it must work."""
    compiled, optimised = [], jit.optimised
    monkeypatch.setattr(jit, "optimised", lambda *a: compiled.append(a) or optimised(*a))

    def check(amount):
        compiled.clear()
        assert jit.Function(adder(amount), "add", 1).call(1) == 1 + amount
        return not compiled

    return check


def test_each_text_is_compiled_once(was_cached):
    assert [was_cached(n) for n in (2, 3, 2, 3)] == [False, False, True, True]


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (llvmlite, "__version__", "0"),
        (jit.llvm, "llvm_version_info", (0, 0, 0)),
        (jit.llvm, "get_host_cpu_name", lambda: ""),
        (jit.llvm, "get_host_cpu_features", jit.llvm.FeatureMap),
        (jit, "_RECIPE", ""),
    ],
)
def test_other_tools_and_processors_have_entries_of_their_own(
    was_cached, monkeypatch, owner, name, value
):
    was_cached(2)
    monkeypatch.setattr(owner, name, value)
    assert [was_cached(2), was_cached(2)] == [False, True]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:100] + b"?" * 9 + b[109:]]
)
def test_a_damaged_entry_is_replaced(was_cached, folder, damage):
    was_cached(2)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [was_cached(2), was_cached(2)] == [False, True]


def test_one_entry_cannot_pass_for_another(was_cached, folder):
    was_cached(2), was_cached(3)
    first, second = folder.iterdir()
    first.write_bytes(second.read_bytes())
    assert sorted([was_cached(2), was_cached(3)]) == [False, True]


def test_the_folder_cannot_be_made(was_cached, folder):
    folder.parent.touch()  # a file in a folder's place stops even a user whom permissions do not
    assert [was_cached(2), was_cached(2)] == [False, False]


def test_an_entry_cannot_be_written(was_cached, folder):
    was_cached(2)
    (entry,) = folder.iterdir()
    entry.unlink()
    entry.mkdir()
    assert [was_cached(2), was_cached(2)] == [False, False]
    assert list(folder.iterdir()) == [entry]


def test_the_default_folder_is_the_users_and_is_private(was_cached, tmp_path, monkeypatch):
    monkeypatch.delenv("PPL_CACHE_DIR")
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    was_cached(2)
    (entry,) = tmp_path.rglob("*.o")
    assert entry.parent == platformdirs.user_cache_path("ppl") / "models"
    assert stat.S_IMODE(entry.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_a_folder_that_is_open_to_others_is_not_used(was_cached, folder, mode):
    was_cached(2)
    folder.chmod(mode)
    assert [was_cached(2), was_cached(3), len(list(folder.iterdir()))] == [False, False, 1]


def test_another_users_folder_is_not_used(was_cached, folder, monkeypatch):
    was_cached(2)
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert not was_cached(2)


def test_the_entry_that_is_longest_unused_makes_room(was_cached, folder, monkeypatch):
    for amount in (2, 3, 4):
        before = set(folder.glob("*"))
        was_cached(amount)
        (entry,) = set(folder.iterdir()) - before
        os.utime(entry, (amount, amount))
    monkeypatch.setattr(object_cache, "MOST_BYTES", 3.5 * entry.stat().st_size)
    (stranger := folder / "notes.o").write_bytes(bytes(100_000))
    assert [was_cached(n) for n in (2, 5, 2, 4, 5, 3)] == [True, False, True, True, True, False]
    assert stranger.exists()


CROWD = """
import sys
from ppl.backends.native import object_cache

object_cache.MOST_BYTES = 300_000
for turn in range(300):
    key = str(turn * int(sys.argv[1]) % 7)
    code = key.encode() * 70_000
    assert object_cache.cached_object(key, lambda: code) == code
"""


def test_processes_may_read_write_and_trim_at_once(folder):
    processes = [
        subprocess.Popen([sys.executable, "-c", CROWD, step], env=os.environ | ENVIRONMENT)
        for step in "123"
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert sum(entry.stat().st_size for entry in folder.iterdir()) <= 300_000


MODEL = """
from ppl import infer, model, observe, record, sample
from ppl.backends.native.compiler import jit
from ppl.dist import Bernoulli, Normal

compiled, optimised = [], jit.optimised
jit.optimised = lambda *a: compiled.append(a) or optimised(*a)
SHIFT = {shift}

def helper(x):
    return x {operator} SHIFT

@model
def walk(ys):
    a, b, c, mood = 0.0, 1.0, 2, "calm"
    for y in ys:
        if (yield from sample(Bernoulli(0.3), "turn")):
            a, b, c, mood = b, a, c + 1, "wild"
        a = yield from sample(Normal(a, 2.0 if mood == "wild" else 1.0), "a")
        yield from observe(Normal(a + b, c), y)
    yield from record("end", helper(10))
    return a

m = walk([0.5, 1.0, -1.0])
post = infer.smc(m, 50, seed=1, backend="native")
chain = infer.mh(m, 5, warmup=0, chains=1, seed=1, backend="native")
print(len(compiled), post["end"][0], post.log_evidence, chain.mean())
"""


def test_a_new_process_reuses_a_model_and_sees_its_changes(folder, tmp_path):
    def run(hash_seed, operator, shift):
        (script := tmp_path / "walk.py").write_text(MODEL.format(operator=operator, shift=shift))
        environment = os.environ | ENVIRONMENT | {"PYTHONHASHSEED": str(hash_seed)}
        output = subprocess.check_output([sys.executable, "-W", "ignore", script], env=environment)
        return list(map(float, output.split()))

    compiled, end, *answers = run(1, "+", 1)
    assert compiled > 0
    assert end == 11
    assert run(2, "+", 2) == [0, 12, *answers]
    assert run(3, "-", 2) == [2, 8, *answers]
