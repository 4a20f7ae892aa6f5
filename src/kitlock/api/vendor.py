"""`vendor`: gathering what a Bazel build downloads into a bundle, for a machine with no network."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kitlock.api.session import BuildSession
from kitlock.builder.fetching import Analysis, BazelFolders, analyse, ask_folders, fetches_by_itself
from kitlock.builder.workspace import start_log
from kitlock.config.settings import read_settings
from kitlock.formats.bundle import open_bundle, read_manifest
from kitlock.formats.workspace_log import Activity
from kitlock.installer.vendor import BundleWriter
from kitlock.knowledge.bazel import distdir_line
from kitlock.model.downloads import Bundle, Download, Fetch
from kitlock.model.errors import BuildError, InputError
from kitlock.model.options import Options, PathArgument
from kitlock.model.plan import Plan
from kitlock.model.work import Listener
from kitlock.planner.context import load_project
from kitlock.projects.support.bazel import WORKSPACE_FILES
from kitlock.projects.support.bazel.declarations import read_declarations
from kitlock.projects.support.bazel.downloads import refuse_other_build
from kitlock.util.cache import area_dir, in_use
from kitlock.util.fs import existing_folder, file_errors, remove_tree
from kitlock.util.hashing import digest
from kitlock.util.locking import exclusive


@dataclass(frozen=True, kw_only=True)
class Vendored:
    """A bundle that has been made and tried. After a dry run it has no files."""

    bundle: Path
    plan: Plan
    files: tuple[Path, ...] = ()


def vendor(
    directory: PathArgument = ".",
    options: Options | None = None,
    *,
    output: PathArgument | None = None,
    arguments: Sequence[str] = (),
    dry_run: bool = False,
    listener: Listener | None = None,
) -> Vendored:
    """Gather all that `build` would download into the folder `output`, for `Options(offline=True, vendor=output)`.

    `arguments` are those of that build. The default `output` is the `vendor` setting.
    """
    options = options or Options()
    if options.root is not None:
        raise InputError("--root describes another machine, whose Bazel cannot be started to fetch anything")
    with file_errors():
        project, context = load_project(directory, options)
        folder = _output_folder(output, context.bundle_folder)
        context = context._replace(
            options=replace(options, vendor=None), settings=context.settings._replace(vendor=None)
        )
        session = BuildSession.prepare(project, context, "build", listener, arguments)
        fetch = _fetch_of(session)
        if fetch.limitation:
            hint = "`kitlock vendor --list` prints what the workspace declares, and a folder of files is a bundle too"
            raise InputError(f"the downloads of this build cannot be gathered: {fetch.limitation}", hint=hint)
        if earlier := read_manifest(folder):
            refuse_other_build(earlier, fetch.made_for)
        if dry_run:
            return Vendored(bundle=folder, plan=session.plan)

        with exclusive(project.work_dir / "vendoring", session.listener, "another `kitlock vendor` in this project"):
            writer = BundleWriter(folder, fetch.made_for, read_manifest(folder))
            try:
                bundle = _Vendoring(session, writer).run()
            except BuildError as error:
                session.explain(error)
                raise
        files = dict.fromkeys(folder / file.name for file in bundle.files)
        return Vendored(bundle=folder, plan=session.plan, files=tuple(sorted(files)))


def list_downloads(directory: PathArgument = ".", bundle: PathArgument | None = None) -> tuple[Download, ...]:
    """What a Bazel workspace's own files declare, whichever targets need it. Needs neither Bazel nor the network.

    The default `bundle` is the `vendor` setting. The archives in a plain folder are read for what they declare too.
    For a bundle that `vendor` has made, the result is its archives instead.
    """
    with file_errors():
        workspace = existing_folder(directory)
        folder = read_settings(workspace).vendor if bundle is None else Path(os.path.expanduser(bundle))
        made = read_manifest(folder) if folder else None
        if made and made.is_complete:
            archives = [file for file in made.files if file.kind == "archive"]
            return tuple(Download(file.repository, file.urls, f"sha256:{file.sha256}") for file in archives)
        if not any((workspace / name).is_file() for name in WORKSPACE_FILES):
            raise InputError(f"{workspace} has no WORKSPACE file, and only the downloads of Bazel builds are listed")
        carried = open_bundle(folder) if folder and folder.is_dir() and not made else None
        return tuple(sorted(read_declarations(workspace, carried).downloads, key=lambda download: download.repository))


def _output_folder(output: PathArgument | None, default: Path | None) -> Path:
    folder = default if output is None else Path(os.path.expanduser(output))
    if folder is None:
        raise InputError(
            "the bundle needs a folder", hint='name one with -o BUNDLE, or with the setting vendor = "BUNDLE"'
        )
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is not a folder, and a bundle is one")
    return folder.resolve()


def _fetch_of(session: BuildSession) -> Fetch:
    if session.recipe.fetch is None:
        kind = session.project.kind
        raise InputError(
            f"only the downloads of TensorFlow and of Bazel op projects are gathered, not of this {kind} project"
        )
    return session.recipe.fetch


class _Vendoring:
    """One run of `vendor`: Bazel fetches, the bundle is filled, and Bazel fetches again from the bundle alone."""

    def __init__(self, session: BuildSession, writer: BundleWriter) -> None:
        self._session = session
        self._writer = writer
        self._log = start_log(session.project.work_dir / "vendor.log")

    def run(self) -> Bundle:
        # With any bundle, an op workspace gets stubs of Bazel's own rules. Some downloads need the real ones.
        with_stubs = self._session.with_context(bundle=Bundle(folder=self._writer.bundle.folder))
        try:
            self._gather_and_prove(with_stubs)
        except _TargetsFailedError:
            if _fetch_of(with_stubs).overridden == _fetch_of(self._session).overridden:
                raise
            self._gather_and_prove(self._session)
        return self._writer.finish()

    def _gather_and_prove(self, session: BuildSession) -> None:
        fetch = self._configure(session)
        with _new_output_base(session, "gather") as (scratch, startup_options):
            bazelisk_home = scratch / "bazelisk" if session.plan.selected["bazel"].is_download else None
            if bazelisk_home:
                fetch = replace(fetch, environ={**fetch.environ, "BAZELISK_HOME": str(bazelisk_home)})

            # The user's own cache has what earlier builds fetched, and keeps what an interrupted run has fetched.
            folders = ask_folders(fetch, startup_options)
            folders = replace(folders, repository_cache=folders.repository_cache or scratch / "cache")
            options = [f"--repository_cache={folders.repository_cache}", "--symlink_prefix=/"]
            options += distdir_line(self._writer.bundle.folder).words
            analysis = analyse(fetch, "downloading", self._log, session.listener, startup_options, options)

            self._store(fetch, analysis, folders)
            if analysis.error:
                unfinished = [name for name in analysis.activities if not folders.has_fetched(name)]
                raise _gathering_error(analysis.error, unfinished)
            if bazelisk_home:
                self._writer.add_folder("bazelisk", bazelisk_home)
            self._prove(fetch, folders)

    def _store(self, fetch: Fetch, analysis: Analysis, folders: BazelFolders) -> None:
        declarations = fetch.declarations()
        folder_files = [file for file in self._writer.bundle.files if file.kind == "repository"]
        self._writer.drop(
            [file for file in folder_files if file.definition != declarations.definition(file.repository)]
        )
        for name, activity in sorted(analysis.activities.items()):
            if not fetches_by_itself(activity):
                for download in activity.downloads:
                    if source := folders.cached_file(download):
                        self._writer.add_archive(download, source)
            elif folders.has_fetched(name):
                self._writer.add_folder("repository", folders.repository(name), name, declarations.definition(name))

    def _prove(self, online: Fetch, fetched: BazelFolders) -> None:
        """Analyse the build offline, with no cache. A repository that fails there is added to the bundle as it is."""
        with _new_output_base(self._session, "prove") as (_, startup_options):
            while True:
                offline = self._session.with_context(offline=True, bundle=self._writer.bundle)
                fetch = self._configure(offline)
                options = ["--repository_cache=", "--symlink_prefix=/"]
                title = "trying the bundle without the network"
                analysis = analyse(fetch, title, self._log, offline.listener, startup_options, options)
                if analysis.error is None:
                    return
                folders = ask_folders(fetch, startup_options)
                active = [name for name, activity in analysis.activities.items() if activity != Activity()]
                failed = [name for name in active if not folders.has_fetched(name)]
                added = [name for name in failed if fetched.has_fetched(name) and name not in fetch.overridden]
                if not added:
                    raise analysis.error
                for name in added:
                    definition = online.declarations().definition(name)
                    self._writer.add_folder("repository", fetched.repository(name), name, definition)

    def _configure(self, session: BuildSession) -> Fetch:
        session = session.with_cached_files()
        session.configure()
        return _fetch_of(session)


class _TargetsFailedError(BuildError):
    """Bazel could not analyse the targets, though every repository that it asked for was fetched."""


def _gathering_error(error: BuildError, unfinished: Sequence[str]) -> BuildError:
    hint = "the bundle keeps what has been fetched, so run this again once that is mended"
    if not unfinished:
        return _TargetsFailedError("Bazel cannot analyse the build", details=error.details, log=error.log, hint=hint)
    names = ", ".join(f"@{name}" for name in sorted(unfinished))
    return BuildError(f"could not fetch {names}", details=error.details, log=error.log, hint=hint)


@contextlib.contextmanager
def _new_output_base(session: BuildSession, purpose: str) -> Iterator[tuple[Path, list[str]]]:
    """Yield a scratch folder, and the startup options for a Bazel that works in it and leaves no server.

    In the workspace's own output base, Bazel would be silent about all that it has fetched before.
    """
    # Unpacked, TensorFlow's downloads take gigabytes, which is more than many a /tmp holds.
    scratch = area_dir("repositories") / f"vendor-{digest(session.directory, purpose)}"
    remove_tree(scratch)  # A run that was killed leaves it behind.
    try:
        with in_use(scratch):
            yield scratch, ["--batch", f"--output_base={scratch}/output"]
    finally:
        remove_tree(scratch)
