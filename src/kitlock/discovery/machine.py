"""A machine's files and programs: this machine's, or those of one unpacked under a root.

No method raises for a file that is missing, unreadable or a loop of links: it just finds nothing.
"""

from __future__ import annotations

import bisect
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from kitlock.discovery import probes
from kitlock.discovery.probes import Answer, ProbeCache
from kitlock.model.version import Version

_DEFINE = re.compile(r"#[ \t]*define[ \t]+(\w+)[ \t]+(\S[^\n/]*)")
#: A script's last line, where it hands over to a program at a fixed path: the path, then any options.
_HANDOVER = r"""\n\s*exec +((?:'[^']*'|"[^"$`]*"|[^\s'"$`])+) +([^\n]*?)"\$@"\s*\Z"""
_MAX_WRAPPER = 4096
_MAX_WRAPPERS = 4
_MAX_LINKS = 40
_MAX_READ = 16 << 20
#: Files under /proc and /sys say that they are empty.
_PSEUDO_FILE_SIZE = 1 << 16


class Machine:
    def __init__(self, root: Path | None, environ: Mapping[str, str], cache: ProbeCache) -> None:
        self.root = root
        self.environ = environ
        self.cache = cache
        self._top = Path(os.path.realpath(root or "/"))
        self._inside = os.path.join(self._top, "")
        self._listings: dict[str, frozenset[str]] = {}
        self._sorted: dict[str, list[str]] = {}
        self._matches: dict[tuple[str, tuple[str, ...]], list[Path]] = {}
        self._real: dict[str, str] = {str(self._top): str(self._top), "/": "/"}

    def at(self, path: str) -> Path:
        """Where one of the machine's own absolute paths is."""
        return self._top / path.lstrip("/")

    def within(self, path: str) -> Path:
        """`at`, for a path that may have the root in front already."""
        return Path(path) if path.startswith(self._inside) else self.at(path)

    def own_name(self, path: Path) -> str:
        """A path as the machine itself would spell it."""
        text = str(path)
        return text[len(self._inside) - 1 :] if text.startswith(self._inside) else text

    def homes(self) -> list[Path]:
        if self.root:
            return [*self.glob(self._top, "home/*"), *self.glob(self._top, "Users/*"), self.at("root")]
        return [Path(self.environ["HOME"])] if self.environ.get("HOME") else []

    def real(self, path: Path) -> Path:
        """The path without links. An absolute link under a root stays under that root."""
        return Path(self.resolve(str(path)))

    def resolve(self, path: str, links: int = 0) -> str:
        if path not in self._real:
            folder, _, name = path.rpartition("/")
            folder = self.resolve(folder or "/", links)
            if name == "..":
                resolved = folder if folder == str(self._top) else os.path.dirname(folder)
            elif name in ("", "."):
                resolved = folder
            else:
                resolved = self._follow(os.path.join(folder, name), links)
            self._real[path] = resolved
        return self._real[path]

    def _follow(self, path: str, links: int) -> str:
        try:
            target = os.readlink(path)
        except (OSError, ValueError):
            return path
        if links >= _MAX_LINKS:
            return path
        if target.startswith("/") and path.startswith(self._inside):
            beyond_root = not self.resolve(target, links + 1).startswith(self._inside)
            target = self._inside + target.lstrip("/") if beyond_root else target
        return self.resolve(os.path.join(os.path.dirname(path), target), links + 1)

    def _openable(self, path: Path | str) -> str:
        return self.resolve(str(path)) if self.root else str(path)

    def names(self, folder: Path | str) -> frozenset[str]:
        key = str(folder)
        if key not in self._listings:
            try:
                self._listings[key] = frozenset(os.listdir(self._openable(key)))
            except (OSError, ValueError):
                self._listings[key] = frozenset()
        return self._listings[key]

    def starting_with(self, folder: Path | str, start: str) -> list[str]:
        """In order. /usr/bin and /usr/lib have thousands of names, and every kind asks about them."""
        key = str(folder)
        if key not in self._sorted:
            self._sorted[key] = sorted(self.names(key))
        names = self._sorted[key]
        return names[bisect.bisect_left(names, start) : bisect.bisect_left(names, f"{start}\U0010ffff")]

    def glob(self, folder: Path, pattern: str) -> list[Path]:
        """Each part of the pattern may have one `*`."""
        found = [str(folder).rstrip("/")]
        for part in pattern.split("/"):
            start, star, end = part.partition("*")
            if star:
                found = [
                    f"{above}/{name}"
                    for above in found
                    for name in self.starting_with(above or "/", start)
                    if name.endswith(end, len(start))
                ]
            else:
                found = [f"{above}/{part}" for above in found if part in self.names(above or "/")]
            if not found:
                break
        return [Path(path) for path in found]

    def globs(self, folder: Path, patterns: tuple[str, ...]) -> list[Path]:
        key = (str(folder), patterns)
        if key not in self._matches:
            self._matches[key] = [path for pattern in patterns for path in self.glob(folder, pattern)]
        return self._matches[key].copy()

    def find_file(self, folders: Iterable[Path], pattern: str) -> Path | None:
        return next((path for folder in folders for path in self.glob(folder, pattern) if self.is_file(path)), None)

    def is_file(self, path: Path | str) -> bool:
        return os.path.isfile(self._openable(path))

    def is_dir(self, path: Path | str) -> bool:
        return os.path.isdir(self._openable(path))

    def is_program(self, path: Path | str) -> bool:
        return self.is_file(path) and os.access(self._openable(path), os.X_OK)

    def read(self, path: Path | None, limit: int = _MAX_READ) -> str:
        if path is None or not self.is_file(path):
            return ""
        try:
            with open(self._openable(path), encoding="utf-8-sig", errors="replace") as file:
                return file.read(min(limit, os.fstat(file.fileno()).st_size or _PSEUDO_FILE_SIZE))
        except OSError:
            return ""

    def text_after(self, path: Path, marker: bytes, length: int) -> str | None:
        """What follows the first `marker` in a binary file of any size."""

        def search() -> Answer:
            import mmap

            try:
                with open(real, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    start = data.find(marker)
                    return Answer(data[start : start + len(marker) + length].decode("latin-1") if start >= 0 else "")
            except (OSError, ValueError):
                return Answer("", "cannot be read")

        real = self.real(path)
        found = self.cache.recall(real, marker.decode(), search).text if self.is_file(real) else ""
        return found[len(marker) :] if found else None

    def wrapped(self, script: Path, with_options: bool = False) -> Path | None:
        """The program that a wrapper script passes its arguments to."""
        text = self.read(script, _MAX_WRAPPER)
        match = re.search(_HANDOVER, text) if text.startswith("#!") else None
        if not match or (match[2] and not with_options):
            return None
        path = re.sub(r"""(['"])(.*?)\1""", r"\2", match[1])
        return self.within(path) if path.startswith("/") else None

    def run(self, program: Path, *arguments: str) -> Answer:
        return probes.run([self._openable(program), *arguments], {"PATH": os.defpath, **self.environ})

    def ask(self, program: Path, *arguments: str) -> Answer:
        """`run`, for an answer that lasts as long as the program's file does."""
        # Under a root, a wrapper would start this machine's program of that path.
        for _ in range(_MAX_WRAPPERS if self.root else 0):
            if not (behind := self.wrapped(program)):
                break
            program = behind
        return self.cache.recall(self.real(program), " ".join(arguments), lambda: self.run(program, *arguments))


def macro(header: str, name: str) -> str | None:
    """The value of a `#define`, without quotes. One that names another macro is followed."""
    value = None
    for _ in range(3):
        stated = next((match[2] for match in _DEFINE.finditer(header) if match[1] == name), None)
        if stated is None:
            break
        value = name = stated.strip().strip('"')
        if not name.isidentifier():
            break
    return value


def macro_version(header: str, *names: str) -> Version | None:
    """A version whose parts are the values of these macros."""
    parts = []
    for name in names:
        if not (part := Version.find(macro(header, name) or "")):
            break
        parts.append(part.major)
    return Version.of(*parts) if parts else None
