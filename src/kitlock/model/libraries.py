"""TensorFlow's C, C++ and Lite libraries, as they are handed to the code that installs them in a prefix."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from kitlock.model.version import Version

LibraryTarget = Literal["c", "cc", "lite"]
LIBRARY_TARGETS: tuple[LibraryTarget, ...] = get_args(LibraryTarget)
#: What `--target` takes.
TARGETS = ("wheel", *LIBRARY_TARGETS)


@dataclass(frozen=True, kw_only=True)
class CxxInterface:
    """What a program needs to use the C++ API."""

    #: Each file by its path in the include folder.
    headers: Mapping[str, Path]
    #: Folders inside the include folder that have to be searched too.
    include_dirs: tuple[str, ...] = ()
    standard: int
    defines: tuple[str, ...] = ()
    #: For compiling and for linking.
    stdlib_flags: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class LibraryPackage:
    """One target's files, wherever they are now. The C++ library has the C API too."""

    target: LibraryTarget
    version: Version
    #: The libraries that it needs are found from the file itself.
    library: Path
    #: The C API, each file by its path in the include folder.
    headers: Mapping[str, Path]
    #: The header that declares the API's main functions.
    main_header: str
    cxx: CxxInterface | None = None
    #: Files that the library opens while it runs, by their paths from the folder above its own.
    opened: Mapping[str, Path] = field(default_factory=dict)
    licenses: tuple[Path, ...] = ()


@dataclass(frozen=True)
class LibraryPrefix:
    """A library that has to be installed in `folder`, and to run a program. `find` describes it once it is built."""

    folder: Path
    find: Callable[[], LibraryPackage]
