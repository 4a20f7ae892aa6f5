"""Trying in seconds what a long build will need, and reporting every failure at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kitlock.builder.preflight import resources, tools
from kitlock.builder.preflight.downloads import check_downloads
from kitlock.builder.preflight.host_compiler import HostCompiler
from kitlock.builder.preflight.kernels import KernelCompiler
from kitlock.builder.scratch import ScratchRunner, scratch_runner
from kitlock.model.diagnostic import Diagnostic, render_suggestions
from kitlock.model.downloads import Fetch
from kitlock.model.errors import BuildError
from kitlock.model.install import Python
from kitlock.model.options import Options
from kitlock.model.plan import Plan
from kitlock.model.preflight import Preflight
from kitlock.model.work import Event, Listener
from kitlock.util.log import Logger

log = Logger(__name__)

#: For each program. Bazel's first start unpacks it, perhaps onto a cluster's file system.
TIMEOUT_SECONDS: float = 180

#: What a check found. It is empty if the check passed, and None if the check was skipped.
_Failures = list[Diagnostic] | None


class _PreflightCheck(NamedTuple):
    """One check. `run` returns its failures."""

    title: str
    run: Callable[[], list[Diagnostic]]
    #: An earlier check whose failure this one would only repeat.
    prerequisite: _PreflightCheck | None = None


def run_preflight(
    preflight: Preflight, plan: Plan, log_file: Path, listener: Listener, offline_fetch: Fetch | None = None
) -> None:
    """Run every check that is asked for. One BuildError names all the failures.

    `offline_fetch` is a Bazel build that has to find all its downloads here.
    """
    with scratch_runner(preflight.environ, log_file, TIMEOUT_SECONDS) as runner:
        results: dict[str, _Failures] = {}
        if checks := list(_select_checks(preflight, plan, runner)):
            listener(Event("step", "checking the toolchain"))
            results = _run_in_parallel(checks, runner, listener)
        if offline_fetch:
            # It has no time limit: Bazel unpacks the archives now, instead of in the build.
            results["downloads"] = None if results.get("Bazel") else check_downloads(offline_fetch, log_file, listener)
        for title, failures in results.items():
            runner.write_log(f"preflight, {title}: {_describe_result(failures)}")

    if any(results.values()):
        raise _preflight_error(results, log_file)


def _select_checks(preflight: Preflight, plan: Plan, runner: ScratchRunner) -> Iterator[_PreflightCheck]:
    if preflight.obstacles:
        yield _PreflightCheck("files", lambda: list(preflight.obstacles))
    if preflight.standard or preflight.kernel_compiler:
        yield from _compiler_checks(preflight, plan, runner)
    yield from _tool_checks(preflight, plan, runner)
    if preflight.disk:
        yield _PreflightCheck("disk", partial(resources.check_disk, preflight.disk))
    if preflight.memory_bytes and plan.host.memory_bytes is not None:
        yield _PreflightCheck("memory", partial(resources.check_memory, preflight.memory_bytes, plan.host.memory_bytes))


def _compiler_checks(preflight: Preflight, plan: Plan, runner: ScratchRunner) -> Iterator[_PreflightCheck]:
    host = HostCompiler(plan.compiler, preflight, runner)
    host_check = None
    if preflight.standard:
        host_check = _PreflightCheck("C++ compiler", host.check_program)
        yield host_check
        if preflight.flags:
            yield _PreflightCheck("compiler flags", host.check_flags, host_check)
    if preflight.kernel_compiler:
        kernels = KernelCompiler(host, preflight, plan, runner)
        yield _PreflightCheck("GPU kernels", kernels.check, host_check)


def _tool_checks(preflight: Preflight, plan: Plan, runner: ScratchRunner) -> Iterator[_PreflightCheck]:
    if preflight.bazel:
        bazel = plan.selected["bazel"]
        if bazel.is_download:
            log.debug("%s is not checked, since the build has yet to download it", bazel.label)
        else:
            yield _PreflightCheck("Bazel", partial(tools.check_bazel, bazel, preflight.bazel_launcher, runner))

    if preflight.python_headers:
        yield _PreflightCheck("Python headers", partial(tools.check_python_headers, plan.require("python", Python)))
    if preflight.python_packages:
        check = partial(tools.check_python_packages, plan.selected["python"], preflight.python_packages, runner)
        yield _PreflightCheck("Python packages", check)
    if preflight.programs:
        yield _PreflightCheck("programs", partial(tools.check_programs, preflight.programs, preflight.environ))

    jdk_check = None
    if "jdk" in plan.selected:
        jdk_check = _PreflightCheck("JDK", partial(tools.check_jdk, plan.selected["jdk"], runner))
        yield jdk_check
    if "maven" in plan.selected:
        yield _PreflightCheck("Maven", partial(tools.check_maven, plan.selected["maven"], runner), jdk_check)


def _run_in_parallel(checks: list[_PreflightCheck], runner: ScratchRunner, listener: Listener) -> dict[str, _Failures]:
    """Run each check in a thread of its own, and return the results by title. Only this thread calls the listener."""
    futures: dict[_PreflightCheck, Future[_Failures]] = {}

    def run_or_skip(check: _PreflightCheck) -> _Failures:
        if check.prerequisite and futures[check.prerequisite].result():
            return None
        return check.run()

    with ThreadPoolExecutor(len(checks)) as pool:
        try:
            for check in checks:
                futures[check] = pool.submit(run_or_skip, check)
            titles = {future: check.title for check, future in futures.items()}
            for done, future in enumerate(as_completed(titles), 1):
                listener(Event("progress", titles[future], done, len(checks)))
        finally:
            runner.stop()  # Otherwise Ctrl-C would wait for every time limit.
    return {check.title: future.result() for check, future in futures.items()}


def _preflight_error(results: dict[str, _Failures], log_file: Path) -> BuildError:
    failed = [failures for failures in results.values() if failures]
    skipped = [title for title, failures in results.items() if failures is None]

    paragraphs = []
    for failures in failed:
        paragraphs += [_describe_failure(failure) for failure in failures]
    if skipped:
        paragraphs.append(f"skipped until that is fixed: {', '.join(skipped)}")

    noun = "check" if len(results) == 1 else "checks"
    message = f"preflight failed: {len(failed)} of {len(results)} {noun}"
    return BuildError(message, details="\n\n".join(paragraphs), log=log_file)


def _describe_result(failures: _Failures) -> str:
    if failures is None:
        return "skipped"
    if not failures:
        return "ok"
    return "\n".join(_describe_failure(failure) for failure in failures)


def _describe_failure(failure: Diagnostic) -> str:
    evidence = [f"    {line}" for line in failure.evidence.splitlines()]
    suggestions = [f"  {text}" for text in render_suggestions(failure.suggestions, Options(), None)]
    return "\n".join([failure.summary, *evidence, *suggestions])
