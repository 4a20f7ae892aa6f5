"""What a Bazel build downloads, and a bundle that holds it for a machine with no network."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

#: The file that lists a bundle's contents.
MANIFEST_NAME = "kitlock-bundle.json"

#: An `archive` is a file as Bazel downloads it. The others are zip files of a folder: a repository that Bazel cannot
#: take from such files, or the Bazel that Bazelisk has downloaded.
FileKind = Literal["archive", "repository", "bazelisk"]


@dataclass(frozen=True)
class Download:
    """One thing that a repository of a Bazel workspace fetches."""

    repository: str
    #: Addresses that have the same content.
    urls: tuple[str, ...]
    #: As in `sha256:0a1b...`. Empty if the workspace gives none.
    checksum: str = ""

    @property
    def file_name(self) -> str:
        """The name under which Bazel looks for it in a `--distdir`. Empty if no address ends in one."""
        return _file_name(self.urls)

    @property
    def sha256(self) -> str:
        """The SHA-256 checksum, or nothing if it has another kind or none."""
        algorithm, _, digits = self.checksum.partition(":")
        return digits if algorithm == "sha256" else ""


def _file_name(urls: Iterable[str]) -> str:
    names = (re.split("[?#]", url)[0].rstrip("/").rpartition("/")[2] for url in urls)
    return next((name for name in names if name.strip(".") and "\0" not in name), "")


def parse_checksum(sha256: str, integrity: str) -> str:
    """Return a `Download.checksum` for the two attributes in which Bazel takes one, or nothing if neither is valid."""
    if re.fullmatch("[0-9a-fA-F]{64}", sha256):
        return f"sha256:{sha256.lower()}"
    match = re.fullmatch(r"(sha[0-9]+)-((?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2})", integrity)
    if match and "=" not in match[2].rstrip("="):
        return f"{match[1]}:{base64.b64decode(match[2]).hex()}"
    return ""


@dataclass(frozen=True, kw_only=True)
class Declarations:
    """What a workspace's own files say about its repositories, without Bazel and without the network."""

    downloads: tuple[Download, ...] = ()
    #: The repositories that WORKSPACE loads from. Bazel goes no further while one of them is missing.
    loaded: frozenset[str] = frozenset()
    #: A digest of each repository's attributes, and of the files that they name.
    definitions: Mapping[str, str] = field(default_factory=dict)
    #: A digest of what declares all other repositories: those that WORKSPACE loads from, and pip's requirements.
    indirect_definition: str = ""

    def definition(self, repository: str) -> str:
        """Return a digest that changes when the workspace asks for something else under this name."""
        return self.definitions.get(repository, self.indirect_definition)


@dataclass(frozen=True, kw_only=True)
class BundleFile:
    """One file of a bundle."""

    #: Its path in the bundle.
    name: str
    sha256: str
    kind: FileKind = "archive"
    #: Empty where the bundle is a plain folder of files.
    repository: str = ""
    urls: tuple[str, ...] = ()
    #: For a `repository`, the workspace's definition of it when it was fetched.
    definition: str = ""

    @property
    def download_name(self) -> str:
        """The `file_name` of the download that it is. Empty for a zipped folder, and in a plain folder."""
        return _file_name(self.urls)


@dataclass(frozen=True, kw_only=True)
class Bundle:
    """A folder of downloads: one that `vendor` has made, or any folder of files."""

    folder: Path
    files: tuple[BundleFile, ...] = ()
    #: The release and the toolchain that decide what is downloaded. None for a plain folder.
    made_for: Mapping[str, str] | None = None
    #: False until `vendor` has finished.
    is_complete: bool = True

    def find(self, download: Download) -> BundleFile | None:
        """Return the file that has a download's content, whatever its name."""
        return next((file for file in self.files if file.sha256 == download.sha256), None)


@dataclass(frozen=True, kw_only=True)
class Fetch:
    """A Bazel build in parts, so that it can be run only as far as its downloads."""

    #: The program and its startup options.
    bazel: tuple[str, ...]
    options: tuple[str, ...]
    targets: tuple[str, ...]
    workspace: Path
    environ: Mapping[str, str]
    #: As in `Bundle`.
    made_for: Mapping[str, str]
    declarations: Callable[[], Declarations]
    #: The folder of each repository that `--override_repository` names.
    overridden: Mapping[str, str] = field(default_factory=dict)
    bundle: Bundle | None = None
    #: Why `vendor` cannot gather this build's downloads. Empty if it can.
    limitation: str = ""
