"""Find the syntax tree of a function, and what its global names refer to."""

import __future__

import ast
import builtins
import dis
import functools
import linecache
import warnings
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

from ppl.errors import Line, ModelError
from ppl.lang.bytecode import nested_code

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

UNKNOWN: Any = object()
_generated: dict[int, tuple[CodeType, CodeType]] = {}
_definitions: dict[int, tuple[CodeType, Definition]] = {}
_texts: dict[str, dict[str, None]] = {}  # each version of a file that has been seen


class NeedsReplay(ModelError):
    """The model is valid, but only the replay back end can fork it."""


def trust_nested(generated: CodeType, original: CodeType) -> None:
    """Let functions defined inside generated code be traced to the same source as the original."""
    sources = {_identity(code): code for code in nested_code(original)}
    for code in nested_code(generated):
        if source := sources.get(_identity(code)):
            _generated[id(code)] = code, source


def original_code(code: CodeType) -> CodeType:
    while id(code) in _generated and _generated[id(code)][1] is not code:
        code = _generated[id(code)][1]
    return code


def _identity(code: CodeType) -> tuple[object, ...]:
    # Lambdas may share a name and a line.
    columns = {p[2:] for p in code.co_positions()} if code.co_name == "<lambda>" else ()
    return code.co_name, code.co_firstlineno, frozenset(columns)


def _essence(code: CodeType) -> list[Any]:
    """What the code computes and where, without the details that depend on how it was compiled."""
    telling = ("CONST", "SMALL_INT", "FAST", "DEREF", "GLOBAL", "ATTR", "METHOD", "_OP")
    listing = list(dis.get_instructions(code))
    return [
        *(_operand(i.argval) for i in listing if any(word in i.opname for word in telling)),
        *(i.opname for i in listing if "_IF_" in i.opname or "UNARY" in i.opname),
        {(end_line, end_column) for _, end_line, _, end_column in code.co_positions()},
    ]


def _operand(value: object) -> object:
    if isinstance(value, CodeType):
        return _essence(value)
    return value if isinstance(value, frozenset) else repr(value)


@functools.lru_cache(maxsize=64)
def _parse(text: str, file: str, flags: int) -> tuple[ast.Module, CodeType]:
    with warnings.catch_warnings(action="ignore"):  # Python gave them when it read the file
        tree = ast.parse(text, file)
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        return tree, compile(tree, file, "exec", flags, dont_inherit=True)


def future_flags(code: CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


@functools.lru_cache(maxsize=1024)
def remember_source(file: str, code: CodeType) -> None:
    """Keep the file's text as it is while `code` is being defined, in case it is edited later."""
    linecache.checkcache(file)
    if text := "".join(linecache.getlines(file)):
        _texts.setdefault(file, {})[text] = None


def versions_of(file: str) -> list[str]:
    """For `add_versions` in a process that may not see the file, or the notebook's cell."""
    return [*_texts.get(file, {}), "".join(linecache.getlines(file))]


def add_versions(file: str, texts: list[str]) -> None:
    _texts.setdefault(file, {}).update(dict.fromkeys(texts))


def definition(function: FunctionType) -> Definition:
    """The function's syntax tree, checked against its bytecode. The caller must not change it."""
    code = original_code(function.__code__)
    if id(code) not in _definitions:
        _definitions[id(code)] = code, _find(code, function.__globals__)
    return _definitions[id(code)][1]


def _find(code: CodeType, namespace: dict[str, Any]) -> Definition:
    file, name = code.co_filename, code.co_name
    linecache.checkcache(file)
    texts = [*reversed(_texts.get(file, {})), "".join(linecache.getlines(file, namespace))]
    for text in texts:
        if node := _find_in(text, code):
            return node
    if name == "<genexpr>":
        problem = "`yield from` on a generator expression is not lowered. Write a `for` loop."
    elif any(texts):
        problem = f"the source of {name} has changed since it was loaded. Reload its module."
    else:
        problem = f"the source of {name} is not available. Define it in a file or a notebook."
    raise NeedsReplay(problem, Line(file, code.co_firstlineno))


def _find_in(text: str, code: CodeType) -> Definition | None:
    try:
        tree, compiled = _parse(text, code.co_filename, future_flags(code))
    except SyntaxError:
        return None
    twins = [twin for twin in nested_code(compiled) if _identity(twin) == _identity(code)]
    # pytest rewrites `assert` statements, so their bytecode never matches.
    rewritten = any("@pytest_ar" in inner.co_names for inner in nested_code(code))
    if not twins or not (rewritten or _essence(twins[0]) == _essence(code)):
        return None
    nodes = (node for node in ast.walk(tree) if isinstance(node, Definition))
    return next((node for node in nodes if _defines(node, code)), None)


def _defines(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    if isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
        body = node.body
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        spans = [p for p in code.co_positions() if p[0] and p[3]]
        inside = all(start <= (p[0], p[2]) and (p[1], p[3]) <= end for p in spans)
        return node.lineno == code.co_firstlineno and inside
    return False


def dotted_name(node: ast.expr) -> tuple[str, ...] | None:
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute) and (root := dotted_name(node.value)):
        return (*root, node.attr)
    return None


def look_up(function: FunctionType, path: tuple[str, ...] | None) -> Any:
    """What a dotted name outside the function refers to now, or UNKNOWN."""
    if path is None:
        return UNKNOWN
    code, (name, *attributes) = function.__code__, path
    if name in code.co_varnames or name in code.co_cellvars:
        return UNKNOWN
    if name in code.co_freevars and function.__closure__:
        try:
            value = function.__closure__[code.co_freevars.index(name)].cell_contents
        except ValueError:
            return UNKNOWN
    else:
        value = function.__globals__.get(name, getattr(builtins, name, UNKNOWN))
    for attribute in attributes:
        static = isinstance(value, ModuleType | type)
        value = getattr(value, attribute, UNKNOWN) if static else UNKNOWN
    return value
