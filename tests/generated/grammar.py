"""The templates that programs are made from.

`$kind` is a hole for another template, and `$$kind` one that may not suspend or assign. `$block`
is some statements, `$loop` the same within a loop, and `@` the depth of nesting. The first
templates of each kind have no holes of their own kind. Every program ends.
"""

from typing import NamedTuple


class Profile(NamedTuple):
    rules: dict[str, list[str]]
    variables: dict[str, tuple[str, str]]
    """How each variable starts, and how the result shows it."""

    def __or__(self, other):
        kinds = self.rules | other.rules
        rules = {kind: self.rules.get(kind, []) + other.rules.get(kind, []) for kind in kinds}
        return Profile(rules, self.variables | other.variables)


def _each(text):
    return [template.strip() for template in text.replace("\n", ";").split(";") if template.strip()]


CORE = Profile(
    {
        "i": ["a", "b"],
        "int": _each("""
            a; b; 1; 2; 0; n; -3
            ($int + $int); ($int - $int); ($int * $int % 7); ($int // 2); (-$int); abs($int)
            min($int, $int); max($int, 1); int($bool); ($int if $bool else $int); (b := $int)
            counts[$int % len(counts)]; len(hs); hs[-1]; hs[0]; sum(hs); pair[0]; triangle($int)
            cells[$int % 3]; sum([k * $$int for k in range(2)]); sum(k + $$int for k in counts)
            (6 // $int); counts[$int]; ($int and $int); ($int or $int)
            $draw; $draw; $draw; $draw; (yield from CALL)
        """),
        "draw": _each("""
            (yield from sample(DiscreteUniform(0, 1)))
            (yield from sample(DiscreteUniform(1, 2), "k"))
            (yield from sample(Categorical([0.25, 0.75]))); (yield from sample(Binomial(1, 0.5)))
            (yield from sample(DiscreteUniform(0, $int % 2)))
        """),
        "bool": _each("""
            flag; (a < b); (a % 2 == 0); True
            ($int < $int); ($int == $int); ($int <= $int < $int); (not $bool)
            ($bool and $bool); ($bool or $bool); ($int in (0, 2))
            (yield from sample(Bernoulli(0.5))); (yield from sample(Bernoulli(0.25), "heads"))
            (yield from sample(Bernoulli(0.5), proposal=Bernoulli(0.75)))
        """),
        "effect": [
            "yield from score(2 if $bool else 1)",
            "yield from score(1 + $int % 3)",
            "yield from observe(Bernoulli(0.25), $bool)",
            "yield from observe(Binomial(2, 0.25), $int % 3, 'seen')",
            "yield from condition($bool or $bool)",
            "yield from record('noted', $int)",
        ],
        "ints": _each("""
            range(2); counts; counts[1:]; (a, b); range($int % 3); [$int, $int]; range(3, 0, -2)
            counts[::-2]; cells; reversed(counts)
        """),
        "statement": [
            *_each("""
                $i = $int; $i = $draw; $i += $int; $effect; $effect; $effect; $effect; $effect
                flag = $bool; a, b = b, $int; a = b = $int; a, b = split($int); $i = yield from CALL
                pair = ($int, a); a, b = pair; hs.append($int); hs.append(a); hs = [$int]
                cells[$int % 3] = $int; cells[$int % 3] += $int; cells = [$int, b, 0]
                assert $int != 2
            """),
            "if $bool:\n $block",
            "if $bool:\n $block\nelse:\n $block",
            "if $bool:\n $block\nelif $bool:\n $block\nelse:\n $block",
            "if $bool:\n return RESULT",
            "if $bool:\n break",
            "if $bool:\n continue",
            "if $bool:\n $effect\n continue",
            "if $int == 2:\n raise ValueError('two')",
            "for $i in $ints:\n $loop",
            "for _ in range(3):\n $effect\n $loop",
            "for $i in $ints:\n $loop\nelse:\n $block",
            "for a, b in enumerate($ints, 1):\n $loop",
            "for a, b in zip($ints, $ints):\n $loop",
            "for _ in range(6):\n hs.append($$int)\n yield from score(1 + hs[-1] % 2)",
            "w@ = 0\nwhile w@ < 2 and $bool:\n w@ += 1\n $loop",
            "w@ = 0\nwhile w@ < 2 and $bool:\n w@ += 1\n $loop\nelse:\n $block",
            "w@ = 0\nwhile True:\n w@ += 1\n if w@ > 2:\n  break\n $loop",
            "match $int:\n case 0:\n  $block\n case 1 | 2:\n  $block",
            "match $int % 2:\n case 0:\n  $block\n case _:\n  $block",
        ],
    },
    {
        "a": ("n", "a"),
        "b": ("1", "b"),
        "flag": ("False", "flag"),
        "pair": ("(0, 1)", "pair"),
        "hs": ("[1]", "hs"),
        "cells": ("[0, 1, 2]", "cells"),
    },
)

