"""Access to the files and programs of this machine, or of one that is unpacked under `--root`."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from kitlock.discovery import probes
from kitlock.discovery.probes import ProbeCache, ProbeResult
from kitlock.util.log import Logger

log = Logger(__name__)

#: The last line of a wrapper script, `exec PROGRAM OPTIONS "$@"`.
_EXEC_LINE = r"""\n\s*exec +(?P<program>(?:'[^']*'|"[^"$`]*"|[^\s'"$`])+) +(?P<options>[^\n]*?)"\$@"\s*\Z"""
_MAX_WRAPPER_SIZE = 4096
_MAX_NESTED_WRAPPERS = 4
_MAX_LINKS = 40
_MAX_TEXT_SIZE = 16 << 20
#: How much to read of a file that reports a size of zero, as those under /proc and /sys do.
_PSEUDO_FILE_SIZE = 1 << 16


class Machine:
    """A machine's file system, with its listings and links cached for the length of one scan.

    No method raises for a file that is missing, unreadable or a loop of links: it just finds nothing.
    Some methods take and return strings, because creating Path objects would dominate the scan of a large tree.
    """

    def __init__(self, root: Path | None, environ: Mapping[str, str], cache: ProbeCache) -> None:
        self.root = root
        self.environ = environ
        self.cache = cache
        self._top = Path(os.path.realpath(root or "/"))
        self._top_with_slash = os.path.join(self._top, "")
        self._listings: dict[str, frozenset[str]] = {}
        self._joined_listings: dict[str, str] = {}
        self._glob_results: dict[tuple[str, tuple[str, ...]], list[Path]] = {}
        self._real_paths: dict[str, str] = {str(self._top): str(self._top), "/": "/"}

    # Paths

    def at(self, path: str) -> Path:
        """Return one of the machine's absolute paths with the root in front."""
        return self._top / path.lstrip("/")

    def under_root(self, path: str) -> Path:
        """Like `at`, for a path that may have the root in front already."""
        return Path(path) if path.startswith(self._top_with_slash) else self.at(path)

    def without_root(self, path: Path) -> str:
        """Return a path as the machine itself would spell it."""
        text = str(path)
        if text.startswith(self._top_with_slash):
            return "/" + text.removeprefix(self._top_with_slash)
        return text

    def homes(self) -> list[Path]:
        """Return the user's home folder. Under a root there is no current user, so return everybody's."""
        if self.root:
            return [*self.glob(self._top, "home/*"), *self.glob(self._top, "Users/*"), self.at("root")]
        home = self.environ.get("HOME")
        return [Path(home)] if home else []

    def realpath(self, path: Path) -> Path:
        """Return the path without links. An absolute link under a root stays under that root."""
        real = self.realpath_str(str(path))
        return path if real == str(path) else Path(real)

    def realpath_str(self, path: str, links_followed: int = 0) -> str:
        if path in self._real_paths:
            return self._real_paths[path]
        folder, _, name = path.rpartition("/")
        folder = self.realpath_str(folder or "/", links_followed)
        if name == "..":
            real = folder if folder == str(self._top) else os.path.dirname(folder)
        elif name in ("", "."):
            real = folder
        else:
            real = self._follow_link(os.path.join(folder, name), links_followed)
        self._real_paths[path] = real
        return real

    def _follow_link(self, path: str, links_followed: int) -> str:
        try:
            target = os.readlink(path)
        except (OSError, ValueError):
            return path  # It is not a link.
        if links_followed >= _MAX_LINKS:
            log.debug("not following %s: too many levels of links", path)
            return path
        if target.startswith("/") and path.startswith(self._top_with_slash):
            stays_under_root = self.realpath_str(target, links_followed + 1).startswith(self._top_with_slash)
            if not stays_under_root:
                target = self._top_with_slash + target.lstrip("/")
        return self.realpath_str(os.path.join(os.path.dirname(path), target), links_followed + 1)

    def _os_path(self, path: Path | str) -> str:
        """Return the path to hand to the system, which would follow an absolute link out of a root."""
        return self.realpath_str(str(path)) if self.root else str(path)

    # Folders

    def listdir(self, folder: Path | str) -> frozenset[str]:
        key = str(folder)
        if key not in self._listings:
            self._listings[key] = self._read_folder(key)
        return self._listings[key]

    def _read_folder(self, folder: str) -> frozenset[str]:
        try:
            return frozenset(os.listdir(self._os_path(folder)))
        except (FileNotFoundError, NotADirectoryError):
            return frozenset()
        except (OSError, ValueError) as error:
            log.debug("cannot list %s: %s", folder, error)
            return frozenset()

    def names_starting_with(self, folder: Path | str, start: str) -> list[str]:
        """Return the matching names in order."""
        if f"/{start}" not in self._joined_listing(folder):
            return []
        return sorted([name for name in self.listdir(folder) if name.startswith(start)])

    def names_containing(self, folder: Path | str, text: str) -> list[str]:
        """Return the matching names in order."""
        if text not in self._joined_listing(folder):
            return []
        return sorted([name for name in self.listdir(folder) if text in name])

    def _joined_listing(self, folder: Path | str) -> str:
        """Return `/name/name`, in which one search rules a folder out. Every kind asks about /usr/lib's thousands."""
        key = str(folder)
        if key not in self._joined_listings:
            self._joined_listings[key] = "/" + "/".join(self.listdir(key))
        return self._joined_listings[key]

    def glob(self, folder: Path, pattern: str) -> list[Path]:
        """Return the paths that match a pattern, in order. Each part of the pattern may have one `*`."""
        paths = [str(folder).rstrip("/")]
        for part in pattern.split("/"):
            paths = self._matching_children(paths, part)
            if not paths:
                return []
        return [Path(path) for path in paths]

    def _matching_children(self, parents: list[str], pattern: str) -> list[str]:
        start, star, end = pattern.partition("*")
        if not star:
            return [f"{parent}/{pattern}" for parent in parents if pattern in self.listdir(parent or "/")]
        children = []
        for parent in parents:
            folder = parent or "/"
            names = self.names_starting_with(folder, start) if start else self.names_containing(folder, end)
            for name in names:
                if name.endswith(end, len(start)):
                    children.append(f"{parent}/{name}")
        return children

    def glob_all(self, folder: Path, patterns: tuple[str, ...]) -> list[Path]:
        """Return the matches of each pattern in turn."""
        key = (str(folder), patterns)
        if key not in self._glob_results:
            paths = []
            for pattern in patterns:
                paths += self.glob(folder, pattern)
            self._glob_results[key] = paths
        return self._glob_results[key].copy()

    # Files

    def find_file(self, folders: Iterable[Path], pattern: str) -> Path | None:
        """Return the first file in these folders that matches a pattern."""
        for folder in folders:
            for path in self.glob(folder, pattern):
                if self.is_file(path):
                    return path
        return None

    def is_file(self, path: Path | str) -> bool:
        return os.path.isfile(self._os_path(path))

    def is_dir(self, path: Path | str) -> bool:
        return os.path.isdir(self._os_path(path))

    def is_program(self, path: Path | str) -> bool:
        return self.is_file(path) and os.access(self._os_path(path), os.X_OK)

    def read_text(self, path: Path | None, max_size: int = _MAX_TEXT_SIZE) -> str:
        """Return the start of a text file, or "" if there is no such file."""
        if path is None or not self.is_file(path):
            return ""
        try:
            with open(self._os_path(path), "rb") as file:
                size = os.fstat(file.fileno()).st_size or _PSEUDO_FILE_SIZE
                data = file.read(min(size, max_size))
        except OSError as error:
            log.debug("cannot read %s: %s", path, error)
            return ""
        # Text mode would do the same, but takes longer to set up than most of these files take to read.
        text = data.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    def text_after(self, path: Path, marker: bytes, length: int) -> str | None:
        """Return what follows the first `marker` in a binary file of any size, or None if the file lacks it."""
        real = self.realpath(path)
        if not self.is_file(real):
            return None
        found = self.cache.get_or_run(real, marker.decode(), lambda: _search_file(real, marker, length)).output
        return found[len(marker) :] if found else None

    # Programs

    def wrapper_target(self, script: Path, *, allow_options: bool = False) -> Path | None:
        """Return the program that a wrapper script passes its arguments to, or None if it is no such script."""
        text = self.read_text(script, _MAX_WRAPPER_SIZE)
        if not text.startswith("#!"):
            return None
        match = re.search(_EXEC_LINE, text)
        if not match or (match["options"] and not allow_options):
            return None
        unquoted = re.sub(r"""(['"])(.*?)\1""", r"\2", match["program"])
        return self.under_root(unquoted) if unquoted.startswith("/") else None

    def run(self, program: Path, *arguments: str) -> ProbeResult:
        return probes.run([self._os_path(program), *arguments], {"PATH": os.defpath, **self.environ})

    def run_cached(self, program: Path, *arguments: str) -> ProbeResult:
        """Like `run`, for output that stays the same for as long as the program's file does."""
        if self.root:
            # A wrapper would start the program of that path on this machine, outside the root.
            program = self._unwrap(program)
        return self.cache.get_or_run(self.realpath(program), " ".join(arguments), lambda: self.run(program, *arguments))

    def _unwrap(self, program: Path) -> Path:
        for _ in range(_MAX_NESTED_WRAPPERS):
            target = self.wrapper_target(program)
            if target is None:
                break
            program = target
        return program


def _search_file(path: Path, marker: bytes, length: int) -> ProbeResult:
    """Return the marker and the `length` bytes after it as the output, which is empty if there is no marker."""
    import mmap

    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            start = data.find(marker)
            if start < 0:
                return ProbeResult("")
            return ProbeResult(data[start : start + len(marker) + length].decode("latin-1"))
    except (OSError, ValueError) as error:
        log.debug("cannot read %s: %s", path, error)
        return ProbeResult("", "cannot be read")
