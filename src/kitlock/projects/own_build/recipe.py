"""The recipe that drives a project's own CMake, setup.py or Makefile."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import ninja

from kitlock.config.settings import OwnSystem
from kitlock.knowledge.jobs import job_count
from kitlock.model.plan import Plan
from kitlock.model.preflight import Preflight
from kitlock.model.work import Artifact, GeneratedFiles, Recipe, Search, SharedLibrary, Step, Wheel
from kitlock.projects.base import BuildContext
from kitlock.projects.op import outputs, report
from kitlock.projects.own_build.diagnose import OwnBuildDiagnosis
from kitlock.projects.own_build.made import op_libraries_among, shared_libraries_in
from kitlock.projects.own_build.survey import Survey
from kitlock.projects.own_build.toolchain import OwnToolchain
from kitlock.projects.support.bazel import WORK_DIR
from kitlock.projects.support.drivers import journal
from kitlock.util.fs import read_text
from kitlock.util.hashing import digest

#: CMake's options for configuring that take a value, which may be the next word.
_CONFIGURE_OPTIONS = ("-D", "-U", "-G", "-C", "-T", "--toolchain", "--install-prefix")
_JOBS_OPTION = re.compile(r"-j([0-9]*)|--(?:parallel|jobs)(?:=([0-9]+))?")
#: In the build folder: a digest of the toolchain and the options with which it was filled.
_STAMP = "kitlock-configuration"


class DrivenBuild:
    """One build, in a folder of kitlock's where the build system allows that."""

    def __init__(self, survey: Survey, system: OwnSystem, file: Path, plan: Plan, context: BuildContext) -> None:
        self._survey = survey
        self._system = system
        self._file = file
        self._plan = plan
        self._context = context
        self._work_dir = survey.directory / WORK_DIR
        self._build_dir = self._work_dir / system
        self._toolchain = OwnToolchain(survey, plan, context.environ)

        jobs, arguments = _take_jobs(context.arguments)
        self._jobs = jobs or str(job_count(plan.host))
        self._configure_options, self._arguments = _split_for_cmake(arguments) if system == "cmake" else ([], arguments)
        self._variables = self._build_variables(is_jobs_given=bool(jobs))
        self._environ = self._toolchain.environment.applied_to(context.environ) | self._variables
        # No build system notices another compiler, and CMake keeps an option that is no longer given.
        self._stamp = digest(self._toolchain.drivers.path, *self._configure_options)
        self._is_current = read_text(self._build_dir / _STAMP) == self._stamp

    def recipe(self, why: str) -> Recipe:
        steps = {"cmake": self._cmake_steps, "setuptools": self._setuptools_steps, "make": self._make_steps}[
            self._system
        ]()
        journal_file = self._build_dir / "kitlock-journal"
        log = journal.Journal(
            journal_file, journal_file.stat().st_size if self._is_current and journal_file.exists() else 0
        )
        files = {self._work_dir / ".gitignore": "*\n", self._build_dir / _STAMP: self._stamp}
        if log.start == 0:
            files[journal_file] = ""

        environment = self._toolchain.environment
        diagnosis = OwnBuildDiagnosis(self._survey, self._plan, [self._file], self._system)
        shown_file = self._survey.tree.shown(self._file)
        note = f"it is built with its own {shown_file}, because {why}"
        return Recipe(
            variables=environment.variables,
            unset=environment.unset,
            command=self._shell_command(steps),
            support=GeneratedFiles(files=files, removed=() if self._is_current else (self._build_dir,)),
            cached=environment.cached,
            preflight=self._preflight(),
            steps=tuple(replace(step, environ={**step.environ, journal.VARIABLE: str(log.path)}) for step in steps),
            artifacts=self._artifacts(log),
            changes=log.changes,
            diagnose=lambda error: diagnosis.causes(error, log),
            notes=(note, *self._toolchain.notes()),
            warnings=(*diagnosis.warnings(), *report.submodule_warnings(self._survey.directory)),
        )

    def _build_variables(self, is_jobs_given: bool) -> dict[str, str]:
        """Return the variables that the build gets beyond those of `kitlock run`."""
        variables = {"PYTHONDONTWRITEBYTECODE": "1"}
        # These reach a make or a CMake that a setup.py starts.
        for name, value in (("MAKEFLAGS", f"-j{self._jobs}"), ("CMAKE_BUILD_PARALLEL_LEVEL", self._jobs)):
            if self._system == "setuptools" and (is_jobs_given or name not in self._context.environ):
                variables[name] = value
        if self._context.offline:
            variables["PIP_NO_INDEX"] = "1"
        return variables

    def _step(self, title: str, argv: Sequence[str | Path], cwd: Path) -> Step:
        installs = [install.path for kind, install in self._plan.selected.items() if kind in ("tensorflow", "cuda")]
        system_paths = ["/usr/", *(f"{path}/" for path in (*installs, self._toolchain.drivers.path))]
        return Step(
            title=title,
            argv=tuple(map(str, argv)),
            cwd=cwd,
            environ=self._environ,
            system_paths=tuple(path for path in system_paths if not self._survey.directory.is_relative_to(path)),
            is_brief=True,
        )

    def _cmake_steps(self) -> list[Step]:
        cmake = str(self._plan.selected["cmake"].path)
        python = self._plan.selected["python"].path
        options = {"CMAKE_BUILD_TYPE": "Release", "CMAKE_POSITION_INDEPENDENT_CODE": "ON"}
        options |= dict.fromkeys(("PYTHON_EXECUTABLE", "Python_EXECUTABLE", "Python3_EXECUTABLE"), str(python))
        if self._context.offline:
            options["FETCHCONTENT_FULLY_DISCONNECTED"] = "ON"
        if self._survey.known:
            options |= self._toolchain.fill(self._survey.known.cmake_options, {})
        # Of two values for an option the later counts, so the user's come last.
        configure = [cmake, *(f"-D{name}={value}" for name, value in options.items())]
        configure += [*self._generator(), *self._configure_options, str(self._file.parent)]
        # `--parallel` is only in CMake 3.12 and later, while make and Ninja both take `-j`.
        jobs = [f"-j{self._jobs}"] if "--" in self._arguments else ["--", f"-j{self._jobs}"]
        return [
            self._step("configuring with CMake", configure, self._build_dir),
            self._step("building with CMake", [cmake, "--build", ".", *self._arguments, *jobs], self._build_dir),
        ]

    def _generator(self) -> list[str]:
        """Return the options for Ninja where there is no make, for which old projects were written."""
        is_chosen = "CMAKE_GENERATOR" in self._environ or any(word.startswith("-G") for word in self._configure_options)
        if is_chosen or shutil.which("make", path=self._environ["PATH"]):
            return []
        return ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={Path(ninja.BIN_DIR, 'ninja')}"]

    def _setuptools_steps(self) -> list[Step]:
        cwd = self._file.parent
        # setuptools refuses an absolute path among a package's files.
        build_dir = os.path.relpath(self._build_dir, cwd)
        setup = [str(self._plan.selected["python"].path), self._file.name, "egg_info", "--egg-base", build_dir]
        setup += ["build", "--build-base", build_dir, "--build-lib", f"{build_dir}/lib"]
        setup += [
            "bdist_wheel",
            "--skip-build",
            "--dist-dir",
            os.path.relpath(self._work_dir / "dist", cwd),
            *self._arguments,
        ]
        return [
            # setuptools does not follow includes, and packs whatever an earlier build has left.
            self._step("removing the last build's package", ["rm", "-rf", f"{build_dir}/lib"], cwd),
            self._step("building with setup.py", setup, cwd),
        ]

    def _make_steps(self) -> list[Step]:
        # A Makefile builds among its sources, where objects of another toolchain may be until one build has succeeded.
        marker = self._build_dir / "succeeded"
        always = [] if self._is_current and marker.exists() else ["--always-make"]
        return [
            self._step("building with make", ["make", *always, f"-j{self._jobs}", *self._arguments], self._file.parent),
            self._step("recording the toolchain", ["touch", marker], self._file.parent),
        ]

    def _preflight(self) -> Preflight:
        packages = {"setuptools": "setuptools"} if self._system == "setuptools" else {}
        programs = {"make": "the project is built with it"} if self._system == "make" else {}
        return Preflight(environ=self._environ, python_packages=packages, programs=programs)

    def _artifacts(self, log: journal.Journal) -> tuple[Artifact, ...]:
        def find() -> tuple[SharedLibrary, ...]:
            paths = op_libraries_among([*shared_libraries_in(self._build_dir), *log.libraries()])
            return tuple(self._with_places(path) for path in paths)

        if self._system != "setuptools":
            return (Search(find),)
        module = self._survey.known.module if self._survey.known else ""
        return Search(find), Wheel(folder=self._work_dir / "dist", module=module, is_remade=True)

    def _with_places(self, path: Path) -> SharedLibrary:
        """Return a library from CMake's folder with the places from which the project's Python loads it."""
        ops = self._survey.ops
        if ops is None or self._system != "cmake" or not path.is_relative_to(self._build_dir):
            return SharedLibrary(path)
        places = [place for library in ops.libraries for place in outputs.output_paths(library, self._plan)]
        named_alike = [place for place in dict.fromkeys(places) if place.name == path.name]
        return outputs.with_outputs(SharedLibrary(path), named_alike, self._context.replaces)

    def _shell_command(self, steps: Sequence[Step]) -> str:
        environment = self._toolchain.environment
        commands = [shlex.join(["mkdir", "-p", str(self._build_dir)]), shlex.join(["cd", str(steps[0].cwd)])]
        if environment.unset:
            commands.append(shlex.join(["unset", *environment.unset]))
        variables = {**environment.variables, **self._variables}
        commands.append(
            " \\\n   ".join(["export", *(f"{name}={shlex.quote(text)}" for name, text in variables.items())])
        )
        commands += [shlex.join(step.argv) for step in steps]
        return "(" + " &&\n ".join(commands) + ")"


def _take_jobs(arguments: Sequence[str]) -> tuple[str | None, list[str]]:
    """Return the number of jobs that the arguments ask for, and the other arguments."""
    jobs = None
    others = []
    pending = list(arguments)
    while pending:
        word = pending.pop(0)
        match = _JOBS_OPTION.fullmatch(word)
        if match is None:
            others.append(word)
        elif pending and pending[0].isdigit() and not any(match.groups()):
            jobs = pending.pop(0)
        else:
            jobs = match[1] or match[2]
    return jobs, others


def _split_for_cmake(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the arguments that are for configuring, and those that are for `cmake --build`."""
    configure: list[str] = []
    build: list[str] = []
    pending = list(arguments)
    while pending:
        word = pending.pop(0)
        if word == "--":
            return configure, [*build, word, *pending]
        if word in _CONFIGURE_OPTIONS and pending:
            configure += [word, pending.pop(0)]
        elif word.startswith((*_CONFIGURE_OPTIONS, "-W", "--log-level", "--trace", "--debug-")):
            configure.append(word)
        else:
            build.append(word)
    return configure, build
