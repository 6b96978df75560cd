"""Library functions written in the subset that compiles, which stand in for the real ones.

They never run in CPython. A `raise` here makes the real function run, to give its own error.
"""

import math
from typing import Any

import numpy as np


def flatten(a: Any) -> Any:
    if a.ndim == 1:
        return a.copy()
    if a.ndim > 2:
        raise NotImplementedError
    flat = np.empty(a.size, a.dtype)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            flat[i * a.shape[1] + j] = a[i, j]
    return flat


def _entries(a: Any) -> Any:
    return a if a.ndim == 1 else flatten(a)


def _reshape(a: Any, shape: Any) -> Any:
    sizes: Any = (shape,) if isinstance(shape, int) else shape
    flat = _entries(a)
    if len(sizes) == 1 and (sizes[0] == -1 or sizes[0] == len(flat)):
        return flat
    if len(sizes) != 2 or sizes[0] == 0 or sizes[1] == 0:
        raise NotImplementedError
    rows = len(flat) // sizes[1] if sizes[0] == -1 else sizes[0]
    columns = len(flat) // sizes[0] if sizes[1] == -1 else sizes[1]
    if rows * columns != len(flat) or rows < 0:
        raise ValueError
    table = np.empty((rows, columns), a.dtype)
    for i in range(rows):
        table[i] = flat[i * columns : (i + 1) * columns]
    return table


def reshape(a: Any, *shape: Any) -> Any:
    return np.reshape(a, shape[0] if len(shape) == 1 else shape)


def rows_at(a: Any, indexes: Any) -> Any:
    if a.ndim > 2 or indexes.ndim > 1:
        raise NotImplementedError
    rows = np.empty((len(indexes), a.shape[1]), a.dtype)
    for i in range(len(indexes)):
        rows[i] = a[indexes[i]]
    return rows


def _flatnonzero(a: Any) -> Any:
    found, count = np.empty(np.count_nonzero(a), int), 0
    for i, entry in enumerate(_entries(a)):
        if entry:
            found[count] = i
            count += 1
    return found


def without_gaps(a: Any) -> Any:
    return a[a == a]


def sample_variance(series: Any, *, ddof: Any = 1) -> Any:
    return np.var(series, ddof=ddof)


def sample_std(series: Any, *, ddof: Any = 1) -> Any:
    return np.std(series, ddof=ddof)


def joined(first: Any, second: Any) -> Any:
    size = len(first)
    return [first[i] if i < size else second[i - size] for i in range(size + len(second))]


def _reduce(a: Any, axis: Any, over_vector: Any) -> Any:
    if axis is None:
        return over_vector(_entries(a))
    if a.ndim > 2 or not -a.ndim <= axis < a.ndim:
        raise NotImplementedError
    if a.ndim == 1:
        return over_vector(a)
    return np.array([over_vector(row) for row in (a.T if axis % 2 == 0 else a)])


def _total(v: Any) -> Any:
    return sum(v, 0.0 if v.dtype == np.float64 else 0)


def _product(v: Any) -> Any:
    product = 1
    for entry in v:
        product *= entry
    return product


def _mean(v: Any) -> Any:
    return sum(v, 0.0) / len(v)


def _variance(v: Any, ddof: Any) -> Any:
    mean = _mean(v)
    return sum((entry - mean) * (entry - mean) for entry in v) / max(len(v) - ddof, 0)


def _argmax(v: Any) -> Any:
    if len(v) == 0:
        raise ValueError
    best = 0
    for i in range(1, len(v)):
        if v[best] == v[best] and not v[i] <= v[best]:
            best = i
    return best


def _argmin(v: Any) -> Any:
    return _argmax(0 - v)


def _largest(v: Any) -> Any:
    return v[_argmax(v)]


def _smallest(v: Any) -> Any:
    return v[_argmin(v)]


def _any(items: Any) -> Any:
    return any(item for item in items)


def _all(items: Any) -> Any:
    return all(item for item in items)


def _cumsum(a: Any) -> Any:
    sums = _entries(a) + 0
    for i in range(1, len(sums)):
        sums[i] += sums[i - 1]
    return sums


