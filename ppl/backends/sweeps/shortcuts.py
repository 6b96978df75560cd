"""`sample(Family(...))` and `observe(Family(...), value)`, without the object or the handler.

A shortcut tests, each time it runs, that the name still means the family, and that the parameters
are ones which its constructor would keep as they are. Otherwise it does just what the source says.
"""

import ast
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.backends.population import HUGE
from ppl.backends.sweeps.inlining import Inliner, NotInlinable, Unbuilt, Value, known
from ppl.dist.elementwise import CHECK_NAMES, is_scalar_family, plain_check
from ppl.lang.lowering.syntax import assign, at, load
from ppl.lang.segments import HANDLER, SENT, template
from ppl.numerics.streams import Rng

# What may follow the distribution. A proposal takes the usual path.
_SIGNATURES = {
    "sample": inspect.signature(lambda name=None: None),
    "observe": inspect.signature(lambda value, name=None, *, skip_missing=False: None),
}
_NAMES = {"type": type, "float": float, "int": int, **CHECK_NAMES}
# What `observe` does to a value that is plainly one number. NaN stands for any other.
_CONVERTERS = {int: int, bool: bool, np.float64: float, np.int64: int, np.bool_: bool}
# The usual case is tested apart, since CPython 3.11 compares more slowly before a long jump.
_SITE = """
if CALLEE is FAMILY and PLAIN:
    SENT = True
else:
    SENT = CALLEE is FAMILY and PLAIN_IF_CONVERTED
if SENT:
    QUICK
else:
    SENT = SLOW
"""
_OBSERVE = """
NUMBER = VALUE if TYPE(VALUE) is FLOAT else CONVERTER(TYPE(VALUE), NAN)(VALUE)
if NUMBER != NUMBER:
    OTHERWISE
else:
    SENT = DENSITY
    if LEAST < SENT and SENT < MOST:
        HANDLER.log_weight += SENT
        PAUSE
    else:
        HANDLER.factor(SENT)
    RECORD
SENT = None
"""


def shortcut(
    kind: str, effect: ast.Call, resolve: Callable[[ast.expr], Any], at_scores: bool
) -> list[ast.stmt] | None:
    """Statements that do `SENT = HANDLER.kind(...)` for a `Weigher`, if there are quicker ones."""
    match effect.args:
        case [ast.Call() as dist, *_] if kind in _SIGNATURES:
            family = resolve(dist.func)
        case _:
            return None
    if not is_scalar_family(family) or _is_starred(effect) or _is_starred(dist):
        return None
    try:
        return _Site(kind, effect, at_scores).statements(family, dist)
    except NotInlinable:
        return None


def _is_starred(call: ast.Call) -> bool:
    return any(isinstance(argument, ast.Starred) for argument in call.args) or any(
        keyword.arg is None for keyword in call.keywords
    )


