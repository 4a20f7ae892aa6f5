"""Running a Bazel build only as far as its downloads, and seeing what each repository fetched."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kitlock.builder.runner import run_step
from kitlock.formats.workspace_log import Activity, parse_workspace_log
from kitlock.knowledge.bazel import uses_network
from kitlock.model.downloads import Download, Fetch
from kitlock.model.errors import BuildError
from kitlock.model.work import Listener, Step
from kitlock.util.process import capture

_INFO_TIMEOUT_SECONDS = 600
_SHUTDOWN_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Analysis:
    """The outcome of loading and analysing a build's targets."""

    #: By repository. One that an earlier command fetched into this output base has none.
    activities: Mapping[str, Activity]
    #: None if Bazel succeeded.
    error: BuildError | None


@dataclass(frozen=True)
class BazelFolders:
    """Where Bazel keeps what it has fetched."""

    output_base: Path
    #: None if the cache is turned off.
    repository_cache: Path | None

    def repository(self, name: str) -> Path:
        return self.output_base / "external" / name

    def has_fetched(self, name: str) -> bool:
        """Whether a repository's rule has run to its end. Bazel writes the marker last."""
        return (self.output_base / "external" / f"@{name}.marker").is_file()

    def cached_file(self, download: Download) -> Path | None:
        """Return the repository cache's copy of a download, if it has one."""
        if self.repository_cache is None or not download.checksum:
            return None
        file = self.repository_cache.joinpath("content_addressable", *download.checksum.split(":"), "file")
        return file if file.is_file() else None


def analyse(
    fetch: Fetch,
    title: str,
    log_file: Path,
    listener: Listener,
    startup_options: Sequence[str] = (),
    options: Sequence[str] = (),
) -> Analysis:
    """Have Bazel fetch all that the targets need, going on after a failure. Nothing is compiled."""
    with tempfile.TemporaryDirectory(prefix="kitlock-") as scratch:
        events = Path(scratch, "events")
        own_options = ["--nobuild", "--keep_going", f"--experimental_workspace_rules_log_file={events}", *options]
        argv = (*fetch.bazel, *startup_options, "build", *fetch.options, *own_options, "--", *fetch.targets)
        error = None
        try:
            run_step(Step(title=title, argv=argv, cwd=fetch.workspace, environ=fetch.environ), log_file, listener)
        except BuildError as failure:
            error = failure
        return Analysis(parse_workspace_log(events.read_bytes()) if events.is_file() else {}, error)


def ask_folders(fetch: Fetch, startup_options: Sequence[str] = ()) -> BazelFolders:
    """Ask Bazel for its folders, which its rc files may have moved. Raises BuildError if it does not answer."""
    cache_options = [option for option in fetch.options if option.startswith("--repository_cache=")]
    argv = [*fetch.bazel, *startup_options, "info", *cache_options, "output_base", "repository_cache"]
    result = capture(argv, environ=fetch.environ, cwd=fetch.workspace, timeout=_INFO_TIMEOUT_SECONDS)
    answers = dict(re.findall(r"(?m)^(output_base|repository_cache): (/.*)$", result.text))
    if "output_base" not in answers:
        raise BuildError("Bazel does not say where it keeps its downloads", details=result.text)
    cache = answers.get("repository_cache")
    return BazelFolders(Path(answers["output_base"]), Path(cache) if cache else None)


def shut_down(fetch: Fetch, startup_options: Sequence[str]) -> None:
    """Stop the Bazel server that these startup options have started."""
    argv = [*fetch.bazel, *startup_options, "shutdown"]
    capture(argv, environ=fetch.environ, cwd=fetch.workspace, timeout=_SHUTDOWN_TIMEOUT_SECONDS)


def fetches_by_itself(activity: Activity) -> bool:
    """Whether a repository gets something that Bazel cannot take from a file: with no checksum, or by git or pip."""
    has_no_checksum = any(not download.checksum for download in activity.downloads)
    return has_no_checksum or any(uses_network(command) for command in activity.commands)
