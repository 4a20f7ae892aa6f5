"""Which of TensorFlow's headers a source can get precompiled, without any change to what it means.

Precompiled headers come before a source's first line. So they are only headers that the source includes anyway, and
only those whose text nothing before them can have changed.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from kitlock.knowledge.system_headers import provider_of
from kitlock.sources.conditions import Directive, is_compiled_at
from kitlock.sources.includes import IncludeGraph
from kitlock.sources.lexer import blank_comments_and_literals
from kitlock.util.log import Logger

log = Logger(__name__)

Source = TypeVar("Source")

_CONFIGURING = re.compile(r"_[A-Z_]|(EIGEN|TF|TSL|XLA|TENSORFLOW|ABSL|GOOGLE|PROTOBUF|PLATFORM|IS_\w+)_|NDEBUG$")
_INCLUDE_GUARD = re.compile(r"\w+_(H|HPP|CUH)_*")
_STANDARD_HEADER = re.compile(r"<\w+(\.h)?>")
_HARMLESS_PRAGMA = re.compile(r"once|(GCC|clang) (diagnostic|system_header)|(nv_)?diag_|message|warning")
_CONDITIONALS = ("if", "ifdef", "ifndef", "elif")
#: The headers that cost most to parse, the dearest first. Sources that share one of them share a precompiled header.
_DEAREST = ("kernel_helper.h", "/op_kernel.h", "shape_fns.h", "/shape_inference.h", "/op.h", "/tensor.h", "/Tensor")


def configures_headers(define: str) -> bool:
    """Whether TensorFlow's headers, its dependencies' or the C library's may look at a macro."""
    return _CONFIGURING.match(define) is not None


class Preamble(NamedTuple):
    """The part of a source that can be precompiled."""

    #: The macros with which it configures the headers, as they follow `#define`.
    defines: tuple[str, ...]
    #: TensorFlow's headers that it is certain to include, in order.
    headers: tuple[str, ...]
    #: The other macros that it sets before the last of them. The headers must not mention these.
    own_macros: frozenset[str] = frozenset()
    #: The macros that it tests before the last of them. The headers must not define these.
    tested_macros: frozenset[str] = frozenset()


class _Line(NamedTuple):
    """A directive that may be compiled."""

    name: str
    argument: str
    #: False under an `#if` whose value is unknown.
    is_certain: bool
    #: The project's own header that it includes.
    target: Path | None
    #: Whether it is inside braces, such as a namespace's.
    is_nested: bool


