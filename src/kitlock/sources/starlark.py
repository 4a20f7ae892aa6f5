"""Evaluating Bazel's Starlark files as far as that is possible without Bazel, to see which rules they call.

Starlark's syntax is a subset of Python's. Whatever cannot be worked out, such as a symbol from a repository that has
not been downloaded, is `UNKNOWN`, and so is everything computed from it. A real interpreter would stop there instead.
"""

from __future__ import annotations

import ast
import operator
import re
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from kitlock.model.errors import InputError
from kitlock.util.log import Logger

log = Logger(__name__)

MAX_STEPS = 5_000_000
_MAX_LENGTH = 1 << 20
#: What Python raises for an operation that Starlark would refuse, or for one on `UNKNOWN`.
_FAILURES = (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RuntimeError, MemoryError)

Scope = MutableMapping[str, Any]


class _Unknown:
    """It refuses to be text or a truth value, so that nothing wrong is computed from it."""

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("the value is unknown")

    __bool__ = __str__ = __repr__ = __format__ = __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__


UNKNOWN = _Unknown()


@dataclass(frozen=True)
class _Function:
    node: ast.FunctionDef
    scope: Scope


@dataclass(frozen=True)
class _Struct:
    fields: Mapping[str, object]


@dataclass(frozen=True)
class _Exit:
    """A `return` with its value, or a `break` or `continue`."""

    statement: ast.stmt
    value: object = None