REALS = Profile(
    {
        "f": ["x", "y"],
        "float": _each("""
            x; y; 0.5; -1.25; SCALE; ys[0]
            ($float + $float); ($float - $float); ($float * 0.5); (clamp($float) * $float)
            ($float / (1 + abs($float))); ($int / 4); ($float if $bool else $float); float($int)
            math.sin($float); math.exp(clamp($float)); math.log1p(abs($float)); math.tanh($float)
            max($float, $float); clamp($float, high=1.0); (clamp($float) ** 2); ($float % 1.5)
            np.sqrt(abs($float)); np.exp(clamp($float)); v[$int % 3]; v.sum(); np.dot(v, $array)
            np.mean($array); np.max($array); (v @ v); point.size; TABLE[$int % 2, 1]; xs[-1]
            ys[$int % len(ys)]; sum([$$float * z for z in ys]); math.log($float); (1.0 / $int)
            $real; $real; $real; $real; $real
        """),
        "real": _each("""
            (yield from sample(Normal(0.0, 1.0))); (yield from sample(Normal($float, 0.5), "level"))
            (yield from sample(Uniform(-1.0, 2.0))); (yield from sample(Gamma(2.0, rate=1.5)))
            (yield from sample(Beta(2.0, 3.0), "share")); (yield from sample(Exponential(2.0)))
            (yield from sample(Normal(0.0, 1.0), proposal=Normal(0.5, 2.0)))
            (yield from sample(Normal(0.0, $float)))
        """),
        "array": _each("""
            np.zeros(3); np.ones(3); v.copy(); np.array([$float, y, 1.0]); ($array + $array)
            ($array * clamp($float)); np.tanh($array); (TABLE[$int % 2] - v); np.abs($array)
        """),
        "int": ["point.count", "math.floor(clamp($float) + 0.3)", "int(np.argmax(v))"],
        "draw": ["(yield from sample(Poisson(1.5)))"],
        "bool": ["(x < y)", "($float > 0.1)", "($real > 0.4)"],
        "effect": [
            "yield from observe(Normal($float, 1.5), ys[1])",
            "yield from observe(Normal(x, 1.0), $float, 'reading')",
            "yield from observe(Poisson(0.5 + abs($float)), counts[0])",
            "yield from factor(-abs($float))",
            "yield from record('size', $float)",
        ],
        "statement": [
            *_each("""
                $f = $float; $f = $real; $f = $real; $f += $float; x, y = y, $float; v = $array
                v[$int % 3] = $float; v[$int % 3] += $float; v += $array; v *= 0.5; v[1:] = $float
                bump(v, $float); u = v; u[1] -= $float; point = Point($int, $float); a, x = point
                xs.append($float); xs.append(x)
            """),
            "for z in ys:\n x = $real\n yield from observe(Normal(x, 1.0), z)\n $loop",
            "for y in ys[1:]:\n $effect\n $loop",
            "for b, y in zip(counts, ys):\n $loop",
            "for y in v:\n $loop",
        ],
    },
    {
        "x": ("0.25", "x"),
        "y": ("-0.5", "y"),
        "v": ("np.array([0.5, -1.0, 2.0])", "v"),
        "u": ("np.zeros(3)", "u"),
        "point": ("Point(1, 0.5)", "point"),
        "xs": ("[0.0]", "xs"),
    },
)

