"""The code that a build file generates, and whether an op is made from any of it."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kitlock.projects.op.infer.files import UNKNOWN, Place, path_in, read_project_file
from kitlock.projects.op.infer.python_modules import PythonModule, PythonModules, named_arguments
from kitlock.projects.op.infer.python_values import Evaluator
from kitlock.projects.op.tree import HEADER_SUFFIXES, SOURCE_SUFFIXES
from kitlock.projects.own_build.op_code import OpCode, shown

#: The headers that the compiler of each kind of schema makes.
_SCHEMA_HEADERS = {".proto": ".pb.h", ".fbs": "_generated.h"}


class Generated(NamedTuple):
    """A file that a build makes. Its folder may be UNKNOWN."""

    path: Path
    place: Place
    #: False for a file that a command only names, and may just as well read.
    is_certain: bool = True


def why_generated(generated: Iterable[Generated], inputs: Collection[Path], code: OpCode) -> str | None:
    """Return which generated file the op needs, if any. `inputs` are the files that its build file lists for it."""
    absent = {path.name for path in inputs if path.name.endswith(SOURCE_SUFFIXES) and not path.exists()}
    for file in generated:
        if not file.path.name.endswith(SOURCE_SUFFIXES + HEADER_SUFFIXES):
            continue
        start = f"{shown(file.place, code.tree)} generates {file.path.name}"
        if file.path.name in absent:
            return f"{start}, which is one of the op's sources"
        if any(_may_be(file.path, header) for header in code.missing_headers):
            return f"{start}, which the op's sources include"
        if file.is_certain and any(_is_copy(path, file.path) for path in code.files):
            return f"{start}, so the copy that the op's sources use may be stale"
    return None


def _may_be(path: Path, header: str) -> bool:
    if UNKNOWN in str(path.parent):
        return path.name == Path(header).name
    return str(path).endswith("/" + header.rpartition("../")[2].removeprefix("./"))


def _is_copy(path: Path, output: Path) -> bool:
    """Whether a file of the project's is what an earlier build generated, there or beside its template."""
    if path.name != output.name:
        return False
    is_from_schema = path.name.endswith(tuple(_SCHEMA_HEADERS.values()))
    return path == output or is_from_schema or path.with_name(f"{path.name}.in").exists()


def made_by_command(words: Iterable[str], folder: Path, place: Place, modules: PythonModules) -> Iterator[Generated]:
    """Yield what a command line may make: the files that it names, a schema's header, and what its script writes."""
    for word in re.findall(r"[^\s=<>;&|'\"]+", " ".join(words)):
        path = path_in(folder, word.replace(f"{UNKNOWN}/", "", 1) if word.endswith((".py", ".sh")) else word)
        if path.suffix in _SCHEMA_HEADERS:
            yield Generated(Path(UNKNOWN, path.stem + _SCHEMA_HEADERS[path.suffix]), place)
        elif path.suffix in (".py", ".sh") and UNKNOWN not in str(path):
            if path.suffix == ".py":
                yield from (file._replace(place=place) for file in written_by(modules.at(path), folder, modules))
            for name in re.findall(r"[\w.-]+", read_project_file(path)):
                if name.endswith(SOURCE_SUFFIXES + HEADER_SUFFIXES):
                    yield Generated(Path(UNKNOWN, name), place, is_certain=False)
        else:
            yield Generated(Path(UNKNOWN, path.name), place, is_certain=False)


def written_by(module: PythonModule, folder: Path, modules: PythonModules) -> Iterator[Generated]:
    """Yield the files that a Python file writes when it is run in a folder."""
    evaluator = Evaluator(modules)
    for call in (*module.calls("open"), *module.calls("write_text"), *module.calls("write_bytes")):
        if written := _written_file(call):
            for name in evaluator.strings(written, module):
                yield Generated(path_in(folder, name), Place(module.path, call.lineno))


def _written_file(call: ast.Call) -> ast.expr | None:
    match call.func, call.args:
        case ast.Attribute(attr="write_text" | "write_bytes", value=path), _:
            return path
        case ast.Attribute(value=path), [ast.Constant(value="w" | "wb" | "wt")]:
            return path
    match named_arguments(call, ("file", "mode")):
        case {"file": path, "mode": ast.Constant(value=str() as mode)} if "w" in mode:
            return path
    return None
