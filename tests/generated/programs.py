"""A Hypothesis strategy for the source of a module whose model is `main(n, counts, ys)`."""

import hashlib
import linecache
import re
import textwrap

from hypothesis import strategies as st

_HOLE = re.compile(r"(\$\$?)(\w+)")
_BLOCK = re.compile(r"^( *)\$(block|loop)$")
_DEEPEST_BLOCK, _DEEPEST_EXPRESSION = 2, 3


class _Function:
    def __init__(self, random, profile, calls):
        self.random, self.profile, self.calls = random, profile, calls

    def pick(self, kind, allowed):
        rules = [rule for rule in self.profile.rules[kind] if self.calls or "CALL" not in rule]
        return self.random.choice([rule for rule in rules if allowed(rule)] or rules[:1])

    def fill(self, text, depth=0, pure=False):
        def expression(hole):
            inside = pure or hole[1] == "$$"
            leaf = self.random.randrange(_DEEPEST_EXPRESSION) < depth

            def allowed(rule):
                effects = re.search(r"yield|:=|\$draw|\$real", rule)
                return not (inside and effects) and not (leaf and "$" in rule)

            return self.fill(self.pick(hole[2], allowed), depth + (hole[2] != "effect"), inside)

        return re.sub("CALL", lambda _: self.random.choice(self.calls), _HOLE.sub(expression, text))

    def block(self, length, depth=0, in_loop=False):
        def allowed(rule):
            nests = "$block" in rule or "$loop" in rule
            jumps = rule.startswith("if") and rule.endswith(("break", "continue"))
            return (in_loop or not jumps) and (depth < _DEEPEST_BLOCK or not nests)

        lines = []
        for _ in range(length):
            for line in re.sub(r"\b@", str(depth), self.pick("statement", allowed)).split("\n"):
                if hole := _BLOCK.match(line):
                    size, looping = self.random.randint(1, 3), in_loop or hole[2] == "loop"
                    lines += [hole[1] + inner for inner in self.block(size, depth + 1, looping)]
                else:
                    lines.append(self.fill(line))
        return lines

    def source(self, header, longest, result=None):
        body = "\n".join([*self.block(self.random.randint(1, longest)), self.fill("$effect")])
        variables = self.profile.variables
        used = [name for name in variables if name == "a" or re.search(rf"\b{name}\b", body)]
        # Leaving a variable out of the result lets it die early.
        shown = [variables[name][1] for name in used if self.random.randrange(5) < 4]
        starts = [f"{name} = {variables[name][0]}" for name in used if name not in header]
        text = "\n".join([*starts, body, "return RESULT"])
        text = text.replace("RESULT", result or f"({', '.join(['n', *shown])},)")
        text = re.sub(r"(?m)^ +", lambda spaces: spaces[0] * 4, text)
        return f"({', '.join(header)}):\n{textwrap.indent(text, '    ')}\n"


def _module(random, profile):
    def function(calls, *details):
        return _Function(random, profile, calls).source(*details)

    # Sub-models change their caller's objects through these parameters.
    passed = [name for name in ("v", "items") if name in profile.variables]
    header = ["n", "counts", "ys", *passed]
    rest = ", ".join(header[1:])
    recursion = f"\n    if n > 0:\n        a += yield from recursive(n - 1, {rest})\n    return a\n"
    parts = {
        "plain": "def plain" + function([], header, 2, "a"),
        "sub": "@model\ndef sub" + function([f"plain(b, {rest})"], header, 3, "a"),
        "recursive": "@model\ndef recursive"
        + function([], header, 2, "a").replace("\n    return a\n", recursion),
    }
    calls = [f"sub(a, {rest})", f"plain(b, {rest})", f"recursive(a % 3, {rest})"]
    text = "@model\ndef main" + function(calls, header[:3], 7)
    for name in reversed(parts):
        if f"{name}(" in text:
            text = f"{parts[name]}\n{text}"
    return f"from tests.generated.prelude import *\n\n{text}"


def programs(profile):
    # Hypothesis's own choices lean so far to the first templates that features rarely meet.
    return st.randoms(use_true_random=True).map(lambda random: _module(random, profile))


def load(source):
    """The model, defined as a notebook would define it."""
    file = f"<program {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"__name__": "program"}
    exec(compile(source, file, "exec"), namespace)
    return namespace["main"](2, [1, 0, 2], [0.3, -0.8, 1.1])
