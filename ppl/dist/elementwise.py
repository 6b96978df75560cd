"""The `@elementwise` decorator, which completes a family from its annotated fields.

Models build a distribution at every site, so the constructor is generated, as attrs' own is,
with the domains' checks written inline. `valid` is generated from the same text.
"""

import linecache
from fractions import Fraction
from typing import Any, TypeVar, dataclass_transform

import attrs
import numpy as np

from ppl.dist.base import Elementwise
from ppl.dist.broadcast import array_form, check_shapes
from ppl.dist.parameters import Domain, as_numbers
from ppl.errors import BeyondFloats, ModelError
from ppl.numerics.special import is_whole

_Family = TypeVar("_Family", bound=type[Elementwise[Any]])
CHECK_NAMES = {"Fraction": Fraction, "float64": np.float64, "is_whole": is_whole}
"""What the generated checks refer to, besides builtins."""


@dataclass_transform(eq_default=False, field_specifiers=(attrs.field,))
def elementwise(declared: _Family) -> _Family:
    family: Any = attrs.define(declared, init=False, eq=False, repr=False, weakref_slot=False)
    source = _source(family)
    # Registered so that tracebacks and the compiler can read it.
    file = f"<attrs generated checks {family.__module__}.{family.__name__}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"__name__": __name__, **CHECK_NAMES, "settle": _settle}
    exec(compile(source, file, "exec"), namespace)
    for name in ("__init__", "valid"):
        method: Any = namespace[name]
        method.__qualname__ = f"{family.__name__}.{name}"
        setattr(family, name, method)
    family.sample = family.draw  # saves a call
    family.domains = {field.name: _domain(field) for field in attrs.fields(family)}
    family.__init_subclass__ = classmethod(_refuse_subclass)
    completed: _Family = family
    return completed


def is_scalar_family(value: object) -> bool:
    """Whether it is a class that `@elementwise` made."""
    return isinstance(value, type) and issubclass(value, Elementwise) and "domains" in vars(value)


def _refuse_subclass(subclass: type) -> None:
    """Arrays are scored by the family's formula, which would bypass a subclass's methods."""
    if "scalar_family" not in vars(subclass):
        raise TypeError(
            f"{subclass.__name__} cannot extend a built-in family. Subclass Dist, and call the "
            "family from your sample and log_density."
        )


def _domain(field: Any) -> Domain:
    domain: Domain = field.type.__metadata__[0]
    return domain


def _source(family: Any) -> str:
    fields = attrs.fields(family)
    names = [field.name for field in fields]
    positional = [_argument(field) for field in fields if not field.kw_only]
    keywords = [_argument(field) for field in fields if field.kw_only]
    signature = ", ".join(["self", *positional, *(["*", *keywords] if keywords else [])])
    plain = plain_check(family)
    valid = [_test(field, f"self.{field.name}", check_type=False) for field in fields]
    lines = [
        f"def __init__({signature}):",
        *(f"    self.{name} = {name}" for name in names),
        f"    if not ({plain}):",
        # Entries of arrays are common parameters, and need none of the general conversion.
        *(f"        if type({x}) is float64: self.{x} = {x} = float({x})" for x in names),
        f"        if not ({plain}):",
        "            settle(self)",
        "def valid(self):",
        f"    return {' and '.join(valid + _joint(family))}",
    ]
    return "\n".join(lines) + "\n"


def plain_check(family: Any) -> str:
    """An expression in the parameters' names and `self`. If it holds, they are kept as given."""
    tests = [_test(field, field.name, check_type=True) for field in attrs.fields(family)]
    return " and ".join(tests + _joint(family))


def _joint(family: Any) -> list[str]:
    return [] if family.consistent is Elementwise.consistent else ["self.consistent()"]


def _argument(field: Any) -> str:
    return f"{field.name}=None" if field.default is None else f"{field.name}"


def _test(field: Any, value: str, check_type: bool) -> str:
    domain = _domain(field)
    test = f"{domain.low!r} <= {value} <= {domain.high!r}"
    if check_type:
        kinds = ("int",) if domain.whole else ("float", "int", "Fraction")
        test = f"({' or '.join(f'type({value}) is {kind}' for kind in kinds)}) and {test}"
    elif domain.whole:
        test += f" and is_whole({value})"
    return f"({value} is None or {test})" if field.default is None else test


def _settle(dist: Any) -> None:
    """The rest of the constructor, for parameters that are not plain valid numbers."""
    family = type(dist).__name__
    shapes = {}
    for field in dist.__attrs_attrs__:
        name, given = field.name, getattr(dist, field.name)
        if given is None and field.default is None:
            continue
        value = as_numbers(given, family, name)
        dist.domains[name].check(value, family, name)
        if type(value) is np.ndarray:
            shapes[name] = value.shape
        elif dist.domains[name].whole:
            value = int(value)
        setattr(dist, name, value)
    if shapes:
        check_shapes(shapes, family)
        dist.__class__ = array_form(dist.__class__)
    consistent = dist.consistent()
    if consistent is not True and not np.all(consistent):
        raise (BeyondFloats if dist.is_degenerate() else ModelError)(dist.problem())
