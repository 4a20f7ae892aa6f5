"""What people set for every build they make: CXXFLAGS and its like, and a compiler cache in front of the compiler."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from kitlock.model.errors import InputError

_CACHES = ("ccache", "sccache")
_FLAG_VARIABLES = ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "NVCCFLAGS", "LDFLAGS")
#: TensorFlow decides these. A variable is meant for every project, and conda's compilers have set a standard in it.
_IMPOSED = re.compile(r"--?std=(c|gnu)\+\+\w+|-[DU]_GLIBCXX_USE_CXX11_ABI(=.*)?")
_PATH_OPTIONS = ("-isystem", "-iquote", "-idirafter", "-include", "-I", "-L")


class UserFlags(NamedTuple):
    """The flags from the user's variables, and the words that go before each compiler."""

    c: tuple[str, ...] = ()
    cxx: tuple[str, ...] = ()
    nvcc: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()
    #: What to tell the user about them.
    notes: tuple[str, ...] = ()

    @classmethod
    def read(cls, environ: Mapping[str, str], directory: Path, launcher_setting: str | None = None) -> UserFlags:
        """Read the variables. A relative path in them starts at `directory`, as it would for make."""
        flags = {}
        notes = []
        for name in _FLAG_VARIABLES:
            words = _with_absolute_paths(_split(name, environ.get(name, "")), directory)
            flags[name] = tuple(word for word in words if not _IMPOSED.fullmatch(word))
            if dropped := [word for word in words if _IMPOSED.fullmatch(word)]:
                notes.append(f"{' '.join(dropped)} in {name} is left out, since the op has to match TensorFlow")
        if used := [name for name in _FLAG_VARIABLES if flags[name]]:
            notes.insert(0, f"adding the flags in {', '.join(used)}")
        launcher = _find_launcher(environ, directory, launcher_setting)
        if launcher:
            notes.append(f"compiling through {os.path.basename(launcher[0])}, and so without precompiled headers")
        return cls(
            c=flags["CPPFLAGS"] + flags["CFLAGS"],
            cxx=flags["CPPFLAGS"] + flags["CXXFLAGS"],
            nvcc=flags["NVCCFLAGS"],
            link=flags["LDFLAGS"],
            launcher=launcher,
            notes=tuple(notes),
        )


NO_FLAGS = UserFlags()


def _split(name: str, text: str) -> list[str]:
    if "\n" in text.strip():  # Ninja cannot hold one, and a shell would take it for a space.
        text = text.replace("\n", " ")
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"{name} cannot be split into arguments: {str(error).lower()}") from error


def _with_absolute_paths(words: list[str], directory: Path) -> list[str]:
    """The commands run in the build folder, where a relative path would lead elsewhere."""
    result = []
    for previous, word in zip(["", *words], words, strict=False):
        option = next((option for option in (*_PATH_OPTIONS, "@") if word.startswith(option)), None)
        if previous in _PATH_OPTIONS:
            # A forced include may also be found on the include path.
            is_searched = previous == "-include" and not (directory / word).exists()
            result.append(word if is_searched else os.path.join(directory, word))
        elif option and word != option and not word.startswith(f"{option}="):
            result.append(option + os.path.join(directory, word.removeprefix(option)))
        else:
            result.append(word)
    return result


def _find_launcher(environ: Mapping[str, str], directory: Path, setting: str | None) -> tuple[str, ...]:
    """Return the launcher of the settings, or else the compiler cache that a variable names."""
    if setting is not None:
        return _resolve(_split("'launcher'", setting), "the setting 'launcher'", environ, directory)
    if text := environ.get("CMAKE_CXX_COMPILER_LAUNCHER"):
        return _resolve(text.split(";"), "CMAKE_CXX_COMPILER_LAUNCHER", environ, directory)
    for name in ("CXX", "CC"):
        first_word = next(iter(environ.get(name, "").split()), "")
        if os.path.basename(first_word) in _CACHES:
            return _resolve([first_word], name, environ, directory)
        # A cache may also stand in for the compiler, as /usr/lib/ccache/g++ does.
        program = shutil.which(first_word, path=environ.get("PATH")) if first_word else None
        if program and os.path.basename(os.path.realpath(program)) in _CACHES:
            return (os.path.realpath(program),)
    return ()


def _resolve(words: list[str], origin: str, environ: Mapping[str, str], directory: Path) -> tuple[str, ...]:
    if not words:
        return ()
    name = os.path.join(directory, os.path.expanduser(words[0])) if "/" in words[0] else words[0]
    program = shutil.which(name, path=environ.get("PATH"))
    if program is None:
        raise InputError(f"{origin} names the launcher {words[0]}, which is not installed")
    return (os.path.abspath(program), *words[1:])