class _Site:
    def __init__(self, kind: str, effect: ast.Call, at_scores: bool) -> None:
        self._kind, self._effect, self._at_scores = kind, effect, at_scores
        self._inliner = Inliner()

    def statements(self, family: type, dist: ast.Call) -> list[ast.stmt]:
        before: list[ast.stmt] = []
        callee = self._held(dist.func, before)
        making = at(dist, self._with_held_arguments(callee, dist.args, dist.keywords, before))
        parameters = _bound(inspect.signature(family), making)
        instance = Unbuilt(family, parameters)

        # Python evaluates the other arguments only once the constructor has returned.
        quick: list[ast.stmt] = []
        effect, method = self._effect, ast.Attribute(load(HANDLER), self._kind, ast.Load())
        performing = self._with_held_arguments(method, effect.args[1:], effect.keywords, quick)
        given = _bound(_SIGNATURES[self._kind], performing)
        performing.args.insert(0, making)
        if self._kind == "sample":
            quick += self._draw(instance, given["name"])
        else:
            quick += self._observe(instance, given["value"], given["name"], performing)
        slow = ast.Call(method, [making, *effect.args[1:]], effect.keywords)
        plain = self._text(plain_check(family), self=instance, **parameters)
        if isinstance(plain, ast.Constant) and not plain.value:
            raise NotInlinable
        variables = [value for value in parameters.values() if isinstance(value, ast.Name)]
        # As in the constructor, numpy's floats are converted, and then there is a second try.
        converted = ast.BoolOp(ast.And(), [*map(_as_float, variables), plain])
        return before + template(
            _SITE,
            CALLEE=callee,
            FAMILY=family,
            PLAIN=plain,
            PLAIN_IF_CONVERTED=converted if variables else plain,
            QUICK=quick,
            SLOW=slow,
        )

    def _held(self, node: ast.expr, output: list[ast.stmt]) -> ast.expr:
        """Evaluate now. The result may be read any number of times."""
        if isinstance(node, ast.Constant):
            return node
        output.append(assign(name := self._inliner.fresh(), node))
        return load(name)

    def _with_held_arguments(
        self,
        callee: ast.expr,
        args: list[ast.expr],
        keywords: list[ast.keyword],
        output: list[ast.stmt],
    ) -> ast.Call:
        held = [self._held(argument, output) for argument in args]
        named = [
            ast.keyword(keyword.arg, self._held(keyword.value, output)) for keyword in keywords
        ]
        return ast.Call(callee, held, named)

    def _text(self, source: str, /, **variables: Value) -> ast.expr:
        return self._inliner.text(source, {n: known(v) for n, v in _NAMES.items()} | variables)

    def _draw(self, instance: Unbuilt, name: ast.expr) -> list[ast.stmt]:
        stream = ast.Attribute(load(HANDLER), "stream", ast.Load())
        rng = Unbuilt(Rng, {"uniform": ast.Attribute(stream, "uniform", ast.Load())}, stream)
        draw = self._text("dist.sample(rng)", dist=instance, rng=rng)
        return template("SENT = DRAW\nRECORD", DRAW=draw, RECORD=_record(name, load(SENT)))

    def _observe(
        self, instance: Unbuilt, value: ast.expr, name: ast.expr, otherwise: ast.expr
    ) -> list[ast.stmt]:
        number = load(self._inliner.fresh())  # a copy, since the record keeps the value's type
        return template(
            _OBSERVE,
            NUMBER=number.id,
            VALUE=value,
            TYPE=type,
            FLOAT=float,
            CONVERTER=_CONVERTERS.get,
            NAN=_not_a_number,
            DENSITY=self._text("dist.log_density(x)", dist=instance, x=number),
            LEAST=-HUGE,
            MOST=HUGE,
            PAUSE=template("HANDLER.stopped = True" if self._at_scores else ""),
            RECORD=_record(name, value),
            OTHERWISE=otherwise,
        )


def _not_a_number(value: Any) -> float:
    return math.nan


def _as_float(variable: ast.Name) -> ast.expr:
    """An expression that is always true, and makes the variable a float if it is numpy's."""
    text = "TYPE(X) is not NUMPYS or (X := FLOAT(X)) is X"
    statement: Any = template(text, X=variable.id, TYPE=type, NUMPYS=np.float64, FLOAT=float)[0]
    converted: ast.expr = statement.value
    return converted


def _record(name: ast.expr, number: ast.expr) -> list[ast.stmt]:
    match name:
        case ast.Constant(None):
            return []
        case ast.Constant(str()):
            text = "HANDLER.records = NAME, NUMBER, HANDLER.records"
        case ast.Constant():
            raise NotInlinable
        case _:
            text = "if NAME is not None: HANDLER.record(NAME, NUMBER)"
    return template(text, NAME=name, NUMBER=number)


def _bound(signature: inspect.Signature, call: ast.Call) -> dict[str, ast.expr]:
    try:
        bound = signature.bind(*call.args, **{str(k.arg): k.value for k in call.keywords})
    except TypeError:
        raise NotInlinable from None
    bound.apply_defaults()
    return {
        name: value if isinstance(value, ast.expr) else known(value)
        for name, value in bound.arguments.items()
    }
