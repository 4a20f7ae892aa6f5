"""Where each of a package's files goes in a prefix, and how a program uses them there."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from kitlock.builder.prefix.companions import find_companions
from kitlock.knowledge.libraries import library_table
from kitlock.model.libraries import LibraryPackage, LibraryTarget

#: The C++ headers have their own Abseil, Eigen and protobuf, which in a shared `include` would replace the system's.
CXX_INCLUDE_DIR = "include/tensorflow_cc"
#: The name of each target's pkg-config file.
PACKAGE_NAMES: Mapping[LibraryTarget, str] = {"c": "tensorflow", "cc": "tensorflow_cc", "lite": "tensorflowlite_c"}


@dataclass(frozen=True, kw_only=True)
class Interface:
    """How a program compiles and links against one API. Folders are relative to the prefix."""

    target: LibraryTarget
    include_dirs: tuple[str, ...]
    library_dir: str
    #: File names, the main library first.
    libraries: tuple[str, ...]
    standard: int | None = None
    defines: tuple[str, ...] = ()
    stdlib_flags: tuple[str, ...] = ()

    @property
    def needs_forced_link(self) -> bool:
        """Whether `--as-needed` could drop the main library.

        A C++ program may take all its symbols from the framework, and would then have no session and no kernels.
        """
        return self.target == "cc"

    def compile_flags(self, prefix: str) -> list[str]:
        standard = [f"-std=c++{self.standard}"] if self.standard else []
        includes = [f"-I{prefix}/{folder}" for folder in self.include_dirs]
        return [*includes, *(f"-D{define}" for define in self.defines), *standard, *self.stdlib_flags]

    def link_flags(self, prefix: str) -> list[str]:
        folder = f"{prefix}/{self.library_dir}"
        libraries = [f"-l{_stem(name)}" for name in self.libraries]
        forced = [forced_link_flag(f"{folder}/{self.libraries[0]}")] if self.needs_forced_link else []
        return [f"-L{folder}", f"-Wl,-rpath,{folder}", *forced, *libraries, *self.stdlib_flags]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """A package's place in a prefix. The keys are paths in the prefix."""

    copies: Mapping[str, Path]
    #: Each leads to a file beside it.
    links: Mapping[str, str]
    interfaces: tuple[Interface, ...]
    #: Libraries that the prefix needs, and cannot hold.
    outside: tuple[Path, ...]


def forced_link_flag(library: str) -> str:
    """Return the flag that links a library even under `--as-needed`.

    It is one word with the whole path, because pkg-config, CMake and Meson drop or move words, `-L` among them.
    """
    return f"-Wl,--push-state,--no-as-needed,{library},--pop-state"


def lay_out(package: LibraryPackage) -> Layout:
    """Decide where everything goes. Reads the libraries, and writes nothing."""
    companions = find_companions(package.library)
    main, *others = companions.files
    linking = library_table().linking
    c_libraries = (main, *_matching(others, linking.c))
    # Other projects' libraries, such as conda's libstdc++, stay out of a `lib` that other programs may search.
    is_alone = len(c_libraries) == len(companions.files) and not package.opened
    library_dir = "lib" if is_alone else f"lib/{PACKAGE_NAMES[package.target]}"

    copies = {f"include/{name}": file for name, file in package.headers.items()}
    copies |= {f"lib/{name}": file for name, file in package.opened.items()}
    copies |= {posixpath.normpath(f"{library_dir}/{name}"): file for name, file in companions.files.items()}
    copies |= {f"share/doc/{PACKAGE_NAMES[package.target]}/{file.name}": file for file in package.licenses}

    c_target: LibraryTarget = "lite" if package.target == "lite" else "c"
    interfaces = [Interface(target=c_target, include_dirs=("include",), library_dir=library_dir, libraries=c_libraries)]
    if cxx := package.cxx:
        copies |= {f"{CXX_INCLUDE_DIR}/{name}": file for name, file in cxx.headers.items()}
        interfaces.append(
            Interface(
                target="cc",
                include_dirs=(CXX_INCLUDE_DIR, *(f"{CXX_INCLUDE_DIR}/{folder}" for folder in cxx.include_dirs)),
                library_dir=library_dir,
                libraries=(main, *_matching(others, linking.cc)),
                standard=cxx.standard,
                defines=cxx.defines,
                stdlib_flags=cxx.stdlib_flags,
            )
        )

    links = {f"{library_dir}/lib{_stem(name)}.so": name for interface in interfaces for name in interface.libraries}
    return Layout(
        copies=copies,
        links={path: name for path, name in links.items() if path not in copies},
        interfaces=tuple(interfaces),
        outside=tuple(companions.outside),
    )


def _matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    return [name for pattern in patterns for name in names if "/" not in name and fnmatchcase(name, pattern)]


def _stem(library: str) -> str:
    """Return what follows `-l` for a library's file."""
    return library.removeprefix("lib").partition(".so")[0]
