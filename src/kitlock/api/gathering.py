"""One run of `vendor`: Bazel fetches, the bundle is filled, and Bazel fetches again from the bundle alone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kitlock.api.session import BuildSession
from kitlock.builder.fetching import Analysis, BazelFolders, analyse, ask_folders, fetches_by_itself, shut_down
from kitlock.builder.workspace import start_log
from kitlock.formats.workspace_log import Activity
from kitlock.installer.vendor import BundleWriter, text_files_with
from kitlock.knowledge.bazel import distdir_line
from kitlock.model.downloads import Bundle, Fetch
from kitlock.model.errors import BuildError, InputError
from kitlock.model.work import Event
from kitlock.util.cache import area_dir, in_use
from kitlock.util.fs import remove_tree
from kitlock.util.hashing import digest

#: The server of a run that was killed outright ends by itself after this.
_IDLE_SECONDS = 120


def fetch_of(session: BuildSession) -> Fetch:
    """Return a session's Bazel build. Raises InputError for any other kind of project."""
    if session.recipe.fetch is None:
        kind = session.project.kind
        raise InputError(
            f"only the downloads of TensorFlow and of Bazel op projects are gathered, not of this {kind} project"
        )
    return session.recipe.fetch


class Gathering:
    """Fills one bundle for one build."""

    def __init__(self, session: BuildSession, writer: BundleWriter) -> None:
        self._session = session
        self._writer = writer
        self._log = start_log(session.project.work_dir / "vendor.log")
        #: For a user whose repository cache is turned off. It stays until a run has finished.
        self._own_cache = self._scratch_folder("downloads")

    def run(self) -> Bundle:
        # With any bundle, an op workspace gets stubs of Bazel's own rules. Some downloads need the real ones.
        with_stubs = self._session.with_context(bundle=Bundle(folder=self._writer.bundle.folder))
        try:
            self._gather_and_prove(with_stubs)
        except _TargetsFailedError:
            if fetch_of(with_stubs).overridden == fetch_of(self._session).overridden:
                raise
            self._gather_and_prove(self._session)
        remove_tree(self._own_cache)

        overridden = fetch_of(self._session).overridden
        if own := [name for name, folder in overridden.items() if Path(folder).parent != area_dir("repositories")]:
            self._warn(f"the bundle lacks {_names(own)}, for which --override_repository names folders of this machine")
        return self._writer.finish()

    def _gather_and_prove(self, session: BuildSession) -> None:
        fetch = _configure(session)
        scratch = self._scratch_folder("gather")
        has_bazelisk = session.plan.selected["bazel"].is_download
        if has_bazelisk:
            fetch = replace(fetch, environ={**fetch.environ, "BAZELISK_HOME": str(scratch / "bazelisk")})

        with _new_output_base(fetch, scratch) as startup_options:
            # The user's own cache has what earlier builds fetched, and keeps what an interrupted run has fetched.
            folders = ask_folders(fetch, startup_options)
            folders = replace(folders, repository_cache=folders.repository_cache or self._own_cache)
            options = [f"--repository_cache={folders.repository_cache}", "--symlink_prefix=/"]
            options += distdir_line(self._writer.bundle.folder).words
            analysis = analyse(fetch, "downloading", self._log, session.listener, startup_options, options)

            self._store(fetch, analysis, folders)
            if analysis.error:
                unfinished = [name for name in analysis.activities if not folders.has_fetched(name)]
                raise _gathering_error(analysis.error, unfinished)
            if has_bazelisk:
                self._writer.add_folder("bazelisk", scratch / "bazelisk")
            self._prove(folders)

    def _store(self, fetch: Fetch, analysis: Analysis, folders: BazelFolders) -> None:
        definition = fetch.declarations().definition
        zipped = [file for file in self._writer.bundle.files if file.kind == "repository"]
        self._writer.drop([file for file in zipped if file.definition != definition(file.repository)])
        for name, activity in sorted(analysis.activities.items()):
            if not fetches_by_itself(activity):
                for download in activity.downloads:
                    if source := folders.cached_file(download):
                        self._writer.add_archive(download, source)
            elif folders.has_fetched(name):
                self._store_repository(name, fetch, folders)

    def _store_repository(self, name: str, fetch: Fetch, folders: BazelFolders) -> None:
        folder = folders.repository(name)
        self._writer.add_folder("repository", folder, name, fetch.declarations().definition(name))
        if file := next(text_files_with(folder, str(folders.output_base)), None):
            self._warn(f"@{name} may not work from the bundle: its {file.relative_to(folder)} names a path of this run")

    def _prove(self, fetched: BazelFolders) -> None:
        """Analyse the build offline, with no cache. A repository that fails there is added to the bundle as it is."""
        title = "trying the bundle without the network"
        options = ["--repository_cache=", "--symlink_prefix=/"]
        fetch = self._configure_offline()
        with _new_output_base(fetch, self._scratch_folder("prove")) as startup_options:
            while True:
                analysis = analyse(fetch, title, self._log, self._session.listener, startup_options, options)
                if analysis.error is None:
                    return
                folders = ask_folders(fetch, startup_options)
                active = [name for name, activity in analysis.activities.items() if activity != Activity()]
                failed = [name for name in active if not folders.has_fetched(name) and name not in fetch.overridden]
                added = [name for name in failed if fetched.has_fetched(name)]
                if not added:
                    raise analysis.error
                self._session.listener(Event("note", f"zipping {_names(added)}, which cannot be fetched from files"))
                for name in added:
                    self._store_repository(name, fetch, fetched)
                fetch = self._configure_offline()

    def _configure_offline(self) -> Fetch:
        return _configure(self._session.with_context(offline=True, bundle=self._writer.bundle))

    def _scratch_folder(self, purpose: str) -> Path:
        # Unpacked, TensorFlow's downloads take gigabytes, which is more than many a /tmp holds.
        return area_dir("repositories") / f"vendor-{digest(self._session.directory, purpose)}"

    def _warn(self, text: str) -> None:
        self._session.listener(Event("warning", text))


class _TargetsFailedError(BuildError):
    """Bazel could not analyse the targets, though every repository that it asked for was fetched."""


def _configure(session: BuildSession) -> Fetch:
    session = session.with_cached_files()
    session.configure()
    return fetch_of(session)


def _names(repositories: Sequence[str]) -> str:
    return ", ".join(f"@{name}" for name in sorted(repositories))


def _gathering_error(error: BuildError, unfinished: Sequence[str]) -> BuildError:
    hint = "the bundle keeps what has been fetched, so run this again once that is mended"
    if not unfinished:
        return _TargetsFailedError("Bazel cannot analyse the build", details=error.details, log=error.log, hint=hint)
    return BuildError(f"could not fetch {_names(unfinished)}", details=error.details, log=error.log, hint=hint)


@contextlib.contextmanager
def _new_output_base(fetch: Fetch, scratch: Path) -> Iterator[list[str]]:
    """Yield the startup options for a Bazel that works in a scratch folder. Both are gone afterwards.

    In the workspace's own output base, Bazel would be silent about all that it has fetched before.
    """
    # Not `--batch`, with which Bazel misreads a path that is not ASCII.
    startup_options = [f"--output_base={scratch}/output", f"--max_idle_secs={_IDLE_SECONDS}"]
    remove_tree(scratch)  # A run that was killed leaves it behind.
    try:
        with in_use(scratch):
            try:
                yield startup_options
            finally:
                if (scratch / "output").is_dir():
                    shut_down(fetch, startup_options)
    finally:
        remove_tree(scratch)
