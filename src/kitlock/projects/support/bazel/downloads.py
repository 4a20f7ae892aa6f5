"""Where a Bazel build gets its downloads: from a bundle, and under `--offline` from nowhere else."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from urllib.parse import unquote

from kitlock.formats.bazelrc import Line, Option
from kitlock.knowledge.bazel import bazel_table, distdir_line, logs_downloads, offline_lines
from kitlock.model.downloads import Bundle, BundleFile, Declarations, Fetch
from kitlock.model.errors import InputError
from kitlock.model.install import COMPILERS, GPU_KINDS, title
from kitlock.model.plan import Plan
from kitlock.model.work import GeneratedFiles
from kitlock.projects.base import BuildContext
from kitlock.projects.support.bazel.arguments import BuildArguments
from kitlock.projects.support.bazel.launch import bazel_version
from kitlock.util.cache import area_dir
from kitlock.util.hashing import digest


def offline_variables(context: BuildContext) -> dict[str, str]:
    """Return the variables that keep the programs of an offline build from the network."""
    return dict(bazel_table().offline_variables.values) if context.offline else {}


def offline_options(plan: Plan, context: BuildContext) -> list[str]:
    """Return the options that forbid Bazel's own downloads in an offline build."""
    return [word for line in offline_lines(bazel_version(plan)) for word in line.words] if context.offline else []


class Downloads:
    """The rc lines, variables and cached files with which one build uses its bundle, if it has one."""

    def __init__(self, workspace: Path, project: str, plan: Plan, context: BuildContext) -> None:
        self._workspace = workspace
        self._plan = plan
        self._bundle = context.bundle
        self._made_for = _made_for(project, plan)
        self._declarations = cache(partial(_read_declarations, workspace))

        self.rc_lines: list[Line] = []
        #: For the build's steps, and not for the user's shell.
        self.variables = offline_variables(context)
        self._links: dict[Path, Path] = {}
        self._unpacked: dict[Path, tuple[Path, str]] = {}
        if bundle := context.bundle:
            refuse_other_build(bundle, self._made_for)
            self._use_archives(bundle)
            self._use_folders(bundle)
        if context.offline:
            self._use_local_files()

    @property
    def cached(self) -> GeneratedFiles:
        return GeneratedFiles(links=self._links, unpacked=self._unpacked)

    def fetch(
        self,
        bazel: Sequence[str],
        arguments: BuildArguments,
        environ: Mapping[str, str],
        all_options: Iterable[Option],
        limitation: str = "",
    ) -> Fetch:
        """Describe the build's `bazel build`. `all_options` also has those of the rc files."""
        if not logs_downloads(bazel_version(self._plan)):
            limitation = f"Bazel {bazel_version(self._plan)} does not say what it downloads"
        overridden = [option.value.partition("=") for option in all_options if option.name == "--override_repository"]
        return Fetch(
            bazel=tuple(bazel),
            options=tuple(arguments.options),
            targets=tuple(arguments.targets),
            workspace=self._workspace,
            environ=environ,
            made_for=self._made_for,
            declarations=self._declarations,
            overridden={name: folder for name, _, folder in overridden if folder},
            bundle=self._bundle,
            limitation=limitation,
        )

    def _use_archives(self, bundle: Bundle) -> None:
        """Give Bazel the bundle as a `--distdir`, which may be read-only, unlike a repository cache."""
        self.rc_lines.append(distdir_line(bundle.folder))
        for name, file in self._wanted_names(bundle):
            if name and name != file.name:
                self._offer(bundle.folder / file.name, name)

        wheel_folders = {(bundle.folder / file.name).parent for file in bundle.files if file.name.endswith(".whl")}
        if wheel_folders and bundle.made_for is None:
            links = " ".join(sorted(folder.as_uri() for folder in wheel_folders))
            for name, template in bazel_table().carried_wheels.values.items():
                self.variables[name] = template.fill({"value": links})

    def _use_local_files(self) -> None:
        """Offer the files that the workspace names by `file://`, since Bazel counts reading one as a download."""
        for download in self._declarations().downloads:
            for url in download.urls:
                path = Path(unquote(url.removeprefix("file://")))
                if url.startswith("file:///") and download.checksum and os.path.isfile(path):
                    self._offer(path, download.file_name)

    def _offer(self, file: Path, name: str) -> None:
        """Link a file into a `--distdir` of its own, where Bazel finds it only under the name in its address."""
        folder = area_dir("repositories") / f"distdir-{digest(file)}"
        self._links[folder / name] = file
        if distdir_line(folder) not in self.rc_lines:
            self.rc_lines.append(distdir_line(folder))

    def _wanted_names(self, bundle: Bundle) -> Iterable[tuple[str, BundleFile]]:
        """Yield each name under which Bazel may look for one of the bundle's archives."""
        if bundle.made_for is not None:
            yield from ((file.download_name, file) for file in bundle.files)
            return
        # A browser saves a file under a name of the server's choosing, so a plain folder goes by checksums.
        for download in self._declarations().downloads:
            if found := bundle.find(download):
                yield download.file_name, found
        yield from ((Path(file.name).name, file) for file in bundle.files if "/" in file.name)

    def _use_folders(self, bundle: Bundle) -> None:
        """Unpack the folders that the bundle has as zip files, and have Bazel or Bazelisk use them."""
        for file in bundle.files:
            if file.kind == "archive":
                continue
            folder = area_dir("repositories") / f"{file.repository or file.kind}-{digest(file.sha256)}"
            self._unpacked[folder] = (bundle.folder / file.name, f"{file.kind}/")
            if file.kind == "bazelisk":
                self.variables["BAZELISK_HOME"] = str(folder)
            elif file.definition == self._declarations().definition(file.repository):
                self.rc_lines.append(Line("common", (f"--override_repository={file.repository}={folder}",)))
            else:
                # It has no checksum in the workspace, so Bazel would take the old content without a word.
                message = f"the bundle {bundle.folder} is out of date: the workspace has changed @{file.repository}"
                raise InputError(message, hint="run `kitlock vendor` on it again, where there is a network")


def refuse_other_build(bundle: Bundle, wanted: Mapping[str, str]) -> None:
    """Raise InputError if a bundle was made for another release or toolchain."""
    if bundle.made_for is None or bundle.made_for == wanted:
        return
    lines = [f"the bundle {bundle.folder} was made for another build:"]
    for name in dict.fromkeys([*wanted, *bundle.made_for]):
        theirs, ours = bundle.made_for.get(name, "none"), wanted.get(name, "none")
        if theirs != ours:
            lines.append(f"  {name}: the bundle is for {theirs}, and this build has {ours}")
    hint = "choose what the bundle is for, or make another bundle with `kitlock vendor` and this build's options"
    raise InputError("\n".join(lines), hint=hint)


def _made_for(project: str, plan: Plan) -> dict[str, str]:
    """Return what decides a build's downloads. Paths do not, and nor does the version of an installed compiler."""
    facts = {"project": project, "system": f"{plan.host.os} {plan.host.machine}"}
    for kind, install in plan.selected.items():
        if kind in COMPILERS:
            facts["compiler"] = title(kind)
        elif install.version is None:
            facts[title(kind)] = "an unknown version"
        elif install.is_download and kind in GPU_KINDS:
            facts[title(kind)] = f"hermetic:{install.version}"
        else:
            facts[title(kind)] = str(install.version.truncate(3 if kind in ("tensorflow", "bazel") else 2))
    return facts


def _read_declarations(workspace: Path) -> Declarations:
    from kitlock.projects.support.bazel.declarations import read_declarations  # Most builds never ask.

    return read_declarations(workspace)
