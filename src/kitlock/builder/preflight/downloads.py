"""The preflight's check of an offline Bazel build: that nothing has to be downloaded."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path

from kitlock.builder.fetching import Analysis, BazelFolders, analyse, ask_folders, fetches_by_itself
from kitlock.model.diagnostic import Diagnostic
from kitlock.model.downloads import Bundle, Download, Fetch
from kitlock.model.errors import BuildError
from kitlock.model.work import Listener
from kitlock.util.log import Logger

log = Logger(__name__)


def check_downloads(fetch: Fetch, log_file: Path, listener: Listener) -> list[Diagnostic]:
    """Name everything that is known to be missing. Bazel keeps the analysis, so the build does not repeat it."""
    if fetch.limitation:
        log.debug("the downloads are not checked: %s", fetch.limitation)
        return []
    analysis = analyse(fetch, "checking that nothing has to be downloaded", log_file, listener)
    if analysis.error is None:
        return []
    # Any other failure is left to the build, which reports it in the usual way.
    with log.ignoring(BuildError, doing="looking for missing downloads"):
        return _describe_missing(fetch, analysis, ask_folders(fetch))
    return []


def _describe_missing(fetch: Fetch, analysis: Analysis, folders: BazelFolders) -> list[Diagnostic]:
    """Report what a failed analysis lacked, and what the workspace's files show that Bazel would lack next."""
    asked = list(_failed_downloads(fetch, analysis, folders))
    if not asked:
        return []

    declarations = fetch.declarations()
    known = {download.repository for download in asked} | fetch.overridden.keys()
    absent = [
        download
        for download in declarations.downloads
        if download.repository not in known
        and not folders.has_fetched(download.repository)
        and not folders.cached_file(download)
        and not (fetch.bundle and fetch.bundle.find(download))
    ]
    needed = asked + [download for download in absent if download.repository in declarations.loaded]
    lines = [line for download in needed for line in _describe(download, fetch.bundle)]

    # Until WORKSPACE and Bazel's own rules have loaded, Bazel does not look at the targets.
    only_for_targets = {download.repository for download in declarations.downloads} - declarations.loaded
    names = {download.repository for download in needed}
    saw_targets = names.isdisjoint(declarations.loaded) and not names.isdisjoint(only_for_targets)
    others = sorted({download.repository for download in absent} - declarations.loaded)
    if others and not saw_targets:
        sentence = f"The workspace also declares these, which are not here and may be needed: {', '.join(others)}"
        lines += textwrap.wrap(sentence, 110, break_on_hyphens=False)

    count = "1 download is" if len(needed) == 1 else f"{len(needed)} downloads are"
    summary = f"{count} missing, and with --offline nothing is fetched"
    advice = "where there is a network, run `kitlock vendor -o BUNDLE`, and build here with --vendor BUNDLE"
    if fetch.bundle:
        summary = f"the bundle {fetch.bundle.folder} is incomplete for this build: {count} missing"
        advice = "add these files to it, or run `kitlock vendor` on it with this build's options and targets"
    advice += "; `kitlock vendor --list` prints the addresses for carrying files by hand"
    return [Diagnostic.advising("download-failed", summary, "\n".join(lines), advice)]


def _failed_downloads(fetch: Fetch, analysis: Analysis, folders: BazelFolders) -> Iterator[Download]:
    for name, activity in sorted(analysis.activities.items()):
        if folders.has_fetched(name):
            continue
        for download in activity.downloads:
            if not folders.cached_file(download) and not _is_found_in_bundle(download, fetch):
                yield download
        if not activity.downloads and fetches_by_itself(activity):
            declared = (download for download in fetch.declarations().downloads if download.repository == name)
            yield next(declared, Download(name, ()))


def _is_found_in_bundle(download: Download, fetch: Fetch) -> bool:
    """Whether Bazel finds a download in the bundle: under its own name, or through a link that kitlock has made."""
    file = fetch.bundle.find(download) if fetch.bundle else None
    if file is None:
        return False
    has_its_name = bool(download.file_name) and download.file_name in (Path(file.name).name, file.download_name)
    return has_its_name or download in fetch.declarations().downloads


def _describe(download: Download, bundle: Bundle | None) -> Iterator[str]:
    if not download.urls:
        yield f"@{download.repository}, which a program such as pip or git fetches"
        return
    yield f"@{download.repository}"
    yield from (f"  {url}" for url in download.urls)
    yield f"  {download.checksum or 'it has no checksum, so only `kitlock vendor` can carry it'}"
    if bundle is None or not download.checksum:
        return
    name = download.file_name
    if misnamed := bundle.find(download):
        yield f"  the bundle has it as {misnamed.name}; rename that to {name}"
    elif any(file.name == name for file in bundle.files):
        yield f"  the bundle's {name} has another checksum: it is corrupt, or another version"
