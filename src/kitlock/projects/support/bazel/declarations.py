"""The downloads that a workspace's own files declare, found by following its WORKSPACE file without Bazel."""

from __future__ import annotations

import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path, PurePosixPath

from kitlock.model.downloads import Bundle, Declarations, Download, parse_checksum
from kitlock.projects.support.bazel import WORKSPACE_FILES
from kitlock.sources.starlark import Interpreter
from kitlock.util.fs import read_text
from kitlock.util.hashing import digest, file_sha256
from kitlock.util.log import Logger

log = Logger(__name__)

_LABEL = re.compile(r"(?:@@?(?P<repository>[\w.~+-]*))?(?://(?P<package>[^:]*))?:?(?P<file>.*)")
#: The attributes that hold addresses, each with the one that holds their checksum.
_ADDRESSES = {"urls": "sha256", "url": "sha256", "jar_urls": "jar_sha256", "remote": ""}
#: The attributes that make a repository of a local folder: local_repository's, and that of TensorFlow's tf_vendored.
_LOCAL_PATHS = ("path", "relpath")


#: Returns the text of a repository's file, or nothing if it has none.
_Files = Callable[[str], str]


def read_declarations(workspace: Path, bundle: Bundle | None = None) -> Declarations:
    """Return what a workspace declares. What only a download declares is found if that download is in the `bundle`."""
    return _Reader(workspace, bundle).read()


class _Reader:
    """Runs WORKSPACE and the files that it loads, and keeps what their rules say."""

    def __init__(self, workspace: Path, bundle: Bundle | None) -> None:
        self._workspace = workspace
        self._bundle = bundle
        self._interpreter = Interpreter(self._add_rule)
        #: The repositories that can be read here.
        self._repositories = {"": _files_in(workspace)}
        self._modules: dict[tuple[_Files, str], Mapping[str, object]] = {}
        self._downloads: list[Download] = []
        self._loaded: set[str] = set()
        self._definitions: dict[str, str] = {}

    def read(self) -> Declarations:
        name = next((name for name in WORKSPACE_FILES if (self._workspace / name).is_file()), "WORKSPACE")
        text = read_text(self._workspace / name)
        if own_name := re.search(r"""(?m)^workspace\(\s*name\s*=\s*["']([\w.-]+)""", text):
            self._repositories[own_name[1]] = self._repositories[""]
        self._interpreter.run(text, name, partial(self._load, self._repositories[""], ""))
        return Declarations(
            downloads=tuple(dict.fromkeys(self._downloads)),
            loaded=frozenset(self._loaded),
            definitions=self._definitions,
            indirect_definition=self._indirect_definition(),
        )

    def _indirect_definition(self) -> str:
        # Of an archive only the checksum counts, so that a cure by `kitlock port` leaves a bundle valid.
        checksums = {download.repository: download.checksum for download in self._downloads}
        parts = [checksums.get(name) or self._definitions.get(name) for name in sorted(self._loaded)]
        return digest(*parts, *(read_text(file) for file in sorted(self._workspace.glob("requirements*.txt"))))

    def _content_of(self, text: str) -> str:
        """Return a digest of the workspace's file that an attribute names, such as a patch, or else nothing."""
        parts = _LABEL.match(text)
        assert parts
        is_own = self._repositories.get(parts["repository"] or "") is self._repositories[""]
        file = self._workspace / (parts["package"] or "") / parts["file"]
        return file_sha256(file) if is_own and ":" in text and os.path.isfile(file) else ""

    def _load(self, files: _Files, package: str, label: str) -> Mapping[str, object]:
        """Return the symbols of the file with a label, which is written in this package of the repository `files`."""
        parts = _LABEL.match(label)
        assert parts  # Every part of the pattern is optional.
        if (repository := parts["repository"]) is not None:
            if repository not in self._repositories:
                self._loaded.add(repository)
                return {}
            files = self._repositories[repository]
        if parts["package"] is not None:
            package = parts["package"]
        name = str(PurePosixPath(package, parts["file"]))
        if (files, name) not in self._modules:
            self._modules[files, name] = {}  # This ends a cycle of loads.
            self._modules[files, name] = self._interpreter.run(files(name), name, partial(self._load, files, package))
        return self._modules[files, name]

    def _add_rule(self, attributes: Mapping[str, object]) -> None:
        name = attributes.get("name")
        if not isinstance(name, str):
            return
        texts = {key: tuple(_strings(value)) for key, value in attributes.items()}
        parts = [(key, list(_leaves(value))) for key, value in sorted(attributes.items())]
        contents = [self._content_of(text) for key in sorted(texts) for text in texts[key]]
        self._definitions[name] = digest(self._definitions.get(name), *parts, *contents)

        for key, value in attributes.items():
            # rules_closure's filegroup_external has several files, each under its checksum.
            if key.startswith("sha256_urls") and isinstance(value, dict):
                for sha256, mirrors in value.items():
                    checksum = parse_checksum("".join(_strings(sha256)), "")
                    self._downloads.append(Download(name, tuple(_strings(mirrors)), checksum))
            elif key == "remote_patches" and isinstance(value, dict):
                for url, integrity in value.items():
                    checksum = parse_checksum("", "".join(_strings(integrity)))
                    self._downloads.append(Download(name, tuple(_strings(url)), checksum))
        for key, checksum_key in _ADDRESSES.items():
            if urls := texts.get(key):
                sha256, integrity = ("".join(texts.get(attribute, ())) for attribute in (checksum_key, "integrity"))
                download = Download(name, urls, parse_checksum(sha256, integrity))
                self._downloads.append(download)
                if self._bundle and (file := self._bundle.find(download)):
                    top = "".join(texts.get("strip_prefix", ()))
                    self._repositories.setdefault(name, _files_in_archive(self._bundle.folder / file.name, top))
                return
        for key in _LOCAL_PATHS:
            for path in texts.get(key, ()):
                self._repositories[name] = _files_in(self._workspace / path)


def _files_in(folder: Path) -> _Files:
    return lambda name: read_text(folder / name)


def _files_in_archive(archive: Path, top: str) -> _Files:
    contents = cache(partial(_starlark_files, archive))  # Most archives are never loaded from.
    return lambda name: contents().get(PurePosixPath(top, name), b"").decode(errors="replace")


def _starlark_files(archive: Path) -> dict[PurePosixPath, bytes]:
    files = {}
    with log.ignoring(tarfile.TarError, zipfile.BadZipFile, EOFError, OSError, doing=f"reading {archive}"):
        if not tarfile.is_tarfile(archive):
            with zipfile.ZipFile(archive) as zip_file:
                names = [name for name in zip_file.namelist() if name.endswith(".bzl")]
                return {PurePosixPath(name): zip_file.read(name) for name in names}
        with tarfile.open(archive) as tar_file:
            for member in tar_file:
                if member.isfile() and member.name.endswith(".bzl") and (content := tar_file.extractfile(member)):
                    files[PurePosixPath(member.name)] = content.read()
    return files


def _leaves(value: object, depth: int = 0) -> Iterator[object]:
    """Yield the known strings and numbers in an attribute. The limit is for a list that contains itself."""
    if isinstance(value, str | int):
        yield value
    elif isinstance(value, dict | list | tuple) and depth < 4:
        for item in value.items() if isinstance(value, dict) else value:
            yield from _leaves(item, depth + 1)


def _strings(value: object) -> Iterator[str]:
    """Yield the known strings of an attribute."""
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, str) and item:
            yield item