_BUILTINS: dict[str, object] = {
    **{function.__name__: function for function in (bool, dict, int, len, list, sorted, str, tuple)},
    "Label": str,
    "enumerate": lambda items: list(enumerate(items)),
    "range": lambda *limits: list(range(*limits)[:_MAX_LENGTH]),
    "zip": lambda *lists: list(zip(*lists, strict=False)),
    "struct": lambda **fields: _Struct(fields),
}
_METHODS = frozenset(
    "format replace join split rsplit partition rpartition strip lstrip rstrip lower upper startswith endswith "  # noqa: SIM905
    "removeprefix removesuffix get items keys values pop update setdefault append extend".split()
)
_OPERATORS: dict[type[ast.AST], Callable[..., object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mod: operator.mod,
    ast.BitOr: operator.or_,
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.Gt: operator.gt,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}
_LOAD = re.compile(r"(?m)^load\((?:#.*|[^)#])*\)")
_ALIAS = re.compile(r"""(\w+)\s*=\s*(["'])""")


class Interpreter:
    """Runs files. `on_rule` gets the keyword arguments of each call to a function that is not known."""

    def __init__(self, on_rule: Callable[[Mapping[str, object]], None]) -> None:
        self._on_rule = on_rule
        self._steps = 0

    def run(self, text: str, name: str, load: Callable[[str], Mapping[str, object]]) -> Scope:
        """Run a file, and return its symbols. `load` returns those of the file with a label."""
        symbols: Scope = {}

        def load_symbols(label: str, *names: str) -> None:
            loaded = load(label)
            for word in names:
                alias, _, original = word.rpartition("=")
                symbols[alias or original] = loaded.get(original, UNKNOWN)

        self._block(_parse(text, name), ChainMap(symbols, {**_BUILTINS, "load": load_symbols}))
        return symbols

    def _block(self, statements: Sequence[ast.stmt], scope: Scope) -> _Exit | None:
        for statement in statements:
            try:
                if ending := self._statement(statement, scope):
                    return ending
            except _FAILURES:
                continue
        return None

    def _statement(self, node: ast.stmt, scope: Scope) -> _Exit | None:
        match node:
            case ast.Expr(value):
                self._value(value, scope)
            case ast.Assign([target], value):
                self._assign(target, self._value(value, scope), scope)
            case ast.AugAssign(target, operation, value):
                self._assign(target, self._value(ast.BinOp(target, operation, value), scope), scope)
            case ast.FunctionDef(name):
                scope[name] = _Function(node, scope)
            case ast.Return(value):
                return _Exit(node, self._value(value, scope) if value else None)
            case ast.Break() | ast.Continue():
                return _Exit(node)
            case ast.If(test, body, otherwise):
                condition = self._value(test, scope)
                if condition is not UNKNOWN:
                    return self._block(body if condition else otherwise, scope)
                # Either branch may run, and so may what follows a `return` in one.
                self._block(body, scope)
                self._block(otherwise, scope)
            case ast.For(target, items, body):
                for item in list(self._value(items, scope)):
                    self._assign(target, item, scope)
                    ending = self._block(body, scope)
                    if ending and not isinstance(ending.statement, ast.Continue):
                        return ending if isinstance(ending.statement, ast.Return) else None
        return None

    def _assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                scope[name] = value
            case ast.Subscript(container, key):
                self._value(container, scope)[self._value(key, scope)] = value
            case ast.Tuple(targets) | ast.List(targets):
                values = [UNKNOWN] * len(targets) if value is UNKNOWN else value
                for part, item in zip(targets, values, strict=True):
                    self._assign(part, item, scope)

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise InputError(f"the workspace's Starlark files take more than the limit of {MAX_STEPS} steps")
        try:
            value = self._evaluate(node, scope)
        except _FAILURES:
            return UNKNOWN
        return UNKNOWN if isinstance(value, str | list | tuple) and len(value) > _MAX_LENGTH else value

    def _evaluate(self, node: ast.expr, scope: Scope) -> object:
        def value(part: ast.expr | None) -> Any:
            return self._value(part, scope) if part else None

        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return scope[name]
            case ast.List(items):
                return [value(item) for item in items]
            case ast.Tuple(items):
                return tuple(value(item) for item in items)
            case ast.Dict(keys, items):
                return {value(key): value(item) for key, item in zip(keys, items, strict=True)}
            case ast.ListComp(item, clauses):
                return [self._value(item, inner) for inner in self._iterations(clauses, scope)]
            case ast.DictComp(key, item, clauses):
                scopes = self._iterations(clauses, scope)
                return {self._value(key, inner): self._value(item, inner) for inner in scopes}
            case ast.BinOp(left, operation, right) | ast.Compare(left, [operation], [right]):
                return _OPERATORS[type(operation)](value(left), value(right))
            case ast.UnaryOp(unary, operand):
                return _OPERATORS[type(unary)](value(operand))
            case ast.BoolOp(conjunction, operands):
                for operand in operands:
                    result = value(operand)
                    if bool(result) == isinstance(conjunction, ast.Or):
                        break
                return result
            case ast.IfExp(test, chosen, otherwise):
                return value(chosen if value(test) else otherwise)
            case ast.Subscript(container, key):
                return value(container)[value(key)]
            case ast.Slice(start, stop, step):
                return slice(value(start), value(stop), value(step))
            case ast.Attribute(owner, name):
                return _attribute(value(owner), name)
            case ast.Call():
                return self._call(node, scope)
        return UNKNOWN

    def _iterations(self, clauses: Sequence[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        """Yield the scope of each item of a comprehension."""
        if not clauses:
            yield scope
            return
        for item in list(self._value(clauses[0].iter, scope)):
            inner: Scope = ChainMap({}, scope)
            self._assign(clauses[0].target, item, inner)
            if all(self._value(test, inner) for test in clauses[0].ifs):
                yield from self._iterations(clauses[1:], inner)

    def _call(self, node: ast.Call, scope: Scope) -> object:
        function = self._value(node.func, scope)
        arguments = []
        for argument in node.args:
            if isinstance(argument, ast.Starred):
                arguments += self._value(argument.value, scope)
            else:
                arguments.append(self._value(argument, scope))
        keywords = {}
        for keyword in node.keywords:
            value = self._value(keyword.value, scope)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif value is not UNKNOWN:
                keywords.update(value)

        if function is UNKNOWN:
            self._on_rule(keywords)
            return UNKNOWN
        if isinstance(function, _Function):
            ending = self._block(function.node.body, self._bind(function, arguments, keywords))
            return ending.value if ending else None
        return function(*arguments, **keywords)

    def _bind(self, function: _Function, arguments: Sequence[object], keywords: dict[str, object]) -> Scope:
        """Return the scope in which a function's body runs."""
        signature = function.node.args
        positional = [parameter.arg for parameter in signature.args]
        keyword_only = [parameter.arg for parameter in signature.kwonlyargs]
        defaults = [
            *zip(reversed(positional), reversed(signature.defaults), strict=False),
            *zip(keyword_only, signature.kw_defaults, strict=True),
        ]
        variables: Scope = {name: self._value(default, function.scope) for name, default in defaults if default}
        variables.update(zip(positional, arguments, strict=False))
        for name in (*positional, *keyword_only):
            if name in keywords:
                variables[name] = keywords.pop(name)
        if signature.vararg:
            variables[signature.vararg.arg] = tuple(arguments[len(positional) :])
        if signature.kwarg:
            variables[signature.kwarg.arg] = keywords
        return ChainMap(variables, function.scope)


def _attribute(owner: object, name: str) -> object:
    if isinstance(owner, _Struct):
        return owner.fields[name]
    return getattr(owner, name) if isinstance(owner, str | list | dict) and name in _METHODS else UNKNOWN


def _parse(text: str, name: str) -> list[ast.stmt]:
    # Python allows no plain argument after `alias = "symbol"`, so that becomes `"alias=symbol"`.
    text = _LOAD.sub(lambda load: _ALIAS.sub(r"\2\1=", load[0]), text)
    with log.ignoring(SyntaxError, ValueError, RecursionError, doing=f"parsing {name}"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Such as those about old escapes in strings.
        return ast.parse(text).body
    return []
