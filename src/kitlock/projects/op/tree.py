"""The files of an op project, found in one walk and sorted by their types."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable
from enum import Enum
from pathlib import Path

from kitlock.model.errors import InputError
from kitlock.util.fs import read_text
from kitlock.util.log import Logger

log = Logger(__name__)

MAX_FOLDERS = 20_000
SOURCE_SUFFIXES = (".cc", ".cpp", ".cxx", ".cu", ".c")
HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tcc")
_BUILD_FILE = re.compile(
    r"(gnu)?makefile([._-]\w+)?|cmakelists\.txt|build\.bazel|(build|compile|make)\w*|.*\.(sh|bash|cmake)"
)
_OUTPUT_FOLDERS = ("build", "dist", "node_modules", "site-packages", "CMakeFiles", "__pycache__")
_SIGNS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
_ENVIRONMENT_FOLDERS = ("bin", "envs", "include", "lib", "lib64", "libexec", "pkgs", "share", "targets")
_TOOL_FOLDER = re.compile(
    r"\.git|\.?kitlock(-\w+)*|node_modules|site-packages|CMakeFiles|__pycache__|\.ipynb_checkpoints"
)
_FOLDERS_TO_SAMPLE = 200


class Skip(Enum):
    """Why a folder is not searched for sources."""

    LINKED = "links to other folders"
    LOOP = "links that lead back to a parent folder"
    HIDDEN = "hidden folders"
    GENERATED = "build folders and environments"
    UNREADABLE = "folders that cannot be read"


class Tree:
    """A project's files, without hidden folders, environments and build output."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.sources: list[Path] = []
        #: Headers and sources, by their names.
        self.includable: dict[str, list[Path]] = {}
        self.python: list[Path] = []
        self.build_files: list[Path] = []
        #: The `.mk` files, which Makefiles include.
        self.makefile_parts: list[Path] = []
        #: The files from which headers are generated: `.proto` files, and templates such as `config.h.in`.
        self.templates: list[Path] = []
        #: The folders that were not searched, and that have sources or may have.
        self.skipped: dict[Path, Skip] = {}

    @classmethod
    def walk(cls, root: Path) -> Tree:
        """List a project's files. Raises InputError if it has far too many folders."""
        tree = cls(root)
        real_root = os.path.realpath(root)
        for count, (name, children, files) in enumerate(os.walk(root, onerror=tree._skip_unreadable)):
            folder = Path(name)
            if count >= MAX_FOLDERS:
                raise too_large_error(root, f"{MAX_FOLDERS} folders")
            if folder != root and _is_generated([*children, *files]):
                log.debug("skipping %s, which is an environment or CMake's output", folder)
                tree._skip(folder, Skip.GENERATED)
                children.clear()
                continue
            children[:] = [child for child in sorted(children) if tree._is_searched(folder / child, real_root)]
            for file in sorted(files):
                if not file.startswith("."):
                    tree._add(folder, file)
        return tree

    def _is_searched(self, folder: Path, real_root: str) -> bool:
        if folder.name.startswith("."):
            self._skip(folder, Skip.HIDDEN)
        elif folder.name in _OUTPUT_FOLDERS:
            self._skip(folder, Skip.GENERATED)
        elif not os.path.islink(folder):
            return True
        elif not Path(os.path.realpath(folder)).is_relative_to(real_root):
            self.skipped[folder] = Skip.LINKED
        return False

    def _skip(self, folder: Path, reason: Skip) -> None:
        if _has_sources(folder):
            self.skipped[folder] = reason

    def _skip_unreadable(self, error: OSError) -> None:
        self.skipped[Path(error.filename)] = Skip.UNREADABLE

    def _add(self, folder: Path, name: str) -> None:
        lower = name.lower()
        if lower.endswith(SOURCE_SUFFIXES + HEADER_SUFFIXES):
            self.includable.setdefault(name, []).append(folder / name)
        if lower.endswith(SOURCE_SUFFIXES):
            self.sources.append(folder / name)
        elif lower.endswith(".py"):
            self.python.append(folder / name)
        elif lower.endswith((".proto", ".h.in", ".hpp.in", ".h.cmake")):
            self.templates.append(folder / name)
        elif lower.endswith(".mk"):
            self.makefile_parts.append(folder / name)
        elif _BUILD_FILE.fullmatch(lower):
            self.build_files.append(folder / name)

    def folder_with(self, header: str, near: Path) -> Path | None:
        """Return the nearest folder from which one of the project's files has this include name."""
        parts = tuple(part for part in header.split("/") if part not in ("", "."))
        if not parts or ".." in parts:
            return None
        matches = [path for path in self.includable.get(parts[-1], ()) if path.parts[-len(parts) :] == parts]
        if not matches:
            return None
        return nearest(matches, near).parents[len(parts) - 1]

    def shown(self, path: Path) -> str:
        """Return a path as messages and settings spell it: relative to the project."""
        return os.path.relpath(path, self.root)


def _has_sources(top: Path) -> bool:
    """Whether the first folders under one have sources that no tool has put there."""
    if _TOOL_FOLDER.fullmatch(top.name):
        return False
    for _, children, files in itertools.islice(os.walk(top), _FOLDERS_TO_SAMPLE):
        if any(name.lower().endswith(SOURCE_SUFFIXES) for name in files):
            return True
        if any(sign in children or sign in files for sign in _SIGNS_OF_AN_ENVIRONMENT):
            children[:] = [child for child in children if child not in _ENVIRONMENT_FOLDERS]
        children[:] = sorted(child for child in children if not _TOOL_FOLDER.fullmatch(child))
    return False


def _is_generated(names: list[str]) -> bool:
    """Whether a folder with these entries is a Python environment or a CMake build folder."""
    # `cmake .` leaves its cache among the sources.
    is_cmake_output = "CMakeCache.txt" in names and "CMakeLists.txt" not in names
    return is_cmake_output or any(sign in names for sign in _SIGNS_OF_AN_ENVIRONMENT)


def distance(one: Path, other: Path) -> tuple[int, int]:
    """Return a sort key for how far apart two files are: least where their folders share most, then differ least."""
    first = one.parts[:-1]
    second = other.parts[:-1]
    shared = 0
    while shared < min(len(first), len(second)) and first[shared] == second[shared]:
        shared += 1
    return -shared, len(first) + len(second) - 2 * shared


def nearest(paths: Iterable[Path], to: Path) -> Path:
    """Return the file that is nearest to another in the folder tree."""
    return min(paths, key=lambda path: (distance(path, to), path))


def empty_submodules(root: Path) -> list[Path]:
    """Return the git submodules that are not checked out."""
    names = re.findall(r"(?m)^\s*path\s*=\s*\"?(.+?)\"?\s*$", read_text(root / ".gitmodules"))
    folders = [root / name for name in names]
    return [folder for folder in folders if not folder.is_dir() or not any(folder.iterdir())]


def too_large_error(directory: Path, limit: str) -> InputError:
    return InputError(
        f"{directory} has more than {limit}, too many for an op project",
        hint="name the op's own folder, or list 'sources' in kitlock.toml",
    )
