"""The files that a project's build files make, in terms that every kind of build file shares."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kitlock.projects.op.infer.files import UNKNOWN, path_in

#: The options whose value is a list of options for another tool.
_FORWARDING_OPTIONS = ("-Xcompiler", "--compiler-options", "-Xlinker", "--linker-options")
_SHORT_FORMS = {
    "-isystem": "-I", "-iquote": "-I", "--include-path": "-I", "--define-macro": "-D",
    "--library": "-l", "--library-path": "-L", "-include": "-include",
}  # fmt: skip
#: nvcc's options that look like `-lNAME`.
_NOT_LIBRARIES = ("-lineinfo", "-link", "-lib")


@dataclass
class DeclaredTarget:
    """One file that a build file makes: an object, an archive or a shared library."""

    output: Path
    build_file: Path
    is_shared: bool = False
    #: Sources, other targets' outputs, and patterns of either.
    inputs: list[Path] = field(default_factory=list)
    #: The inputs that are there only under a condition that could not be worked out.
    optional_inputs: set[Path] = field(default_factory=set)
    include_dirs: list[Path] = field(default_factory=list)
    forced_includes: list[Path] = field(default_factory=list)
    #: Each define, with whether it is certain: False under a condition that could not be worked out.
    defines: dict[str, bool] = field(default_factory=dict)
    #: The macros that get a value which only running the build would tell.
    computed_macros: set[str] = field(default_factory=set)
    library_dirs: list[Path] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)
    #: Every other option, of any compiler.
    flags: list[str] = field(default_factory=list)
    #: True where its sources are compiled as CUDA, whatever their names.
    is_cuda: bool = False
    #: The build file that gave each inherited option.
    _origins: dict[str | Path, Path] = field(default_factory=dict)

    @property
    def options(self) -> list[str | Path]:
        """Every folder, file, define, library and flag among the options."""
        paths = [*self.include_dirs, *self.forced_includes, *self.library_dirs]
        return [*paths, *self.defines, *self.libraries, *self.flags]

    def origin_of(self, option: str | Path) -> Path:
        """Return the build file that gave one of `options`."""
        return self._origins.get(option, self.build_file)

    def add_options(self, words: Iterable[str], folder: Path, is_certain: bool = True) -> None:
        """Add the options on a compiler's command line. Relative paths start at `folder`."""
        for option, value in _parse_options(words):
            if UNKNOWN in option + value:
                if option == "-D" and (macro := value.partition("=")[0]).isidentifier():
                    self.computed_macros.add(macro)
                continue
            if option == "-I":
                self.include_dirs.append(path_in(folder, value))
            elif option == "-include":
                self.forced_includes.append(path_in(folder, value))
            elif option == "-L":
                self.library_dirs.append(path_in(folder, value))
            elif option == "-l":
                self.libraries.append(value)
            elif option == "-D":
                self._add_define(value, is_certain)
            else:
                self.flags.append(option)

    def inherit(self, other: DeclaredTarget) -> None:
        """Add another target's options."""
        for option in other.options:
            self._origins.setdefault(option, other.origin_of(option))
        self.include_dirs += other.include_dirs
        self.forced_includes += other.forced_includes
        self.library_dirs += other.library_dirs
        self.libraries += other.libraries
        self.flags += other.flags
        self.computed_macros |= other.computed_macros
        for define, is_certain in other.defines.items():
            self._add_define(define, is_certain)

    def _add_define(self, define: str, is_certain: bool) -> None:
        self.defines[define] = is_certain or self.defines.get(define, False)


def _parse_options(words: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each option, with its value if it is `-I`, `-L`, `-l`, `-D` or `-include` in any of their spellings."""
    remaining = iter(words)
    for word in remaining:
        name, _, attached = word.partition("=")
        if name in _FORWARDING_OPTIONS:
            forwarded = attached or next(remaining, "")
            yield from _parse_options(re.split(r"[,\s]+", forwarded))
        elif name in _SHORT_FORMS:
            yield _SHORT_FORMS[name], attached or next(remaining, UNKNOWN)
        elif word[:2] in ("-I", "-L", "-l", "-D") and word not in _NOT_LIBRARIES:
            yield word[:2], word[2:] or next(remaining, UNKNOWN)
        elif word.startswith("-"):
            yield word, ""
