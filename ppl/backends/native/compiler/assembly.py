"""Write LLVM's text form, with scalars and vectors mixed freely."""

import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

import attrs

from ppl.backends.native.control import LANES

Kind: TypeAlias = Literal["bool", "int", "float", "ref"]
Operand: TypeAlias = "Scalar | float"

_TYPES = {"bool": "i1", "int": "i64", "ref": "i64", "float": "double"}
_SHORT = 3_000  # instructions
_WIDE = 'nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512"'
_SUFFIXES = {"i1": "i1", "i64": "i64", "double": "f64"}
_ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul"}
_COMPARISONS = {
    "lt": ("slt", "olt"),
    "le": ("sle", "ole"),
    "gt": ("sgt", "ogt"),
    "ge": ("sge", "oge"),
    "eq": ("eq", "oeq"),
    "ne": ("ne", "une"),
}
_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    name: getattr(operator, name + "_" * (name in ("and", "or")))
    for name in ("add", "sub", "mul", "and", "or", "xor", *_COMPARISONS)
}


def _binary(name: str, swap: bool = False) -> Callable[["Scalar", Operand], "Scalar"]:
    return lambda self, other: self.code.binary(name, *((other, self) if swap else (self, other)))


@attrs.define(eq=False)
class Scalar:
    """A machine number, or one for each lane. Its operators are the machine's, not Python's."""

    code: "Code" = attrs.field(repr=False)
    kind: Kind
    varying: bool
    text: str
    literal: Any = None
    numpy: bool = False
    """Whether Python might hold it as a numpy scalar, which has rules of its own."""
    origin: int | None = None
    """Where in the heap it lies, if it is an input and so never changes."""
    exponent: "Scalar | None" = None
    """What it is the exponential of, if that is known."""
    positive: bool = False
    """Whether a check has shown it to be finite and above 0, in the lanes that are running."""

    @property
    def typed(self) -> str:
        return f"{self.code.type_of(self.kind, self.varying)} {self.text}"

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("fdiv"), _binary("fdiv", True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("lshr")
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    equals, differs = _binary("eq"), _binary("ne")

    def __invert__(self) -> "Scalar":
        return self ^ (True if self.kind == "bool" else -1)

    def __neg__(self) -> "Scalar":
        return self.derive(f"fneg {self.typed}") if self.kind == "float" else 0 - self

    def __abs__(self) -> "Scalar":
        if self.kind == "float":
            return self.code.intrinsic("fabs", self)
        return (self < 0).choose(-self, self)

    def __bool__(self) -> bool:
        raise TypeError("a Scalar has no truth until the code runs")

    def derive(self, instruction: str, kind: Kind | None = None) -> "Scalar":
        return self.code.value(kind or self.kind, self.varying, instruction)

    def choose(self, then: Operand, otherwise: Operand, at_random: bool = False) -> "Scalar":
        """`at_random` keeps LLVM from turning the choice into a branch."""
        first, second = self.code.unify(
            then, otherwise, varying=self.varying and self.literal is None
        )
        if self.literal is not None:
            return first if self.literal else second
        hint = ", !unpredictable !{}" * at_random
        return first.derive(f"select {self.typed}, {first.typed}, {second.typed}{hint}")

    def spread(self, varying: bool = True) -> "Scalar":
        """The same number in every lane."""
        if self.varying or not varying:
            return self
        vector = self.code.type_of(self.kind, True)
        if self.literal is not None:
            return attrs.evolve(self, varying=True, text=f"splat ({self.typed})")
        one = self.code.value(
            self.kind, True, f"insertelement {vector} poison, {self.typed}, i64 0"
        )
        return one.derive(
            f"shufflevector {one.typed}, {vector} poison, <{self.code.lanes} x i32> zeroinitializer"
        )

    def to(self, kind: Kind) -> "Scalar":
        """Convert the number. A float is truncated, and must be in range."""
        if kind == self.kind:
            return self
        if kind == "bool":
            return self.differs(0)
        if self.literal is not None:
            number = float(self.literal) if kind == "float" else int(self.literal)
            return self.code.literal(number, kind).spread(self.varying)
        if _TYPES[kind] == _TYPES[self.kind]:
            return Scalar(self.code, kind, self.varying, self.text)
        target = self.code.type_of(kind, self.varying)
        if self.kind == "float":  # lanes that are switched off may hold anything
            raw = self.derive(f"fptosi {self.typed} to {target}", kind)
            return raw.derive(f"freeze {raw.typed}")
        name = "sitofp" if self.kind != "bool" else "uitofp" if kind == "float" else "zext"
        return self.derive(f"{name} {self.typed} to {target}", kind)

    def bits(self, kind: Kind = "int") -> "Scalar":
        """The same 64 bits as another kind. A bool is stored as 0 or 1."""
        if (kind == "float") == (self.kind == "float"):
            return self.to(kind)
        return self.derive(f"bitcast {self.typed} to {self.code.type_of(kind, self.varying)}", kind)

    def lane(self, index: Operand) -> "Scalar":
        if not self.varying:
            return self
        return self.code.value(
            self.kind, False, f"extractelement {self.typed}, {self.code.operand(index).typed}"
        )

    def shuffled(self, order: Sequence[int | None]) -> "Scalar":
        """For each lane, the number in the given lane, or zero for None."""
        picks = ", ".join(f"i32 {self.code.lanes if lane is None else lane}" for lane in order)
        zeros = f"{self.code.type_of(self.kind, True)} zeroinitializer"
        return self.derive(f"shufflevector {self.typed}, {zeros}, <{len(order)} x i32> <{picks}>")

    def any(self) -> "Scalar":
        if self.literal is not None:
            return self.code.literal(self.literal)
        return self.lane_bits().differs(0) if self.varying else self

    def lane_bits(self) -> "Scalar":
        packed = self.code.value(
            "int", False, f"bitcast {self.spread().typed} to i{self.code.lanes}"
        )
        widened = f"zext i{self.code.lanes} {packed.text} to i64"
        return packed if self.code.lanes == 64 else packed.derive(widened)

    def as_lanes(self) -> "Scalar":
        """The reverse of `lane_bits`."""
        narrowed = f"trunc {self.typed} to i{self.code.lanes}"
        packed = self if self.code.lanes == 64 else self.derive(narrowed)
        vector = self.code.type_of("bool", True)
        return self.code.value(
            "bool", True, f"bitcast i{self.code.lanes} {packed.text} to {vector}"
        )

    def first_lane(self) -> "Scalar":
        """The number of the first lane in which this is true."""
        return self.lane_bits().trailing_zeros()

    def trailing_zeros(self) -> "Scalar":
        count: Scalar = self.code.call("llvm.cttz.i64", "int", False, self.typed, "i1 false")
        return count

    def reduce(self, name: str) -> "Scalar":
        function = f"llvm.vector.reduce.{name}.{_suffix(self)}"
        return self.code.call(function, self.kind, False, self.typed) if self.varying else self

    def fold(self, combine: Callable[["Scalar", "Scalar"], "Scalar"]) -> "Scalar":
        """Combine the lanes in pairs. LLVM would add floats one after another."""
        lanes, result = self.code.lanes, self
        for distance in (lanes >> shift for shift in range(1, lanes.bit_length())):
            result = combine(result, result.shuffled([lane ^ distance for lane in range(lanes)]))
        return result.lane(0)


def _suffix(value: Scalar) -> str:
    return f"v{value.code.lanes}" * value.varying + _SUFFIXES[_TYPES[value.kind]]


@attrs.frozen
class Variable:
    code: "Code"
    kind: Kind
    varying: bool
    name: str

    def get(self) -> Scalar:
        return self.code.value(
            self.kind,
            self.varying,
            f"load {self.code.type_of(self.kind, self.varying)}, ptr {self.name}",
        )

    def set(self, value: Operand, mask: Scalar | None = None) -> None:
        new = self.code.operand(value).to(self.kind).spread(self.varying)
        if mask is not None and self.varying:
            new = mask.choose(new, self.get())
        self.code.line(f"store {new.typed}, ptr {self.name}")


class Code:
    """One function's text."""

    def __init__(self, lanes: int = LANES) -> None:
        self.lanes = lanes
        self.declarations: dict[str, str] = {}
        self._subroutines: dict[str, str] = {}
        self.entry: list[str] = []
        self.resets: list[str] = []
        """Stores that zero the variables, for the caller to place."""
        self.lines: list[str] = []
        self._count = 0
        self._open = True
        numbers = ", ".join(f"i64 {lane}" for lane in range(self.lanes))
        self.lane_numbers = Scalar(self, "int", True, f"<{numbers}>")

    def type_of(self, kind: Kind, varying: bool) -> str:
        return f"<{self.lanes} x {_TYPES[kind]}>" if varying else _TYPES[kind]

    def name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def line(self, text: str) -> None:
        if not self._open:
            self.start(self.name())
        self.lines.append(text)

    def value(self, kind: Kind, varying: bool, instruction: str) -> Scalar:
        name = "%" + self.name()
        self.line(f"{name} = {instruction}")
        return Scalar(self, kind, varying, name)

    def literal(self, number: Any, kind: Kind | None = None) -> Scalar:
        kind = kind or (
            "bool" if isinstance(number, bool) else "int" if isinstance(number, int) else "float"
        )
        if kind == "float":
            text = "0x" + struct.pack(">d", number).hex().upper()
        elif kind == "bool":
            text = str(bool(number)).lower()
        else:
            text = str(number := (number + 2**63) % 2**64 - 2**63)
        return Scalar(self, kind, False, text, number)

    def opaque(self, number: Operand) -> Scalar:
        """The same number, which shapes will not take for a constant."""
        value = self.operand(number)
        return value if value.literal is None else value.derive(f"freeze {value.typed}")

    def operand(self, value: Operand) -> Scalar:
        return value if isinstance(value, Scalar) else self.literal(value)

    def unify(self, *operands: Operand, varying: bool = False) -> list[Scalar]:
        values = [self.operand(operand) for operand in operands]
        kinds = {value.kind for value in values}
        order: tuple[Kind, ...] = ("float", "ref", "int", "bool")
        kind = next(kind for kind in order if kind in kinds)
        varying = varying or any(value.varying for value in values)
        return [value.to(kind).spread(varying) for value in values]

    def binary(self, name: str, left: Operand, right: Operand) -> Scalar:
        a, b = self.operand(left), self.operand(right)
        if name == "fdiv":
            a = a.to("float")
        elif (folded := self._folded(name, a, b)) is not None:
            return folded
        if a.kind != b.kind or a.varying != b.varying:
            a, b = self.unify(a, b)
        if name in _COMPARISONS:
            if a.kind == "bool":
                a, b = a.to("int"), b.to("int")
            on_ints, on_floats = _COMPARISONS[name]
            test = f"fcmp {on_floats}" if a.kind == "float" else f"icmp {on_ints}"
            return a.derive(f"{test} {a.typed}, {b.text}", "bool")
        name = _ON_FLOATS.get(name, name) if a.kind == "float" else name
        return a.derive(f"{name} {a.typed}, {b.text}", "int" if a.kind == "ref" else None)

    def _folded(self, name: str, a: Scalar, b: Scalar) -> Scalar | None:
        """Index arithmetic and masks are folded here, so that shapes see their constants."""
        if a.literal is not None and b.literal is not None and name in _FOLDS:
            return self.literal(_FOLDS[name](a.literal, b.literal))
        if a.kind != b.kind or a.kind == "float":
            return None
        for known, other in ((a, b), (b, a)):
            if known.literal is None:
                continue
            if (name, known.literal) in (("add", 0), ("mul", 1), ("or", False)):
                return other
            if (name, known.literal) in (("mul", 0), ("and", False)):
                return known
            if a.kind == "bool" and known.literal and name in ("and", "or"):
                return other if name == "and" else known
        return a if name == "sub" and b.literal == 0 else None

    def call(self, function: str, kind: Kind | None, varying: bool, *arguments: str) -> Any:
        result = self.type_of(kind, varying) if kind else "void"
        types = [a[: a.index(">") + 1] if a[0] == "<" else a.split()[0] for a in arguments]
        self.declarations[function] = f"declare {result} @{function}({', '.join(types)})"
        text = f"call {result} @{function}({', '.join(arguments)})"
        return self.value(kind, varying, text) if kind else self.line(text)

    def intrinsic(self, name: str, *operands: Operand) -> Scalar:
        values = self.unify(*operands)
        first = values[0]
        result: Scalar = self.call(
            f"llvm.{name}.{_suffix(first)}", first.kind, first.varying, *(v.typed for v in values)
        )
        return result

    def variable(self, kind: Kind, varying: bool, reset: bool = True) -> Variable:
        name, type = "%" + self.name(), self.type_of(kind, varying)
        self.entry.append(f"{name} = alloca {type}")
        (self.resets if reset else self.entry).append(f"store {type} zeroinitializer, ptr {name}")
        return Variable(self, kind, varying, name)

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Emit straight-line code that runs once, before everything else."""
        saved = self.lines, self._open
        self.lines, self._open = self.entry, True
        yield
        self.lines, self._open = saved

    def pointer(self, array: Scalar, index: Operand) -> str:
        """Of a word of the array at this address."""
        offset = self.operand(index)
        base = self.value("int", False, f"inttoptr {array.typed} to ptr")
        pointer = self.value(
            "int", offset.varying, f"getelementptr i64, ptr {base.text}, {offset.typed}"
        )
        return f"<{self.lanes} x ptr> {pointer.text}" if offset.varying else f"ptr {pointer.text}"

    def load(
        self, array: Scalar, index: Operand, mask: Scalar | None = None, row: bool = False
    ) -> Scalar:
        """One word, one for each lane's own index, or a `row` of adjacent ones."""
        pointer = self.pointer(array, index)
        if pointer.startswith("ptr"):
            return self.value("int", row, f"load {self.type_of('int', row)}, {pointer}, align 8")
        assert mask is not None
        zeros = self.literal(0).spread().typed
        result: Scalar = self.call(
            f"llvm.masked.gather.v{self.lanes}i64.v{self.lanes}p0",
            "int",
            True,
            pointer,
            "i32 8",
            mask.spread().typed,
            zeros,
        )
        return result

    def store(
        self, array: Scalar, index: Operand, value: Operand, mask: Scalar | None = None
    ) -> None:
        """A varying value at one index fills a row."""
        pointer, word = self.pointer(array, index), self.operand(value).bits()
        if not pointer.startswith("ptr"):
            assert mask is not None
            self.call(
                f"llvm.masked.scatter.v{self.lanes}i64.v{self.lanes}p0",
                None,
                False,
                word.spread().typed,
                pointer,
                "i32 8",
                mask.spread().typed,
            )
            return
        if word.varying and mask is not None:
            word = mask.choose(word, self.load(array, index, row=True))
        self.line(f"store {word.typed}, {pointer}, align 8")

    def store_interleaved(self, array: Scalar, index: Scalar, fields: Sequence[Scalar]) -> None:
        """Each lane's fields side by side, lane after lane: shuffles cost less than scatters."""
        texts, width = [field.bits().spread().text for field in fields], self.lanes

        def shuffle(first: str, second: str, order: Sequence[int]) -> str:
            picks = f"<{len(order)} x i32> <{', '.join(f'i32 {i}' for i in order)}>"
            return self.value(
                "int",
                True,
                f"shufflevector <{width} x i64> {first}, <{width} x i64> {second}, {picks}",
            ).text

        while len(texts) > 1:
            pairs = zip(texts[::2], [*texts[1::2], "poison"])
            texts, width = [shuffle(a, b, range(2 * width)) for a, b in pairs], 2 * width
        order = [
            field * self.lanes + lane for lane in range(self.lanes) for field in range(len(fields))
        ]
        self.line(
            f"store <{len(order)} x i64> {shuffle(texts[0], 'poison', order)}, "
            f"{self.pointer(array, index)}, align 8"
        )

    def start(self, label: str) -> None:
        self.jump(label)
        self.lines.append(f"{label}:")
        self._open = True

    def end(self, instruction: str) -> None:
        if self._open:
            self.lines.append(instruction)
        self._open = False

    def jump(self, label: str) -> None:
        self.end(f"br label %{label}")

    def jump_if(self, test: Scalar, label: str, rare: bool = False) -> None:
        if test.literal is None:
            otherwise, hint = self.name(), ', !prof !{!"branch_weights", i32 1, i32 2000}' * rare
            self.end(f"br {test.typed}, label %{label}, label %{otherwise}{hint}")
            self.start(otherwise)
        elif test.literal:
            self.jump(label)

    @contextmanager
    def only_if(self, test: Scalar, rare: bool = False) -> Iterator[None]:
        inside, after = self.name(), self.name()
        self.jump_if(test, inside, rare)
        self.jump(after)
        self.start(inside)
        try:
            yield
        except BaseException:
            self.end("unreachable")
            raise
        finally:
            self.start(after)

    def either(self, test: Scalar, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        if test.literal is not None:
            return then() if test.literal else otherwise()
        for holds, emit in ((test, then), (~test, otherwise)):
            with self.only_if(holds):
                emit()
        return None

    @contextmanager
    def each_row(self, count: Scalar) -> Iterator[Scalar]:
        """A loop over where each row of lanes starts, in `count` numbers. There must be some."""
        position, head = self.variable("int", False), self.name()
        position.set(0)
        self.start(head)
        yield (start := position.get())
        position.set(following := start + self.lanes)
        self.jump_if(following < count, head)

    def subroutine(self, emit: Callable[[Scalar], Scalar], x: Scalar) -> Scalar:
        """`emit(x)`, for a pure function of one float, whose code is written only once."""
        name, type = f"@{emit.__name__}.{_suffix(x)}", self.type_of("float", x.varying)
        if name not in self._subroutines:
            inner = Code(self.lanes)
            inner.declarations, inner._subroutines = self.declarations, self._subroutines
            inner.end(f"ret {emit(Scalar(inner, 'float', x.varying, '%x')).typed}")
            self._subroutines[name] = inner._definition(f"internal {type} {name}({type} %x) #1")
        return self.remembered([x], lambda: x.derive(f"call {type} {name}({x.typed})"))

    def remembered(self, operands: Sequence[Scalar], compute: Callable[[], Scalar]) -> Scalar:
        """A pure function of floats. If all lanes share them, the next batch most likely will."""
        if self.lanes == 1 or any(x.varying or x.literal is not None for x in operands):
            return compute()
        known, result = (
            self.variable("bool", False, reset=False),
            self.variable("float", False, reset=False),
        )
        last, same = [self.variable("int", False, reset=False) for _ in operands], known.get()
        for kept, x in zip(last, operands):
            same &= kept.get().equals(x.bits())
        with self.only_if(~same):
            result.set(compute())
            known.set(True)
            for kept, x in zip(last, operands):
                kept.set(x.bits())
        return result.get()

    def _definition(self, header: str) -> str:
        return "\n".join([f"define {header} {{", *self.entry, *self.lines, "}"])

    def function(self, header: str) -> str:
        """A whole module. Long code may call its subroutines, or compiling would drag."""
        inlining = "alwaysinline" if len(self.lines) < _SHORT else ""
        return "\n".join(
            [
                *self.declarations.values(),
                *self._subroutines.values(),
                self._definition(f"{header} #0"),
                f"attributes #1 = {{ {_WIDE} {inlining} memory(none) willreturn speculatable }}",
                f"attributes #0 = {{ {_WIDE} }}",
            ]
        )
