"""Finding the op libraries that a build has made, when only its own files know their names."""

from __future__ import annotations

import filecmp
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from kitlock.formats.elf import Elf
from kitlock.formats.macho import is_macho
from kitlock.model.errors import InputError
from kitlock.projects.op.tree import MAX_FOLDERS
from kitlock.util.fs import Stamp, stamps
from kitlock.util.log import Logger

log = Logger(__name__)

_NEVER_ENTERED = ("CMakeFiles", "site-packages", "dist-packages", "node_modules", "__pycache__", "conda-meta")
#: How the mangled names in TensorFlow's namespace start, and how its C API registers ops and kernels.
_TENSORFLOW_SYMBOLS = ("_ZN10tensorflow", "TF_NewOpDefinitionBuilder", "TF_NewKernelBuilder")


def shared_libraries_in(top: Path) -> dict[Path, Stamp | None]:
    """Return the stamp of each shared library under a folder, apart from those in hidden folders and environments."""
    paths = list(_walk(top))
    return dict(zip(paths, stamps(paths), strict=True))


def _walk(top: Path) -> Iterator[Path]:
    for folder, children, files in itertools.islice(os.walk(top), MAX_FOLDERS):
        children[:] = sorted(name for name in children if not name.startswith(".") and name not in _NEVER_ENTERED)
        for name in sorted(files):
            path = os.path.join(folder, name)
            if (name.endswith((".so", ".dylib")) or ".so." in name) and not os.path.islink(path):
                yield Path(path)


def op_libraries_among(paths: Iterable[Path]) -> list[Path]:
    """Return the files that are libraries for TensorFlow to load. Of several copies of one, the shallowest is kept."""
    found: list[Path] = []
    for path in sorted(set(paths), key=lambda path: (len(path.parts), path)):
        is_op_library = path.is_file() and _needs_tensorflow(path)
        if is_op_library and not any(filecmp.cmp(path, other, shallow=False) for other in found):
            found.append(path)
    return sorted(found)


def _needs_tensorflow(path: Path) -> bool:
    if path.name.startswith(("libtensorflow_framework.", "libtensorflow_cc.", "libtensorflow.")):
        return False
    if is_macho(path):
        content = path.read_bytes()
        return any(symbol.encode() in content for symbol in _TENSORFLOW_SYMBOLS)
    with log.ignoring(InputError, OSError, doing=f"reading {path}"):
        elf = Elf(path)
        links_tensorflow = any(name.startswith("libtensorflow_framework") for name in elf.needed)
        uses_tensorflow = any(symbol.name.startswith(_TENSORFLOW_SYMBOLS) for symbol in elf.imports())
        return elf.is_library and (links_tensorflow or uses_tensorflow)
    return False
