"""Take machines to their next pause, as `Machine.run` would take each in turn."""

from collections.abc import Iterator
from types import CellType, FunctionType
from typing import Any

from ppl.backends.sweeps.writer import ELSEWHERE, Mode, Sweep, SweepWriter
from ppl.lang.effects import unused
from ppl.lang.execution import Setting
from ppl.lang.loops import IteratorFailed
from ppl.lang.machine import Machine
from ppl.lang.segments import Segments

_sweeps: dict[tuple[Segments, Mode], Sweep] = {}


class Sweeper:
    def __init__(self, setting: Setting, mode: Mode) -> None:
        self.setting, self._mode = setting, mode
        self._instances: dict[FunctionType, FunctionType] = {}

    def advance(self, pairs: Iterator[tuple[Machine, Any]]) -> None:
        """Each machine has a `Weigher` of its own, whose log weight starts from 0."""
        instances, effects, address = self._instances, unused.effects, None
        for run, handler in pairs:
            handler.log_weight = 0.0
            while run is not None and not run.done:
                function = run.function
                sweep = instances.get(function) or self._instance(run)
                if sweep is None or run.unrun:
                    run.run(handler)
                    handler.stopped = False
                    break
                try:
                    run, handler, label, values, step = sweep(
                        run, handler, pairs, function, effects
                    )
                except IteratorFailed as failure:
                    raise failure.__cause__ or failure from None
                except StopIteration as error:
                    raise RuntimeError("generator raised StopIteration") from error
                if label is None:
                    run.leave(values, step)
                elif label != ELSEWHERE:
                    address = run.call(label, values, step, address)

    def _instance(self, run: Machine) -> FunctionType | None:
        """The sweep over the cells of the run's function, unless those are the run's own."""
        function, segments = run.function, run.segments
        if function not in self.setting.shared:
            return None
        if (key := (segments, self._mode)) not in _sweeps:
            _sweeps[key] = SweepWriter(segments.lowered, function, self._mode).sweep()
        code, objects = _sweeps[key]
        cells = dict(zip(segments.code.co_freevars, function.__closure__ or ()))
        cells.update({name: CellType(value) for name, value in objects.items()})
        closure = tuple(cells[name] for name in code.co_freevars)
        sweep = self._instances[function] = FunctionType(
            code, function.__globals__, None, None, closure
        )
        return sweep
