"""The C and C++ libraries of an installed TensorFlow, described for a prefix."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from kitlock.builder.prefix.companions import find_companions
from kitlock.formats.elf import Elf
from kitlock.knowledge.libraries import library_table
from kitlock.knowledge.op_flags import dependency_include_dirs, op_flags
from kitlock.model.errors import InputError
from kitlock.model.install import TensorFlow
from kitlock.model.libraries import CxxInterface, LibraryPackage
from kitlock.sources.header_sets import files_under, header_closure

_BUILD_INSTEAD = "`kitlock build --target cc`, or `--target c`, builds them in a checkout"


def installed_package(tensorflow: TensorFlow, *, with_cuda: bool) -> LibraryPackage:
    """Describe the package's libraries. Raises InputError if it has none that a program can use without Python."""
    table = library_table()
    include_dir = tensorflow.include_dir
    assert include_dir and tensorflow.version  # The solver takes no TensorFlow without them.
    home = include_dir.parent
    subject = f"{tensorflow.label} at {tensorflow.path}"

    libraries = [path for path in home.glob(table.wheel.library) if path.is_file()]
    if not libraries:
        releases = table.wheel.when.range_of("tensorflow")
        raise InputError(
            f"{subject} has no C or C++ library: it has no libtensorflow_cc, and its kernels load only in Python",
            hint=f"the Linux wheels of TensorFlow {releases} have them; {_BUILD_INSTEAD}",
        )
    library = min(libraries, key=lambda path: len(path.name))

    main_header = table.c_api.headers[0]
    headers = header_closure(table.c_api.headers, [include_dir])
    if main_header not in headers:
        raise InputError(f"{subject} has the C and C++ libraries, but no {main_header}", hint=_BUILD_INSTEAD)

    return LibraryPackage(
        target="cc",
        version=tensorflow.version,
        library=library,
        headers=headers,
        main_header=main_header,
        cxx=_cxx_interface(tensorflow, include_dir),
        opened=_gpu_files(home.parent, find_companions(library).files.values()) if with_cuda else {},
        licenses=tuple(home / name for name in table.wheel.licenses if (home / name).is_file()),
    )


def _cxx_interface(tensorflow: TensorFlow, include_dir: Path) -> CxxInterface:
    headers: dict[str, Path] = {}
    if tensorflow.dependency_prefix:
        shared = tensorflow.dependency_prefix / "include"
        for pattern in library_table().wheel.dependency_headers:
            for top in shared.glob(pattern):
                headers |= files_under(top, shared)
    headers |= files_under(include_dir, include_dir)

    folders = [folder for folder in dependency_include_dirs(tensorflow) if folder.is_relative_to(include_dir)]
    flags = op_flags(tensorflow)
    return CxxInterface(
        headers=headers,
        include_dirs=tuple(folder.relative_to(include_dir).as_posix() for folder in folders),
        standard=flags.standard,
        defines=("NDEBUG", *flags.defines),  # Without it the headers use symbols that the wheels do not export.
        stdlib_flags=flags.stdlib_flags,
    )


def _gpu_files(site_dir: Path, libraries: Iterable[Path]) -> dict[str, Path]:
    """Return the files of NVIDIA's packages, if the libraries' run paths lead into them."""
    wheel = library_table().wheel
    entries = {entry for elf in map(Elf, libraries) for entry in (elf.runpath or elf.rpath or "").split(":")}
    folders = [Path(entry.removeprefix("$ORIGIN/../")) for entry in entries if entry.startswith("$ORIGIN/../")]
    files: dict[str, Path] = {}
    for name in wheel.gpu_packages:
        # All of it: these libraries load each other, from folders that TensorFlow's run path does not name.
        if any(folder.is_relative_to(name) and (site_dir / folder).is_dir() for folder in folders):
            files |= files_under(site_dir / name, site_dir, wheel.gpu_leftovers)
    return files
