"""WebPPL, timed inside node. The first call includes starting node and compiling."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from .. import problems, timing
from ..environments import WEBPPL

_DRIVER = """
var bench = function(done, spent) {
  var start = process.hrtime();
  var answer = call();
  var elapsed = process.hrtime(start);
  var seconds = elapsed[0] + elapsed[1] / 1e9;
  console.log(JSON.stringify(['call', seconds, answer, Date.now() / 1000]));
  var total = done ? spent + seconds : 0;
  return total < (done < REPEATS ? MOST_SECONDS : LEAST_SECONDS) ? bench(done + 1, total) : 0;
};
bench(0, 0);
"""

_VOLATILITY = """
var walk = function(t, mean, sd) {
  if (t === YS.length) { return 0; }
  var x = sample(Gaussian({mu: mean, sigma: sd}));
  factor(Gaussian({mu: 0, sigma: Math.exp(x / 2)}).score(YS[t]));
  return walk(t + 1, MU + RHO * (x - MU), SIGMA);
};
var model = function() { return walk(0, MU, STATIONARY_SD); };
var options = {method: 'SMC', particles: PARTICLES, importance: 'ignoreGuide'};
var call = function() { return Infer(options, model).normalizationConstant; };
"""

# SMC on a single factor is likelihood weighting and one resampling.
_GEOMETRIC = """
var coin = Bernoulli({p: SUCCESS});
var failures = function() { return sample(coin) ? 0 : 1 + failures(); };
var model = function() {
  var n = failures();
  factor(SLOPE * n);
  return n;
};
var options = {method: 'SMC', particles: RUNS, importance: 'ignoreGuide'};
var call = function() { return expectation(Infer(options, model)); };
"""

# The recursive call comes first, which lets incremental MH stop early.
_METROPOLIS = """
var discrete = function(ps) { return Discrete({ps: ps}); };
var first = discrete(INITIAL);
var moves = map(discrete, TRANSITION);
var symbols = map(discrete, EMISSION);
var stateAt = function(t) {
  var state = sample(t === 0 ? first : moves[stateAt(t - 1)]);
  factor(symbols[state].score(YS[t]));
  return state;
};
var model = function() { return stateAt(YS.length - 1); };
var call = function() { return expectation(Infer({method: METHOD, samples: MOVES}, model)); };
"""


def _as_list(array):
    return array.tolist()


def _run(source, **sizes):
    """The program sees the upper-case constants of `problems` and `timing`, and the sizes."""
    constants = vars(problems) | vars(timing) | sizes
    # Parsed at run time, since a long array literal overflows the compiler's stack.
    header = "".join(
        f"var {name} = JSON.parse('{json.dumps(value, default=_as_list)}');\n"
        for name, value in constants.items()
        if name.isupper()
    )
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "bench.wppl")
        program.write_text(header + source + _DRIVER)
        started = time.time()
        command = [WEBPPL, program, "--no-debug", "--random-seed", "0"]
        output = subprocess.check_output(command, text=True)
    first, *rest = (json.loads(line) for line in output.splitlines() if line.startswith('["call"'))
    _, _, answer, finished = first
    return [timing.Call(finished - started, answer), *(timing.Call(*row[1:3]) for row in rest)]


def volatility(particles, steps):
    return _run(_VOLATILITY, PARTICLES=particles, YS=problems.volatility_data(steps).tolist())


def geometric(runs):
    return _run(_GEOMETRIC, RUNS=runs)


def metropolis(steps, moves, method):
    # WebPPL adds its caching pass only if it sees the method's name as a literal.
    source = _METROPOLIS.replace("METHOD", repr(method))
    return _run(source, MOVES=moves, YS=problems.hmm_data(steps))
