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
FLAG_VARIABLES = ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "NVCCFLAGS", "LDFLAGS")
#: TensorFlow decides these. A variable is meant for every project, and conda's compilers have set a standard in it.
_IMPOSED = re.compile(r"--?std=(c|gnu)\+\+\w+|-[DU]_GLIBCXX_USE_CXX11_ABI(=.*)?")
#: What joins these options to a value that is a word of its own.
_JOINTS = {"-D": "", "-U": "", "-std": "=", "--std": "="}
_HOST_OPTIONS = ("-Xcompiler", "--compiler-options")
_PATH_OPTIONS = ("-isystem", "-iquote", "-idirafter", "-include", "-I", "-L")
_LINKER_SCRIPT_OPTIONS = ("--version-script", "-version-script", "--dynamic-list", "--script", "-T")
_LINKED_FILE = re.compile(r"[^-@].*\.(a|o|dylib|so(\.[0-9]+)*)")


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
        for name in FLAG_VARIABLES:
            kept, dropped = _without_imposed(_split(name, environ.get(name, "")))
            flags[name] = tuple(_with_absolute_paths(kept, directory))
            if dropped:
                notes.append(f"{' '.join(dropped)} in {name} is left out, since the op has to match TensorFlow")
        if used := [name for name in FLAG_VARIABLES if flags[name]]:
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


def _without_imposed(words: list[str]) -> tuple[list[str], list[str]]:
    """Return the words to keep, and the options that set the standard or the ABI."""
    kept: list[str] = []
    dropped = []
    pending = list(words)
    while pending:
        word = pending.pop(0)
        option, sign, value = word.partition("=")
        if word in _JOINTS and pending and _IMPOSED.fullmatch(word + _JOINTS[word] + pending[0]):
            dropped.append(f"{word} {pending.pop(0)}")
        elif _IMPOSED.fullmatch(word):
            dropped.append(word)
        elif option in _HOST_OPTIONS and (sign or pending):
            value = value if sign else pending.pop(0)
            for_host, dropped_for_host = _without_imposed(re.findall(r"[^,\s]+", value))
            dropped += dropped_for_host
            if for_host:
                kept += [option, ",".join(for_host) if dropped_for_host else value]
        else:
            kept.append(word)
    return kept, dropped


def _with_absolute_paths(words: list[str], directory: Path) -> list[str]:
    """The commands run in the build folder, where a relative path would lead elsewhere."""
    result = []
    for previous, word in zip(["", *words], words, strict=False):
        option = next((option for option in (*_PATH_OPTIONS, "@") if word.startswith(option)), None)
        name, sign, value = word.partition("=")
        if previous in _PATH_OPTIONS:
            # A forced include may also be found on the include path.
            is_searched = previous == "-include" and not (directory / word).exists()
            result.append(word if is_searched else os.path.join(directory, word))
        elif option and word != option and not word.startswith(f"{option}="):
            result.append(option + os.path.join(directory, word.removeprefix(option)))
        elif word.startswith("-Wl,"):
            result += _linker_words_with_absolute_paths(word, directory)
        elif previous in _LINKER_SCRIPT_OPTIONS or _is_linked_file(previous, word, directory):
            result.append(os.path.join(directory, word))
        elif sign and name in _LINKER_SCRIPT_OPTIONS:
            result.append(f"{name}={os.path.join(directory, value)}")
        else:
            result.append(word)
    return result


def _is_linked_file(previous: str, word: str, directory: Path) -> bool:
    is_a_name = previous in ("-soname", "-h", "-install_name", "-l", "-D")
    return not is_a_name and _LINKED_FILE.fullmatch(word) is not None and os.path.isfile(directory / word)


def _linker_words_with_absolute_paths(word: str, directory: Path) -> list[str]:
    items = word.split(",")[1:]
    changed = _with_absolute_paths(items, directory)
    if changed == items:
        return [word]
    # The folder's name may have a comma, at which -Wl would split it.
    return [part for item in changed for part in ("-Xlinker", item)]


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
