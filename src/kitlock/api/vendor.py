"""`vendor`: gathering what a Bazel build downloads into a bundle, for a machine with no network."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kitlock.api.gathering import Gathering, fetch_of
from kitlock.api.session import BuildSession
from kitlock.config.settings import read_settings
from kitlock.formats.bundle import open_bundle, read_manifest
from kitlock.installer.vendor import BundleWriter
from kitlock.model.downloads import Download
from kitlock.model.errors import BuildError, InputError
from kitlock.model.options import Options, PathArgument
from kitlock.model.plan import Plan
from kitlock.model.work import Listener
from kitlock.planner.context import load_project
from kitlock.projects.support.bazel import WORKSPACE_FILES
from kitlock.projects.support.bazel.declarations import read_declarations
from kitlock.projects.support.bazel.downloads import refuse_other_build
from kitlock.util.fs import existing_folder, file_errors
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
        fetch = fetch_of(session)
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
                bundle = Gathering(session, writer).run()
            except BuildError as error:
                session.explain(error)
                raise
        files = dict.fromkeys(folder / file.name for file in bundle.files)
        return Vendored(bundle=folder, plan=session.plan, files=tuple(sorted(files)))


def list_downloads(directory: PathArgument = ".", bundle: PathArgument | None = None) -> tuple[Download, ...]:
    """What a Bazel workspace's own files declare, whichever targets need it. Needs neither Bazel nor the network.

    The archives in a `bundle`, by default that of the `vendor` setting, are read for what they declare too.
    """
    with file_errors():
        workspace = existing_folder(directory)
        if not any((workspace / name).is_file() for name in WORKSPACE_FILES):
            raise InputError(f"{workspace} has no WORKSPACE file, and only the downloads of Bazel builds are listed")
        folder = read_settings(workspace).vendor if bundle is None else existing_folder(os.path.expanduser(bundle))
        carried = None
        if folder and folder.is_dir():
            carried = read_manifest(folder) or open_bundle(folder)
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
