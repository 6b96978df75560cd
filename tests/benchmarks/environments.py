"""Each peer is installed on first use into an environment of its own, under .peers/."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / ".peers"
WEBPPL = PEERS / "webppl" / "node_modules" / ".bin" / "webppl"


class Peer(NamedTuple):
    """`pythons` lists the versions that it runs on, best first; none means that npm installs it."""

    packages: tuple[str, ...]
    pythons: tuple[str, ...] = ()


# By the name of the module in contenders/. Other modules run in our own environment.
PINNED = {
    "jax": Peer(("jax==0.12.2",), ("3.12", "3.13", "3.14")),
    "cuthbert": Peer(("cuthbert==0.1.1",), ("3.12", "3.13", "3.14")),
    "genjax": Peer(("genjax==1.0.14",), ("3.12", "3.13")),
    "particles": Peer(("particles==0.4", "numpy<2"), ("3.11", "3.12")),
    "pgmpy": Peer(("pgmpy==1.1.2",), ("3.11", "3.12", "3.13")),
    "webppl": Peer(("webppl@0.9.15",)),
}


class Failed(Exception):
    """A command failed; the message is one line, for the table."""


def run(command, timeout, **options):
    """The command's output."""
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=timeout, cwd=ROOT, **options
        )
    except subprocess.TimeoutExpired:
        raise Failed(f"no result in {timeout} s") from None
    except OSError as error:
        raise Failed(f"{command[0]}: {error.strerror}") from None
    if done.returncode:
        lines = (done.stderr or done.stdout).strip().splitlines()
        errors = [line for line in lines if "error" in line.lower()] or lines
        raise Failed(errors[-1].strip() if errors else f"exit status {done.returncode}")
    return done.stdout


def _find_python(versions):
    candidates = [*os.environ.get("BENCH_PYTHONS", "").split(os.pathsep), sys.executable]
    for version in versions:
        for candidate in filter(None, [*candidates, shutil.which(f"python{version}")]):
            probe = "import sys; print('%d.%d' % sys.version_info[:2]); print(sys.executable)"
            try:
                # A pyenv shim is on PATH even when its version is not selected.
                env = os.environ | {"PYENV_VERSION": version}
                found, executable = run([candidate, "-c", probe], 30, env=env).splitlines()
            except Failed:
                continue
            if found == version:
                return executable
    raise Failed(f"needs Python {' or '.join(versions)}, on PATH or listed in BENCH_PYTHONS")


def _install(peer, folder):
    if peer.pythons:
        run([_find_python(peer.pythons), "-m", "venv", "--clear", folder], 300)
        run([folder / "bin" / "python", "-m", "pip", "install", "-q", *peer.packages], 1800)
    else:
        run(["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *peer.packages], 600)


@functools.cache
def interpreter(module):
    """The Python that runs a contender, or the failure to install it, which is tried only once."""
    if module not in PINNED:
        return sys.executable
    peer, folder = PINNED[module], PEERS / module
    stamp, pins = folder / "installed", " ".join(peer.packages)
    if not stamp.exists() or stamp.read_text() != pins:
        print(f"Installing {pins}", file=sys.stderr)
        try:
            _install(peer, folder)
        except Failed as failure:
            return failure
        stamp.write_text(pins)
    return folder / "bin" / "python" if peer.pythons else sys.executable