OBJECTS = Profile(
    {
        "list": ["items", "other", "hs", "box.items", "rows[-1]", "rows[0]"],
        "int": _each("""
            box.value; box.add($int); adder($int); table.get($int % 3, 0); len($list); $list[-1]
            next(ticks); next(walker, 0); thunk(); int(grid[$int % 2, 0]); long[$int % 20]
            len(f"{$i}:{(yield from sample(Bernoulli(0.5)))!r:>5}")
            (yield from box.shake($int)); (lambda k: k + a)($int)
            max(*$list, $int); dict(p=$int, **{"q": $int})["q"]; {$int: 1, 0: $int}[0]; maybe
            (hs[-1] if hs else 0); sum(hs[-2:]); hs[-6 % len(hs)]; sum(view)
            sorted($list, key=lambda k: k * b)[0]; len($list[$int % 2 : $int]); tally[$int % 2]
            (yield from inner($int)); (yield from sample(Choice([a, 5])))
        """),
        "ints": _each("""
            $list[:2]; list(table)[:2]; sorted(seen)[:2]; itertools.islice(ticks, 2)
            map(abs, [a, b]); iter((a, 2)); grid[0].tolist(); {a % 2, 5}; long[18:]
            itertools.chain([a], counts[:1]); filter(None, counts); {0: a, 1: b}.values()
        """),
        "statement": [
            *_each("""
                $list.append($int); $list[0] += $int; other = $list; items = [*$list[:2], $int]
                items += [$int]; $list.reverse(); rows.append([$int]); rows.append($list)
                table[$int % 3] = $int; table[0] += $int; seen.add($int % 4); tally[$int % 2] += 1
                box.value += $int; box = Box($int, $list); queue.append($int); adder = box.add
                grid[$int % 2, 1] += $int % 5; row = grid[$int % 2]; row += 1; grid = grid.T
                thunk = lambda: a + b; thunk = lambda k=$$int: k; walker = iter($list); maybe = $int
                thunk = functools.partial(box.add, $int); a, *other = [$int, $int, b]
                long = [k + $$int for k in range(20)]; del maybe; b: int = $int
                (yield from sample(Choice([items, [7]]))).append(3); a, items[0] = $int, $int
                rows.append((a, $list)[1]); other = long; table = {0: $int}; view = table.values()
            """),
            "held = Box($int, $list).shake(b)\n$effect\n$i = yield from held",
            "later = score(1 + $int % 2)\n$effect\nyield from later",
            "def adder(k):\n nonlocal a\n a += k\n return a",
            "def thunk():\n items.append(b)\n return len(items)",
            "def inner(k):\n nonlocal b\n b += yield from sample(Bernoulli(0.5))\n return b + k",
            "@model\ndef inner(k):\n yield from score(1 + a % 2)\n items.append(k)\n return a",
            "for a, b in table.items():\n $loop",
            "for b in table:\n $loop",
            "for s@, b in enumerate($list):\n if s@ > 2:\n  break\n $loop",
            "for b, _ in zip(walker, range(2)):\n $loop",
            "for a, b in zip($ints, $ints, strict=True):\n $loop",
            "for a, (b, _) in enumerate(zip($ints, $ints)):\n $loop",
            "for _ in range(6):\n rows.append([a])\n yield from score(2)",
            "try:\n a = 6 // $$int\nexcept ZeroDivisionError as error:\n b = len(str(error))",
            "try:\n a = counts[$$int]\nexcept IndexError:\n a = 0\nfinally:\n b += 1",
            "for _ in counts:\n try:\n  b = next(walker)\n except StopIteration:\n  break\n $loop",
            "with np.errstate(all='ignore'):\n if a > 1:\n  return RESULT",
            "match [$int, a]:\n case [0, b]:\n  $block\n case [b, _] if b > 1:\n  $block",
            "match box:\n case Box(0):\n  $block\n case Box(a, [b, *_]):\n  $block",
        ],
    },
    {
        "items": ("[2]", "items"),
        "other": ("[3]", "other"),
        "rows": ("[[4]]", "rows"),
        "long": ("list(range(20))", "sum(long)"),
        "table": ("{0: 1}", "table"),
        "tally": ("Counter()", "tally"),
        "seen": ("{1}", "sorted(seen)"),
        "queue": ("deque(maxlen=2)", "queue"),
        "box": ("Box(0, [5])", "box"),
        "grid": ("np.eye(2, dtype=int)", "grid.tolist()"),
        "row": ("np.zeros(2, dtype=int)", "row.tolist()"),
        "ticks": ("itertools.count()", "next(ticks)"),
        "walker": ("iter([1, 2, 3])", "next(walker, 0)"),
        "adder": ("abs", "adder(0)"),
        "thunk": ("int", "thunk()"),
        "inner": ("Box(0, [1]).shake", "0"),
        "view": ("()", "list(view)"),
        "maybe": ("0", "0"),
    },
)

# These are valid, but only replay can fork them.
UNLOWERED = Profile(
    {
        "ints": ["(k + a for k in counts)"],
        "statement": [
            "try:\n $block\nexcept (ZeroDivisionError, IndexError, ValueError):\n $block",
            "try:\n $block\nfinally:\n b += 1",
            "with np.errstate(all='ignore'):\n $block",
        ],
    },
    {},
)

PROFILES = {
    "discrete": CORE | OBJECTS,
    "unlowered": CORE | OBJECTS | UNLOWERED,
    "continuous": CORE | REALS | OBJECTS,
    "numeric": CORE | REALS,
}
