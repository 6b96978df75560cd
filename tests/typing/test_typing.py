"""Run mypy on what must, and what must not, type-check."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def test_mypy_infers_the_stack_and_rejects_misuse():
    files = [HERE / "accepted.py", HERE / "rejected.py"]
    command = [sys.executable, "-m", "mypy", "--config-file", "typecheck.ini", *files]
    result = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)
    assert "2 source files" in result.stdout, result.stdout + result.stderr
    # Errors in the library itself are for its own mypy run to report.
    assert [line for line in result.stdout.splitlines() if line.startswith("tests")] == []