def _cumprod(a: Any) -> Any:
    products = _entries(a) + 0
    for i in range(1, len(products)):
        products[i] *= products[i - 1]
    return products


def _diff(a: Any) -> Any:
    return (a.T[1:] - a.T[:-1]).T


def _trace(a: Any) -> Any:
    if a.ndim != 2:
        raise NotImplementedError
    return np.sum(_diag(a))


def _inner(u: Any, v: Any) -> Any:
    total = 0
    for i in range(len(u)):
        total += u[i] * v[i]
    return total


def _matmul(a: Any, b: Any) -> Any:
    if a.ndim > 2 or b.ndim > 2 or a.shape[-1] != len(b) or (a.dtype == b.dtype == np.bool_):
        raise ValueError
    if a.ndim == 1 and b.ndim == 1:
        return _inner(a, b)
    if a.ndim == 1 or b.ndim == 1:
        # A copy is read more cheaply than a particle's stored state.
        matrix, vector = (a, b.copy()) if b.ndim == 1 else (b.T, a.copy())
        image = np.empty(len(matrix), np.result_type(a, b))
        for i in range(len(image)):
            image[i] = _inner(matrix[i], vector)
        return image
    product = np.empty((len(a), b.shape[1]), np.result_type(a, b))
    for i in range(len(a)):
        for j in range(b.shape[1]):
            product[i, j] = _inner(a[i], b[:, j])
    return product


def _outer(u: Any, v: Any) -> Any:
    return _entries(u)[:, None] * _entries(v)[None, :]


def _diag(a: Any) -> Any:
    if a.ndim == 2:
        return np.array([a[i, i] for i in range(min(a.shape))])
    square = np.zeros((len(a), len(a)), a.dtype)
    for i in range(len(a)):
        square[i, i] = a[i]
    return square


def _eye(n: Any) -> Any:
    return np.diag(np.ones(n))


def _check_square(a: Any) -> None:
    if a.ndim != 2 or len(a) != a.shape[-1]:
        raise ValueError


def _cholesky(a: Any) -> Any:
    _check_square(a)
    lower = np.zeros(a.shape)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j] + 0.0
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if i == j and not rest > 0:
                raise ValueError
            lower[i, j] = np.sqrt(rest) if i == j else rest / lower[j, j]
    return lower


def _eliminate(a: Any, b: Any) -> Any:
    """Gauss-Jordan with partial pivoting: `a` ends diagonal. Gives the sign of the row swaps."""
    sign = 1.0
    for j in range(len(a)):
        pivot = j
        for i in range(j + 1, len(a)):
            if abs(a[i, j]) > abs(a[pivot, j]):
                pivot = i
        if pivot != j:
            sign = -sign
            for k in range(len(a)):
                a[j, k], a[pivot, k] = a[pivot, k], a[j, k]
            for k in range(b.shape[1]):
                b[j, k], b[pivot, k] = b[pivot, k], b[j, k]
        for i in range(len(a)):
            if i != j and a[i, j] != 0:
                ratio = a[i, j] / a[j, j]
                for k in range(j, len(a)):
                    a[i, k] -= ratio * a[j, k]
                for k in range(b.shape[1]):
                    b[i, k] -= ratio * b[j, k]
    return sign


def _solve(a: Any, b: Any) -> Any:
    _check_square(a)
    if b.ndim > 2 or len(b) != len(a):
        raise ValueError
    left, right = np.array(a, float), np.array(b, float)
    columns = right if b.ndim == 2 else right[:, None]
    _eliminate(left, columns)
    for i in range(len(a)):
        if left[i, i] == 0:
            raise ValueError
        for k in range(columns.shape[1]):
            columns[i, k] /= left[i, i]
    return right


def _determinant(a: Any) -> Any:
    _check_square(a)
    left = np.array(a, float)
    return _eliminate(left, np.zeros((len(a), 0))) * np.prod(_diag(left))


def _arange(first: Any, stop: Any = None, step: Any = 1) -> Any:
    start, end = (0, first) if stop is None else (first, stop)
    if not isinstance(start + end + step, float):
        return np.array(range(start, end, step))
    return start + np.arange(math.ceil((end - start) / step)) * float((start + step) - start)


