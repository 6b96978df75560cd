"""Models defined in a script, in a notebook, without source, and in a file that is then edited."""

import ast
import importlib.util
import linecache
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ppl
from ppl import ModelError, infer, model, sample, score
from ppl.dist import Bernoulli

MODULE = """
import math
from ppl import infer, model, observe, sample
from ppl.dist import Normal

def increment():
    total = 0
    for _ in range(3):
        yield from observe(Normal(0, 1), 0.0)
        total += 1
    return total

@model
def walk(steps):
    x = 0.0
    for _ in range(steps):
        x = yield from sample(Normal(math.sin(x), 1))
        yield from observe(Normal(x, 0.1), 0.5)
    return (yield from increment())
"""
SCRIPT = f"""{MODULE}
import ppl.backends.interpreted
ppl.backends.interpreted._SLOW_REPLAY = 500
for steps in (1, 20, 20):
    post = infer.smc(walk(steps), 10, seed=1)
    print(post.backend, round(post.mean()), flush=True)
"""


def python(*arguments, stdin=None):
    command = [sys.executable, *arguments]
    environment = os.environ | {"PYTHONPATH": str(Path(ppl.__file__).parent.parent)}
    return subprocess.run(
        command, input=stdin, env=environment, capture_output=True, text=True, check=True
    )


def test_a_script_is_lowered(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    result = python(script)
    assert (result.stdout, result.stderr) == ("python 3\n" * 3, "")


@pytest.mark.parametrize("arguments", [("-c", f"exec({SCRIPT!r})"), ("-",)], ids=["-c", "stdin"])
def test_without_source_replay_runs_and_warns_once_if_slow(arguments):
    result = python(*arguments, stdin=SCRIPT)
    assert result.stdout == "replay 3\n" * 3
    assert result.stderr.count("InferenceWarning: ") == 1


def test_a_notebook_cell_is_lowered(monkeypatch):
    # IPython registers the cell's text, and compiles each of its statements alone.
    file, namespace = "<ipython-input-1-abc>", {"__name__": "__main__"}
    entry = len(MODULE), None, MODULE.splitlines(keepends=True), file
    monkeypatch.setitem(linecache.cache, file, entry)
    for statement in ast.parse(MODULE).body:
        exec(compile(ast.Module([statement], []), file, "exec"), namespace)
    assert infer.smc(namespace["walk"](2), 5, seed=1, backend="python").mean() == pytest.approx(3)


def test_an_assertion_that_pytest_rewrote_is_lowered():
    @model
    def asserting():
        heads = yield from sample(Bernoulli(0.5))
        yield from score(2)
        assert heads

    with pytest.raises(AssertionError):
        infer.smc(asserting(), 20, seed=1, backend="python")


EDITS = [
    ("total += 1", "total += 2"),
    ("        total += 1", "    total += 1"),
    ("import math", "\n\nimport math"),
    ("return total", "return total)"),
]


def loaded_then_edited(path, text, edit):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location("edited", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text(text.replace(*edit) + "\n")
    return module


@pytest.mark.parametrize("edit", EDITS)
def test_a_model_is_lowered_as_it_was_when_loaded(tmp_path, edit):
    module = loaded_then_edited(tmp_path / "edited.py", MODULE, edit)
    assert infer.smc(module.walk(2), 5, seed=1, backend="python").mean() == pytest.approx(3)


@pytest.mark.parametrize("edit", EDITS)
def test_edited_source_is_never_taken_for_the_loaded_code(tmp_path, edit):
    module = loaded_then_edited(tmp_path / "edited.py", MODULE.replace("@model", ""), edit)
    m = model(module.walk)(2)
    post = infer.smc(m, 5, seed=1)
    assert (post.backend, post.mean()) == ("replay", pytest.approx(3))
    with pytest.raises(ModelError, match="has changed"):
        infer.smc(m, 5, seed=1, backend="python")
