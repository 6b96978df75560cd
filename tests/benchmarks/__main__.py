"""Runs each entry in a process of its own, checks its answers, and prints Markdown tables."""

import argparse
import json
import os
import platform
import sys

from .environments import PINNED, Failed, interpreter, run
from .timing import Call
from .workloads import WORKLOADS

_TIME_LIMIT = 300
_COLUMNS = ["Size", "System", "Time per unit", "Ratio", "First call", "Peak memory", "Answer"]


def _duration(seconds):
    scales = (1, "s"), (1e-3, "ms"), (1e-6, "us")
    scale, unit = next((each for each in scales if seconds >= 0.9995 * each[0]), (1e-9, "ns"))
    return f"{seconds / scale:.3g} {unit}"


def _print_row(cells):
    print("|", " | ".join(cell.replace("|", "/") for cell in cells), "|", flush=True)


def _time(entry):
    module, function = entry.function.split(".")
    python = interpreter(module)
    if isinstance(python, Failed):
        raise Failed(f"not installed: {python}")
    arguments = json.dumps(entry.problem.sizes | entry.options)
    try:
        output = run(
            [python, "-m", f"{__package__}.timing", module, function, arguments], _TIME_LIMIT
        )
    except Failed as failure:
        raise Failed(f"failed: {failure}") from None
    result = json.loads(output.splitlines()[-1])
    return [Call(*call) for call in result["calls"]], result["peak_bytes"]


def compare(entries):
    """Print a row for each entry. False if an answer is wrong or one of our own entries fails."""
    sound, baseline = True, None
    for entry in entries:
        problem = entry.problem
        size = ", ".join(f"{count:,} {name}" for name, count in problem.sizes.items())
        try:
            calls, peak_bytes = _time(entry)
        except Failed as failure:
            sound &= entry.function.split(".")[0] in PINNED
            _print_row([size, entry.label, "", "", "", "", str(failure)[:160]])
            continue
        per_unit = min(call.seconds for call in calls[1:]) / problem.units
        if entry is entries[0]:
            baseline = per_unit
        wrong = [
            c.answer for c in calls if not abs(c.answer - problem.expected) <= problem.tolerance
        ]
        sound &= not wrong
        _print_row(
            [
                size,
                f"{entry.label} ({calls[0].note})" if calls[0].note else entry.label,
                f"{_duration(per_unit)} / {problem.unit}",
                f"{per_unit / baseline:.2f}" if baseline else "",
                _duration(calls[0].seconds),
                f"{peak_bytes / 1e6:,.0f} MB",
                f"WRONG: {wrong[0]:.10g}, not {problem.expected:.10g}" if wrong else "right",
            ]
        )
    return sound


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.benchmarks",
        description="Time ppl beside its peers, which are installed under .peers/ on first use.",
        epilog="A peer that needs another Python looks on PATH, and among the interpreters that "
        f"BENCH_PYTHONS lists, separated by {os.pathsep!r}. WebPPL needs npm.",
    )
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default all")
    names = parser.parse_args().workloads or list(WORKLOADS)
    if unknown := [name for name in names if name not in WORKLOADS]:
        parser.error(f"no workload is named {unknown[0]!r}; choose from {', '.join(WORKLOADS)}")

    print(
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}. "
        "Times are the best of the calls after the first. A ratio is to the row whose ratio is "
        "1.00 above it. First calls use any compiled code that earlier runs left on disk."
    )
    sound = True
    for name in names:
        print(f"\n## {name}\n\n{WORKLOADS[name].__doc__}\n")
        _print_row(_COLUMNS)
        _print_row(["---"] * len(_COLUMNS))
        for entries in WORKLOADS[name]():
            sound &= compare(entries)
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
