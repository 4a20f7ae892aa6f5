"""Starting the chosen Bazel, Python and Maven through scripts at the front of PATH."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kitlock.model.install import Install
from kitlock.model.plan import Plan
from kitlock.model.version import Version
from kitlock.model.work import GeneratedFiles
from kitlock.util.cache import area_dir
from kitlock.util.fs import read_text
from kitlock.util.hashing import digest


class Shims(NamedTuple):
    """Scripts named `bazel`, `python` and `mvn`, since configure scripts and build rules look for those on PATH."""

    folder: Path
    #: The text of each script.
    files: Mapping[Path, str]
    #: What the scripts need in the cache.
    support: GeneratedFiles = GeneratedFiles()
    #: The chosen Python's folder, where pip and conda put programs such as patchelf. It goes at the end of PATH.
    python_folder: Path | None = None

    @classmethod
    def of(cls, plan: Plan, bazel_variables: Mapping[str, str] | None = None) -> Shims:
        """Make the scripts for a plan. Bazel gets `bazel_variables`, whatever its caller has set."""
        scripts = {}
        support = GeneratedFiles()
        if bazel := plan.selected.get("bazel"):
            support = _copy_of_conda_install(bazel)
            scripts["bazel"] = _bazel_script(bazel, bazel_variables or {}, install_bases=support.copied)
        if maven := plan.selected.get("maven"):
            scripts["mvn"] = _exec_line(maven.path)
        if cmake := plan.selected.get("cmake"):
            scripts["cmake"] = _exec_line(cmake.path)
            # EPEL's `cmake3` comes with `ctest3`.
            ctest = cmake.path.with_name(cmake.path.name.replace("cmake", "ctest"))
            if ctest != cmake.path and ctest.is_file():
                scripts["ctest"] = _exec_line(ctest)
        python = plan.selected.get("python")
        if python and python.version:
            # A symbolic link would lead out of a virtual environment.
            for name in ("python", f"python{python.version.major}"):
                scripts[name] = _exec_line(python.path)
        folder = area_dir("bin") / digest(*scripts.items())
        files = {folder / name: f"#!/bin/sh\n{body}\n" for name, body in scripts.items()}
        return cls(folder, files, support, python.path.parent if python else None)

    def generated_files(self) -> GeneratedFiles:
        return GeneratedFiles.joined([self.support, GeneratedFiles(files=self.files)])

    def build_environ(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Return the environment in which a build finds the scripts, and leaves no bytecode in Python's prefix."""
        return {**environ, "PATH": self.search_path(environ), "PYTHONDONTWRITEBYTECODE": "1"}

    def search_path(self, environ: Mapping[str, str]) -> str:
        """Return the environment's PATH with the scripts' folder in front, and with the chosen Python's folder."""
        folders = environ.get("PATH", os.defpath).split(os.pathsep)
        others = [folder for folder in folders if folder != str(self.folder)]
        if self.python_folder and str(self.python_folder) not in others:
            others.append(str(self.python_folder))
        return os.pathsep.join([str(self.folder), *others])


def bazel_version(plan: Plan) -> Version | None:
    """Return the version of the plan's Bazel. Only a plan that is to be built is sure to have one."""
    bazel = plan.selected.get("bazel")
    return bazel.version if bazel else None


def is_first_on_path(bazel: Install, environ: Mapping[str, str]) -> bool:
    """Whether a plain `bazel` starts this install as the script does. conda's wrapper builds in its own prefix."""
    if _conda_prefix(bazel):
        return False
    found = shutil.which("bazel", path=environ.get("PATH", ""))
    return found is not None and os.path.realpath(found) == os.path.realpath(bazel.path)


def output_root(plan: Plan, environ: Mapping[str, str], startup_options: Sequence[str] = ()) -> Path:
    """Return the folder in which Bazel will keep what it builds."""
    for flag in ("--output_base=", "--output_user_root="):
        for option in reversed(startup_options):
            if option.startswith(flag):
                return Path(option.removeprefix(flag)).expanduser()
    if environ.get("TEST_TMPDIR"):
        return Path(environ["TEST_TMPDIR"])
    if plan.host.os == "macos":
        return Path("/private/var/tmp")
    return Path(f"{environ.get('HOME', '')}/.cache/bazel")


def _bazel_script(bazel: Install, variables: Mapping[str, str], install_bases: Iterable[Path]) -> str:
    lines = [_export_line(name, value) for name, value in variables.items()]
    if bazel.version:
        lines.append(_export_line("USE_BAZEL_VERSION", bazel.version.truncate(3)))
    prefix = _conda_prefix(bazel)
    if prefix is None:
        lines.append(_exec_line(bazel.path))
    else:
        # conda's wrapper splits arguments at spaces and builds in its own prefix, so do its work here,
        # and that of its activation script.
        if (prefix / "lib/jvm").is_dir():
            lines.append(_export_line("JAVA_HOME", prefix / "lib/jvm"))
        lines.append(f'[ "$1" != --version ] || {_exec_line(bazel.main_file)}')
        lines.append(_exec_line(bazel.main_file, *[f"--install_base={folder}" for folder in install_bases]))
    return "\n".join(lines)


def _copy_of_conda_install(bazel: Install) -> GeneratedFiles:
    """Return a copy in the cache of the unpacked Bazel in a conda package, or nothing for any other Bazel.

    Bazel writes to its install base, so the package's own will not do. Nor will one that Bazel unpacks itself: only
    the package's programs find conda's libraries, through the run path `$ORIGIN/../../../../lib`.
    """
    prefix = _conda_prefix(bazel)
    if prefix is None:
        return GeneratedFiles()
    for label in sorted(prefix.glob("share/bazel/install/*/build-label.txt")):
        if Version.find(read_text(label)) == bazel.version:
            root = area_dir("bin") / f"bazel-{digest(label, label.stat().st_mtime_ns)}"
            copy = root / label.parent.relative_to(prefix)
            return GeneratedFiles(copied={copy: label.parent}, links={root / "lib": prefix / "lib"})
    return GeneratedFiles()


def _conda_prefix(bazel: Install) -> Path | None:
    """Return the prefix of a Bazel that is behind conda's wrapper, or None for any other."""
    prefix = bazel.path.parent.parent
    if bazel.main_file != bazel.path and (prefix / "share/bazel/install").is_dir():
        return prefix
    return None


def _export_line(name: str, value: object) -> str:
    return f"export {name}={shlex.quote(str(value))}"


def _exec_line(*words: object) -> str:
    return f'exec {shlex.join(map(str, words))} "$@"'
