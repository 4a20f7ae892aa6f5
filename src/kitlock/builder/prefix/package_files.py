"""The files through which pkg-config and CMake find a prefix. None names an absolute path, so the prefix can move."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from kitlock.builder.prefix.layout import PACKAGE_NAMES, Interface, Layout, forced_link_flag
from kitlock.model.libraries import LibraryPackage, LibraryTarget
from kitlock.model.version import Version

TEMPLATES = Path(__file__).with_name("templates")
PKG_CONFIG_DIR = "lib/pkgconfig"
CMAKE_DIR = "lib/cmake/TensorFlow"

_TITLES = {"c": "TensorFlow's C API", "cc": "TensorFlow's C++ API", "lite": "TensorFlow Lite's C API"}
#: These read whichever targets' files are beside them, so that each target can bring the same two.
_SHARED_CMAKE_FILES = ("TensorFlowConfig.cmake", "TensorFlowConfigVersion.cmake")


def package_files(package: LibraryPackage, layout: Layout) -> dict[str, str]:
    """Return the text of each file, by its path in the prefix."""
    files = {_cmake_path(package.target): _cmake_file(package.version, layout.interfaces)}
    for name in _SHARED_CMAKE_FILES:
        files[f"{CMAKE_DIR}/{name}"] = (TEMPLATES / name).read_text(encoding="utf-8")
    for interface in layout.interfaces:
        files[pkg_config_path(interface.target)] = _pkg_config_file(package.version, interface)
    return files


def package_file_paths(target: LibraryTarget) -> list[str]:
    """Return the paths of those files that are known before the library is built."""
    return [_cmake_path(target), *(f"{CMAKE_DIR}/{name}" for name in _SHARED_CMAKE_FILES), pkg_config_path(target)]


def is_package_file(path: str) -> bool:
    return path.startswith((f"{PKG_CONFIG_DIR}/", f"{CMAKE_DIR}/"))


def pkg_config_path(target: LibraryTarget) -> str:
    return f"{PKG_CONFIG_DIR}/{PACKAGE_NAMES[target]}.pc"


def _cmake_path(target: LibraryTarget) -> str:
    return f"{CMAKE_DIR}/TensorFlow-{target}.cmake"


def _pkg_config_file(version: Version, interface: Interface) -> str:
    lines = [
        "# Written by kitlock.",
        "prefix=${pcfiledir}/../..",
        f"libdir=${{prefix}}/{interface.library_dir}",
        f"includedir=${{prefix}}/{interface.include_dirs[0]}",
        "",
        f"Name: {PACKAGE_NAMES[interface.target]}",
        f"Description: {_TITLES[interface.target]}",
        f"Version: {version}",
        f"Cflags: {' '.join(interface.compile_flags('${prefix}'))}",
        f"Libs: {' '.join(interface.link_flags('${prefix}'))}",
    ]
    return "\n".join(lines) + "\n"


def _cmake_file(version: Version, interfaces: Iterable[Interface]) -> str:
    # The version file reads the second line.
    lines = ["# Written by kitlock.", f'set(_tensorflow_version "{Version.of(*version.parts)}")']
    for interface in interfaces:
        lines += _cmake_target(interface)
    return "\n".join(lines) + "\n"


def _cmake_target(interface: Interface) -> list[str]:
    main, *others = (f"${{_tensorflow_prefix}}/{interface.library_dir}/{name}" for name in interface.libraries)
    # CMake puts a flag into the command as it is, so its path needs quotes of its own.
    first = [forced_link_flag(f'\\"{main}\\"'), main] if interface.needs_forced_link else [main]
    arguments = {
        "INCLUDE_DIRS": [f"${{_tensorflow_prefix}}/{folder}" for folder in interface.include_dirs],
        "LIBRARIES": [*first, *others, *interface.stdlib_flags],
        "DEFINES": list(interface.defines),
        "CXX_OPTIONS": list(interface.stdlib_flags),
        "STANDARD": [str(interface.standard)] if interface.standard else [],
    }
    lines = ["", f"_tensorflow_add_target({interface.target}"]
    for keyword, values in arguments.items():
        if values:
            lines += [f"  {keyword}", *(f'    "{value}"' for value in values)]
    return [*lines, ")"]