def _linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    if num < 0:
        raise ValueError
    points = start + np.arange(num) * (float(stop - start) / max(num - 1 if endpoint else num, 1))
    if endpoint and num > 1:
        points[-1] = stop
    return points


def _vector(a: Any) -> Any:
    return np.array([a]) if isinstance(a, (int, float)) else _entries(np.asarray(a))


def _append(a: Any, values: Any) -> Any:
    first, second = _vector(a), _vector(values)
    both = np.empty(len(first) + len(second), np.result_type(first, second))
    both[: len(first)], both[len(first) :] = first, second
    return both


def _repeat(a: Any, repeats: Any) -> Any:
    if repeats < 0:
        raise ValueError
    return _vector(a)[np.arange(len(_vector(a)) * repeats) // max(repeats, 1)]


def _roll(a: Any, shift: Any) -> Any:
    if a.ndim > 1:
        raise NotImplementedError
    return a[(np.arange(len(a)) - shift) % len(a)]


def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    if side not in ("left", "right") or v != v:
        raise NotImplementedError
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        if a[middle] < v or (side == "right" and a[middle] == v):
            low = middle + 1
        else:
            high = middle
    return low


def _interp(x: Any, xp: Any, fp: Any) -> Any:
    if len(xp) != len(fp) or len(xp) == 0:
        raise ValueError
    i = _searchsorted(xp, x, "right")
    if i == 0 or i == len(xp):
        return np.float64(fp[max(i - 1, 0)])
    return np.float64(fp[i - 1] + (fp[i] - fp[i - 1]) / (xp[i] - xp[i - 1]) * (x - xp[i - 1]))


def _median(a: Any) -> Any:
    ordered = _sorted(_entries(a))
    if len(ordered) == 0:
        raise NotImplementedError
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def _concatenate(parts: Any) -> Any:
    return np.array([entry for part in parts for entry in part])


def _sorted(items: Any) -> Any:
    ordered = list(items)
    for i in range(1, len(ordered)):
        j = i
        while j > 0 and not ordered[j - 1] <= ordered[j]:
            if ordered[j] != ordered[j] or ordered[j - 1] != ordered[j - 1]:
                raise NotImplementedError
            ordered[j - 1], ordered[j] = ordered[j], ordered[j - 1]
            j -= 1
    return ordered


def _clip(x: Any, low: Any, high: Any) -> Any:
    raised = x if low is None else np.maximum(x, low)
    return raised if high is None else np.minimum(raised, high)


def _logaddexp(a: Any, b: Any) -> Any:
    return a + math.log(2) if a == b else np.maximum(a, b) + np.log1p(np.exp(-abs(a - b)))


def _factorial(n: Any) -> Any:
    if n < 0:
        raise ValueError
    return _product(range(1, n + 1))


def _comb(n: Any, k: Any) -> Any:
    if n < 0 or k < 0:
        raise ValueError
    ways = 1
    for i in range(min(k, n - k)):
        ways = ways * (n - i) // (i + 1)
    return ways if k <= n else 0


def index(items: Any, wanted: Any) -> Any:
    for position, item in enumerate(items):
        if item == wanted:
            return position
    raise ValueError


def count(items: Any, wanted: Any) -> Any:
    return sum(1 for item in items if item == wanted)


def covers_bounds(dist: Any, proposal: Any) -> Any:
    (low, high), (first, last) = dist.bounds(), proposal.bounds()
    return dist.is_discrete() == proposal.is_discrete() and first <= low and high <= last


def _covers(dist: Any, proposal: Any, values: Any) -> Any:
    return all(
        proposal.log_density(x) > -math.inf or dist.log_density(x) == -math.inf for x in values
    )


def covers_booleans(dist: Any, proposal: Any) -> Any:
    return _covers(dist, proposal, (False, True))


def covers_indexes(dist: Any, proposal: Any) -> Any:
    return _covers(dist, proposal, range(len(dist.probs)))


def covers_values(dist: Any, proposal: Any) -> Any:
    return _covers(dist, proposal, dist.values)


UFUNCS: dict[str, Any] = {
    "maximum": lambda a, b: a if a >= b or a != a else b,
    "minimum": lambda a, b: a if a <= b or a != a else b,
    "clip": _clip,
    "sign": lambda x: 1 if x > 0 else -1 if x < 0 else x,
    "square": lambda x: x * x,
    "negative": lambda x: -x,
    "isnan": lambda x: x != x,
    "isinf": lambda x: math.isinf(x),
    "isfinite": lambda x: math.isfinite(x),
    "logical_and": lambda a, b: bool(a) and bool(b),
    "logical_or": lambda a, b: bool(a) or bool(b),
    "logical_not": lambda x: not x,
    "logaddexp": _logaddexp,
}
"""numpy's elementwise functions, on one element."""

FUNCTIONS: dict[Any, tuple[Any, int]] = {
    any: (_any, 0),
    all: (_all, 0),
    sorted: (_sorted, 0),
    divmod: (lambda a, b: (a // b, a % b), 0),
    math.prod: (_product, 0),
    math.fsum: (lambda items: sum(items, 0.0), 0),
    math.factorial: (_factorial, 0),
    math.comb: (_comb, 0),
    math.radians: (lambda x: x * (math.pi / 180), 0),
    math.degrees: (lambda x: x * (180 / math.pi), 0),
    np.sum: (lambda a, axis=None: _reduce(a, axis, _total), 1),
    np.prod: (lambda a, axis=None: _reduce(a, axis, _product), 1),
    np.mean: (lambda a, axis=None: _reduce(a, axis, _mean), 1),
    np.max: (lambda a, axis=None: _reduce(a, axis, _largest), 1),
    np.min: (lambda a, axis=None: _reduce(a, axis, _smallest), 1),
    np.argmax: (lambda a, axis=None: _reduce(a, axis, _argmax), 1),
    np.argmin: (lambda a, axis=None: _reduce(a, axis, _argmin), 1),
    np.any: (lambda a, axis=None: _reduce(a, axis, _any), 1),
    np.all: (lambda a, axis=None: _reduce(a, axis, _all), 1),
    np.var: (lambda a, *, ddof=0: _variance(_entries(a), ddof), 1),
    np.std: (lambda a, *, ddof=0: np.sqrt(_variance(_entries(a), ddof)), 1),
    np.cumsum: (_cumsum, 1),
    np.cumprod: (_cumprod, 1),
    np.diff: (_diff, 1),
    np.median: (_median, 1),
    np.count_nonzero: (lambda a: np.sum(a != 0), 1),
    np.flatnonzero: (_flatnonzero, 1),
    np.searchsorted: (_searchsorted, 1),
    np.interp: (_interp, 0),
    np.reshape: (_reshape, 1),
    np.roll: (_roll, 1),
    np.append: (_append, 0),
    np.repeat: (_repeat, 0),
    np.linspace: (_linspace, 0),
    np.ravel: (_entries, 1),
    np.sort: (lambda a: np.array(_sorted(a)), 1),
    np.matmul: (_matmul, 2),
    np.dot: (_matmul, 2),
    np.outer: (_outer, 2),
    np.diag: (_diag, 1),
    np.trace: (_trace, 1),
    np.eye: (_eye, 0),
    np.identity: (_eye, 0),
    np.arange: (_arange, 0),
    np.concatenate: (_concatenate, 0),
    np.stack: (lambda parts: np.array(parts), 0),
    np.zeros_like: (lambda a: np.zeros(a.shape, a.dtype), 1),
    np.ones_like: (lambda a: np.ones(a.shape, a.dtype), 1),
    np.linalg.norm: (lambda a: np.sqrt(np.sum(a * a)), 1),
    np.linalg.cholesky: (_cholesky, 1),
    np.linalg.solve: (_solve, 2),
    np.linalg.inv: (lambda a: np.linalg.solve(a, np.eye(len(a))), 1),
    np.linalg.det: (_determinant, 1),
}
"""Each function's stand-in, and how many of its first arguments are to be made arrays."""
