import subprocess
import sys

import pytest

from ppl import infer
from ppl.backends import progress
from ppl.examples import nile

LEVEL = nile.level(nile.flows()[:7])


@pytest.mark.parametrize(
    ("call", "counted"),
    [
        (lambda **k: infer.smc(LEVEL, 20, backend="python", **k), "7 steps"),
        (lambda **k: infer.smc(LEVEL, 20, backend="native", **k), "7 steps"),
        (lambda **k: infer.smc(LEVEL, 20, replicates=3, **k), "3/3"),
        (lambda **k: infer.importance(LEVEL, 20, **k), "20/20"),
        (lambda **k: infer.prior(LEVEL, 20, **k), "20/20"),
        (lambda **k: infer.predict(LEVEL, draws=20, **k), "20/20"),
        (lambda **k: list(infer.filtering(LEVEL, 20, **k)), "7 observations"),
    ],
)
def test_a_bar_is_for_long_work_on_a_terminal_or_on_request(call, counted, capsys, monkeypatch):
    def shown(**keywords):
        call(**keywords)
        return capsys.readouterr().err

    assert counted in shown(progress=True)
    monkeypatch.setattr(progress, "QUIET_SECONDS", -1)
    assert not shown(progress=None)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert shown(progress=None)
    assert not shown(progress=False)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e9)
    assert not shown(progress=None)
    with pytest.raises(TypeError, match="progress must"):
        call(progress="yes")


def test_short_serial_work_loads_no_more_libraries():
    script = (
        "import sys; from ppl import infer; from ppl.examples.nile import level;"
        "infer.smc(level([1.0]), 5, replicates=2);"
        "assert not {'tqdm', 'joblib', 'cloudpickle'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