class Preambles:
    """Judges any number of sources, and reads each of their headers once."""

    def __init__(self, graph: IncludeGraph) -> None:
        self._graph = graph
        self._lines: dict[Path, list[_Line]] = {}

    def of(self, source: Path) -> Preamble | None:
        """Return a source's preamble, or None where none is certain to be safe."""
        defines: dict[str, str] = {}
        headers: list[str] = []
        own_macros: set[str] = set()
        tested: set[str] = set()
        preamble = None
        is_past_an_include = False
        barrier = None  # The first directive that no precompiled header may be moved in front of.
        for line in self._expand(source):
            macro = re.split(r"\W", line.argument)[0]
            if line.name == "include":
                name = line.argument[1:-1]
                is_past_an_include |= not _STANDARD_HEADER.fullmatch(line.argument)
                # A header that a macro names, or that nobody knows, has not been read and may define anything.
                provider = provider_of(name) if line.argument.startswith(("<", '"')) else None
                if provider is None:
                    barrier = barrier or line
                if provider != "tensorflow" or name in headers:
                    continue
                if line.is_nested:
                    return _refuse(source, f"it includes {name} inside braces")
                if barrier:
                    log.debug(
                        "%s is not precompiled for %s, after #%s %s", name, source, barrier.name, barrier.argument
                    )
                elif line.is_certain:
                    headers.append(name)
                    sorted_defines = tuple(sorted(defines.values()))
                    preamble = Preamble(sorted_defines, tuple(headers), frozenset(own_macros), frozenset(tested))
            elif line.name in _CONDITIONALS:
                tested.update(_tested_in(line.argument) - own_macros - defines.keys())
            elif line.name == "pragma":
                # It may change how the headers after it are compiled, as `pack` does.
                if not _HARMLESS_PRAGMA.match(line.argument):
                    barrier = barrier or line
            elif _INCLUDE_GUARD.fullmatch(line.argument) or defines.get(macro) == line.argument:
                continue
            elif not configures_headers(macro):
                own_macros.add(macro)
            elif line.name == "undef" or is_past_an_include or not line.is_certain:
                return _refuse(source, f"of its #{line.name} of {macro}")
            else:
                defines[macro] = line.argument
        return preamble

    def _expand(self, source: Path) -> Iterator[_Line]:
        """Yield a source's directives, with those of its own headers in place."""
        seen = {source}
        # A stack, since includes can be nested more deeply than Python's calls.
        open_files = [(iter(self._lines_of(source)), True, False)]
        while open_files:
            remaining, is_file_certain, is_file_nested = open_files[-1]
            line = next(remaining, None)
            if line is None:
                open_files.pop()
                continue
            is_certain = is_file_certain and line.is_certain
            is_nested = is_file_nested or line.is_nested
            if line.target is None:
                yield line._replace(is_certain=is_certain, is_nested=is_nested)
            elif line.target not in seen:
                seen.add(line.target)
                open_files.append((iter(self._lines_of(line.target)), is_certain, is_nested))

    def _lines_of(self, file: Path) -> list[_Line]:
        if file not in self._lines:
            self._lines[file] = list(self._read_lines(file))
        return self._lines[file]

    def _read_lines(self, file: Path) -> Iterator[_Line]:
        targets = {include.offset: include.target for include in self._graph.includes(file)}
        source = self._graph.cache[file]
        regions = self._graph.regions(file)
        last_include = max(targets, default=0)
        code = blank_comments_and_literals(source.text[:last_include]) if "{" in source.text[:last_include] else ""
        for directive in filter(_is_relevant, source.directives):
            is_compiled = is_compiled_at(regions, directive.start)
            if is_compiled is not False or directive.name in _CONDITIONALS:
                before = code[: directive.start] if directive.start in targets else ""
                is_nested = before.count("{") > before.count("}")
                target = targets.get(directive.start)
                yield _Line(directive.name, directive.argument, is_compiled is True, target, is_nested)


def _is_relevant(directive: Directive) -> bool:
    return directive.name in ("include", "define", "undef", "pragma", *_CONDITIONALS)


def _tested_in(condition: str) -> set[str]:
    """Return the macros in a condition, without include guards and the compiler's own."""
    names = set(re.findall(r"\b[A-Za-z_]\w*", condition)) - {"defined"}
    return {name for name in names if not name.startswith("__") and not _INCLUDE_GUARD.fullmatch(name)}


def _refuse(source: Path, reason: str) -> Preamble | None:
    log.debug("%s cannot use precompiled headers, because %s", source, reason)
    return None


def shared_headers(preambles: Mapping[Source, Preamble]) -> dict[Source, tuple[str, ...]]:
    """Return the headers to precompile for each source, so that as many as possible get the same ones."""
    chosen: dict[Source, tuple[str, ...]] = {}
    for defines in dict.fromkeys(preamble.defines for preamble in preambles.values()):
        remaining = {source: preamble.headers for source, preamble in preambles.items() if preamble.defines == defines}
        while remaining:
            dearest = _dearest(list(remaining.values()))
            group = [source for source, headers in remaining.items() if dearest in headers]
            common = [name for name in remaining[group[0]] if all(name in remaining[source] for source in group)]
            for source in group:
                chosen[source] = tuple(common)
                del remaining[source]
    return chosen


def _dearest(header_lists: Sequence[Sequence[str]]) -> str:
    """Return the header that is most worth precompiling: a known dear one, or else the commonest."""
    counts = Counter(name for headers in header_lists for name in headers)
    names = [name for name, _ in counts.most_common()]
    return next((name for ending in _DEAREST for name in names if name.endswith(ending)), names[0])
