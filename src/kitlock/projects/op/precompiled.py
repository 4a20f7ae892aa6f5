"""Precompiled headers in the cache.

A build makes one first only where that pays. Otherwise a background process makes it for the next build. No build
waits for that process, and there is never more than one.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kitlock.projects.op.freshness.depfile import listed_files
from kitlock.projects.op.freshness.files import Files
from kitlock.projects.op.freshness.record import Record
from kitlock.sources.lexer import blank_comments
from kitlock.util import cache, locking
from kitlock.util.fs import link_atomically, write_atomically
from kitlock.util.log import Logger

log = Logger(__name__)

#: With less room in the cache, one would be dropped as soon as it is made.
_USUAL_BYTES = 512 << 20
#: The background process has this file in the cache locked for as long as it lives.
BACKGROUND_LOCK = "background.lock"
_PRECOMPILER = (sys.executable, "-m", "kitlock.projects.op.precompiler")


class PrecompiledHeader(NamedTuple):
    """A header that the compile commands use precompiled, once it has been made."""

    #: Its entry in the cache.
    folder: Path
    text: str
    #: The compiler and its flags, up to the name of the input.
    argv: Sequence[str]
    cwd: Path
    #: The empty header in the work folder that one command includes. The compiler takes `link` instead, if it is there.
    placeholder: str = "headers/first.h"
    #: As in that command's `Preamble`.
    own_macros: Collection[str] = ()
    tested_macros: Collection[str] = ()
    #: As `Edge.driver`.
    asked_driver: Sequence[str] = ()
    #: The work folder's links that `argv` needs. With any, the header is made beside copies of them in its own
    #: folder, because clang records whole paths, and one project must not depend on another's work folder.
    links: Sequence[tuple[str, str]] = ()

    @property
    def source(self) -> Path:
        return self.folder / "headers.h"

    @property
    def file(self) -> Path:
        return self.folder / "headers.gch"

    @property
    def depfile(self) -> Path:
        return self.folder / "headers.d"

    @property
    def record(self) -> Path:
        """The file that lists what the header was made from. It is also written when the header does not compile."""
        return self.folder / "made.json"

    @property
    def names(self) -> Path:
        """The file that lists the names which the compiler has looked for on the include path, one on each line."""
        return self.folder / "names.txt"

    @property
    def script(self) -> str:
        """The script in the work folder with which Ninja makes the header."""
        return f"headers/{self.folder.name}.sh"

    @property
    def ready(self) -> str:
        """The file in the work folder that tells Ninja that nothing has to wait for the header."""
        return f"headers/{self.folder.name}.ready"

    @property
    def link(self) -> Path:
        return self.cwd / f"{self.placeholder}.gch"


def is_up_to_date(header: PrecompiledHeader) -> bool:
    """Whether the last attempt to make a header still stands, be it a success or a failure that would come again."""
    states = Record.read(header.record).states
    return bool(states) and Files(header.cwd).states(states) == states


def offer(headers: Sequence[PrecompiledHeader], include_dirs: Sequence[Path]) -> bool:
    """Let each of one header's commands use it, if that changes nothing. Return False if it has yet to be made."""
    first = headers[0]
    is_made = is_up_to_date(first)
    is_usable = is_made and first.file.exists() and not _is_hidden(first, include_dirs)
    clashing = _clashing_macros(headers) if is_usable else set()
    for header in headers:
        if is_usable and clashing.isdisjoint((*header.own_macros, *header.tested_macros)):
            link_atomically(header.link, header.file)
        else:
            header.link.unlink(missing_ok=True)
    if is_usable:
        with log.ignoring(OSError, doing=f"marking {first.folder} as used"):
            os.utime(first.folder)  # The cache drops what has gone unused for longest.
    return is_made


