"""Verifying a wheel: it suits the target Python, and imports in it. Nothing is installed in the user's environment."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kitlock.builder.excerpts import error_excerpt
from kitlock.builder.imports import ImportResult, try_imports
from kitlock.builder.scratch import ScratchRunner, scratch_runner
from kitlock.builder.verify.not_run import not_run
from kitlock.builder.verify.requirements import InstalledPackages, requirements_to_blame
from kitlock.builder.verify.temporary_env import SetupError, TemporaryEnv
from kitlock.formats.interpreter import Interpreter
from kitlock.formats.wheel import SizeLimits, open_wheel, parse_name, top_level_modules
from kitlock.knowledge.distributions import is_tensorflow_distribution
from kitlock.model.errors import BuildError, InputError
from kitlock.model.plan import Plan
from kitlock.model.work import Verification, Wheel
from kitlock.util.log import Logger

log = Logger(__name__)

#: For each program. pip may have a gigabyte to fetch.
TIMEOUT_SECONDS: float = 1200
#: A debug build of TensorFlow for many GPUs is far larger than any wheel that is published.
SIZE_LIMITS = SizeLimits(file_bytes=32 << 30, unpacked_bytes=128 << 30, members=1_000_000)
_MAX_NAMED_REQUIREMENTS = 5
_MAX_ERROR_LINES = 12


def verify_wheel(
    wheel: Wheel, plan: Plan, environ: Mapping[str, str], log_file: Path, *, offline: bool
) -> Verification:
    """Import the wheel that a build left, or raise BuildError."""
    path = _find_wheel(wheel, log_file).absolute()
    with scratch_runner(environ, log_file, TIMEOUT_SECONDS) as runner:
        return _WheelVerifier(wheel, path, plan, runner).verify(offline)


def _find_wheel(wheel: Wheel, log_file: Path) -> Path:
    """Return the newest wheel of the expected distribution, or else the newest of any."""
    candidates = [path for path in wheel.folder.glob("*.whl") if path.is_file()]
    if not candidates:
        raise BuildError(f"the build left no wheel in {wheel.folder}", log=log_file)

    def preference(path: Path) -> tuple[bool, int, str]:
        is_expected = _distribution_of(path) == canonicalize_name(wheel.name)
        return is_expected, path.stat().st_mtime_ns, path.name

    chosen = max(candidates, key=preference)
    log.debug("verifying %s, of the %d wheels in %s", chosen.name, len(candidates), wheel.folder)
    return chosen


def _distribution_of(path: Path) -> str | None:
    name = parse_name(path)
    return name.distribution if name else None


class _WheelVerifier:
    """Verifies one wheel, which is either TensorFlow itself or a package of ops for the installed TensorFlow."""

    def __init__(self, wheel: Wheel, path: Path, plan: Plan, runner: ScratchRunner) -> None:
        self._wheel = wheel
        self._path = path
        self._plan = plan
        self._runner = runner
        self._python = plan.selected["python"]

        is_tensorflow = wheel.module == "tensorflow" or is_tensorflow_distribution(_distribution_of(path) or "")
        #: The installed TensorFlow that a package of ops has to work with.
        self._tensorflow = None if is_tensorflow else plan.selected.get("tensorflow")

        description = try_imports(runner, self._python.path, [])
        if not description.python_started:
            raise self._cannot_verify(f"{self._python.path} does not start", error_excerpt(description.command))
        self._interpreter = Interpreter(
            version=tuple(description.report["python"]),
            implementation=description.report["implementation"],
            abi_flags=description.report["abi_flags"],
            machine=description.report["machine"],
        )
        self._installed = InstalledPackages(description.report["path"])

    def verify(self, offline: bool) -> Verification:
        self._check_tags()
        # Under the name site-packages, TensorFlow would also load the kernels of an installed copy.
        folder = self._runner.folder / "unpacked"
        requirements = self._unpack(folder)
        modules = self._modules_to_import(folder)
        if not self._plan.runs_here:
            return not_run(self._path, self._plan)

        result = try_imports(self._runner, self._python.path, self._after_tensorflow(modules), first_folder=folder)
        self._check_tensorflow_imports(result)
        mismatches = list(self._tensorflow_mismatches(requirements))
        warnings = list(mismatches)

        if self._tensorflow:
            requirements = [needed for needed in requirements if not is_tensorflow_distribution(needed.name)]
        unmet = requirements_to_blame(result, requirements, self._installed, folder)
        if unmet:
            lack = self._describe_unmet(unmet)
            if offline:
                hint = "install that, or run without --offline to have it fetched into a temporary environment"
                raise self._cannot_verify(lack, result.error_excerpt(_MAX_ERROR_LINES), hint)
            shutil.rmtree(folder)
            folder = self._runner.folder / "venv"
            result = self._import_in_temporary_env(folder, requirements, modules, lack)
            warnings.append(f"{lack}; the wheel was verified in a temporary environment")

        if not result.ok:
            details = "\n".join([result.error_excerpt(_MAX_ERROR_LINES), *mismatches])
            raise self._error(f"{self._path} does not import in {self._python.label}", details)
        self._check_module_origins(result, modules, folder)
        self._check_tensorflow_origin(result)
        self._check_cuda(result)
        version = result.report["tensorflow"]
        return Verification(artifact=self._path, tensorflow_version=version, warnings=tuple(warnings))

    def _check_tags(self) -> None:
        name = parse_name(self._path)
        if name is None:
            raise self._error(f"{self._path} is not named as a wheel must be: NAME-VERSION-PYTHON-ABI-PLATFORM.whl")

        supported = self._interpreter.supported_tags()
        if name.tags.isdisjoint(supported):
            tags = ", ".join(sorted(map(str, name.tags)))
            raise self._error(
                f"{self._path} does not suit {self._python.label} ({self._python.path})",
                details=f"it is tagged {tags}; that Python takes tags such as {supported[0]}",
                hint="the build used another Python, or this wheel is left from an earlier build",
            )

    def _unpack(self, folder: Path) -> list[Requirement]:
        """Unpack the wheel, and return the requirements that it has in the target Python."""
        try:
            with open_wheel(self._path, SIZE_LIMITS) as archive:
                archive.extract(folder)
                requirements = archive.read_metadata().requirements.values()
        except InputError as error:
            raise self._error(str(error), hint=error.hint) from error
        return [requirement for requirement in requirements if self._interpreter.needs(requirement)]

    def _modules_to_import(self, folder: Path) -> list[str]:
        if self._wheel.module:
            return [self._wheel.module]
        modules = top_level_modules(folder)
        if not modules:
            raise self._error(f"{self._path} holds nothing to import")
        return modules

    def _after_tensorflow(self, modules: list[str]) -> list[str]:
        """Put the installed TensorFlow first, so that its own failure to import is not blamed on the wheel."""
        return ["tensorflow", *modules] if self._tensorflow else modules

    def _check_tensorflow_imports(self, result: ImportResult) -> None:
        if self._tensorflow and not result.ok and result.report.get("importing") == "tensorflow":
            reason = f"{self._python.path} fails to import {self._tensorflow.label}"
            details = result.error_excerpt(_MAX_ERROR_LINES)
            raise self._cannot_verify(reason, details, "the fault is in that environment")

    def _tensorflow_mismatches(self, requirements: Sequence[Requirement]) -> Iterator[str]:
        """Describe each requirement for another release of TensorFlow than the installed one, under any name."""
        if self._tensorflow is None or self._tensorflow.version is None:
            return
        release = ".".join(map(str, self._tensorflow.version.parts))
        for requirement in requirements:
            if is_tensorflow_distribution(requirement.name) and not requirement.specifier.contains(release):
                wanted = f"{requirement.name}{requirement.specifier}"
                yield f"{self._path.name} requires {wanted}, but {self._tensorflow.label} is installed"

    def _describe_unmet(self, unmet: Sequence[Requirement]) -> str:
        """Write all the unmet requirements to the log, and return a sentence that names the first few."""
        descriptions = [self._installed.describe(requirement) for requirement in unmet]
        self._runner.write_log("\n  ".join(["unmet requirements:", *descriptions]))

        sentence = f"{self._python.path} lacks {'; '.join(descriptions[:_MAX_NAMED_REQUIREMENTS])}"
        left_out = len(descriptions) - _MAX_NAMED_REQUIREMENTS
        if left_out > 0:
            sentence += f" and {left_out} more, which the log lists"
        return sentence

    def _import_in_temporary_env(
        self, folder: Path, requirements: Sequence[Requirement], modules: list[str], lack: str
    ) -> ImportResult:
        env = TemporaryEnv(folder, self._runner)
        try:
            env.create(self._python.path, self._interpreter)
            if self._tensorflow:
                env.install_beside_tensorflow(self._path, requirements, self._installed)
            else:
                env.install(self._path)
        except SetupError as error:
            raise self._cannot_verify(f"{lack}, and {error}", error.details, "install that, and build again") from error
        return env.try_imports(self._after_tensorflow(modules))

    def _check_module_origins(self, result: ImportResult, modules: Sequence[str], folder: Path) -> None:
        """Check that the modules came from the wheel, and not from an installed copy."""
        for module in modules:
            origins = result.origins(module)
            if not any(origin.resolve().is_relative_to(folder) for origin in origins):
                where = ", ".join(map(str, origins)) or "Python itself"
                raise self._error(f"{self._path} does not provide {module}: the import found another copy, in {where}")

    def _check_tensorflow_origin(self, result: ImportResult) -> None:
        """Check that a package of ops was imported with the plan's TensorFlow."""
        if self._tensorflow is None:
            return
        origins = result.origins("tensorflow")
        # Only the site folders are compared, since some releases import as tensorflow_core.
        site_folders = {origin.parent.resolve().parent for origin in origins}
        if site_folders != {self._tensorflow.path.resolve().parent}:
            where = ", ".join(map(str, origins))
            raise self._cannot_verify(f"the TensorFlow imported was {where}, not the one in {self._tensorflow.path}")

    def _check_cuda(self, result: ImportResult) -> None:
        planned = self._wheel.with_cuda
        built = result.report.get("with_cuda")
        if planned is None or built is None or built == planned:
            return
        raise self._error(
            f"{self._path} was built {'with' if built else 'without'} CUDA, against the plan",
            details=f"tf.test.is_built_with_cuda() is {built}",
            hint="look for a --config or --define in ~/.bazelrc or in the arguments given to Bazel",
        )

    def _error(self, message: str, details: str = "", hint: str = "") -> BuildError:
        return BuildError(message, details=details, log=self._runner.log_file, hint=hint)

    def _cannot_verify(self, reason: str, details: str = "", hint: str = "") -> BuildError:
        """Return the error for a fault that is in the environment, and not in the wheel."""
        return self._error(f"{self._path} was built, but cannot be verified: {reason}", details, hint)
