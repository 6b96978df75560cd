"""The built wheel works outside the checkout, and type checkers see its types."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TYPED = """
from typing import assert_type
from ppl import infer
from ppl.examples.nile import level
from ppl.results import Posterior

assert_type(infer.smc(level([1.0])), Posterior[float])
level("text")
"""


def run(*command, cwd):
    return subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)


def test_the_wheel(tmp_path):
    source, empty, home = (tmp_path / name for name in ("source", "empty", "environment"))
    shutil.copytree(ROOT / "ppl", source / "ppl", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    empty.mkdir()
    venv.create(home)
    python, pip = home / "bin" / "python", [sys.executable, "-m", "pip"]
    built = run(*pip, "wheel", "--no-deps", source, cwd=tmp_path)
    assert built.returncode == 0, built.stderr
    run(*pip, "--python", python, "install", "--no-deps", *tmp_path.glob("*.whl"), cwd=empty)
    # The dependencies are borrowed from this environment, but not its link to the checkout.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    assert run(python, "-c", "import ppl; print(ppl.__file__)", cwd=empty).stdout.startswith(
        str(home)
    )
    demo = run(python, "-m", "ppl.examples.nile", cwd=empty)
    assert "native" in demo.stdout, demo.stderr
    evidence = next(line for line in demo.stdout.splitlines() if line.startswith("log evidence"))
    assert float(evidence.split()[-2]) == pytest.approx(-638.9525, abs=0.1)

    (empty / "typed.py").write_text(TYPED)
    checked = run(
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--python-executable",
        python,
        "typed.py",
        cwd=empty,
    )
    assert [line.split(":")[1] for line in checked.stdout.splitlines() if "error:" in line] == ["8"]


def test_importing_loads_no_heavy_library():
    heavy = "{'numba', 'llvmlite', 'scipy', 'matplotlib', 'pandas', 'hypothesis', 'joblib'}"
    code = f"import sys, ppl, ppl.check, ppl.stack; print({heavy} & sys.modules.keys())"
    assert run(sys.executable, "-c", code, cwd=ROOT).stdout.strip() == "set()"