def _clashing_macros(headers: Sequence[PrecompiledHeader]) -> set[str]:
    """Return the macros that the sources set and the header's files mention, or that they test and those define."""
    patterns = {name: rf"define[ \t]+{name}\b" for header in headers for name in header.tested_macros}
    patterns |= {name: rf"\b{name}\b" for header in headers for name in header.own_macros}
    if not patterns:
        return set()
    first = headers[0]
    files = Files(first.cwd)
    clashing = set()
    for file in listed_files(files.read(str(first.depfile))):
        text = files.read(file).decode("latin-1") if file != str(first.source) else ""
        for name, pattern in patterns.items():
            if name in text and name not in clashing and re.search(pattern, blank_comments(text)):
                log.debug("a source that has the macro %s gets no precompiled headers, since %s has it too", name, file)
                clashing.add(name)
    return clashing


def _is_hidden(header: PrecompiledHeader, include_dirs: Sequence[Path]) -> bool:
    """Whether a project has its own version of a file in the header, which was made without the project's folders."""
    files = Files(header.cwd)
    names = os.fsdecode(files.read(str(header.names))).splitlines()
    places = {files.to_watch(str(folder), name) for folder in include_dirs for name in names if name[0] != "/"}
    for place in places:
        if files.is_file(place):
            log.debug("the precompiled headers are not used, since %s may hide one of them", place)
            return True
    return not names


def has_room(count: int = 1) -> bool:
    """Whether the cache's limit allows this many headers."""
    return cache.size_limit() >= count * _USUAL_BYTES


def write_inputs(header: PrecompiledHeader) -> None:
    """Write the files that a header is made from. A build does that before it starts, as its objects list them."""
    write_atomically(header.source, header.text)
    for name, target in header.links:
        link_atomically(header.folder / name, Path(target))


def making_script(headers: Sequence[PrecompiledHeader], include_dirs: Sequence[Path]) -> str:
    """Return the shell script that makes one header in the course of a build, and then offers it to its commands."""
    job = {"headers": [_as_json(header) for header in headers], "include_dirs": list(map(str, include_dirs))}
    command = ["env", f"PYTHONPATH={_python_path()}", *_PRECOMPILER, "--now"]
    return f"{shlex.join(command)} <<'END'\n{json.dumps(job)}\nEND\n"


def make_in_background(headers: Sequence[PrecompiledHeader], environ: Mapping[str, str]) -> None:
    """Start a process that makes the headers one after another, unless one is at work already. Do not wait for it."""
    import tempfile

    from kitlock.util.process import start_detached

    fitting = [header for count, header in enumerate(headers, 1) if has_room(count)]
    if not fitting:
        log.debug("no headers are precompiled, since the cache's limit is too low")
        return
    own_environ = {**os.environ, "PYTHONPATH": _python_path()}
    job = {"headers": [_as_json(header) for header in fitting], "environ": dict(environ)}
    with log.ignoring(OSError, doing="starting to precompile headers, as another process may be doing"):
        lock = locking.acquire(cache.area_dir("headers") / BACKGROUND_LOCK, wait=False)
        # The compiler's environment can be too long for a variable or an argument.
        # It may also hold secrets, so the file has no name and the child inherits it open, like the lock.
        with lock, tempfile.TemporaryFile() as job_file:
            job_file.write(json.dumps(job).encode())
            job_file.seek(0)
            argv = [*_PRECOMPILER, str(job_file.fileno())]
            start_detached(argv, environ=own_environ, cwd=fitting[0].cwd, pass_fds=[job_file.fileno(), lock.fileno()])


def _python_path() -> str:
    return os.pathsep.join([str(Path(__file__).parents[3]), *sys.path[1:]])


def _as_json(header: PrecompiledHeader) -> dict[str, object]:
    macros = {"own_macros": sorted(header.own_macros), "tested_macros": sorted(header.tested_macros)}
    return {**header._asdict(), **macros, "folder": str(header.folder), "cwd": str(header.cwd)}


def from_json(fields: Mapping[str, Any]) -> PrecompiledHeader:
    return PrecompiledHeader(**{**fields, "folder": Path(fields["folder"]), "cwd": Path(fields["cwd"])})
