"""The downloads that a workspace's own files declare, found by following its WORKSPACE file without Bazel."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath

from kitlock.model.downloads import Declarations, Download, parse_checksum
from kitlock.projects.support.bazel import WORKSPACE_FILES
from kitlock.sources.starlark import Interpreter
from kitlock.util.fs import read_text
from kitlock.util.hashing import digest

_LABEL = re.compile(r"(?:@@?(?P<repository>[\w.~+-]*))?(?://(?P<package>[^:]*))?:?(?P<file>.*)")
#: The attributes that hold addresses, each with the one that holds their checksum.
_ADDRESSES = {"urls": "sha256", "url": "sha256", "jar_urls": "jar_sha256", "remote": ""}
#: The attributes that make a repository of a local folder: local_repository's, and that of TensorFlow's tf_vendored.
_LOCAL_PATHS = ("path", "relpath")


def read_declarations(workspace: Path) -> Declarations:
    """Return what a workspace declares. A repository that only another download declares is not among them."""
    return _Reader(workspace).read()


class _Reader:
    """Runs WORKSPACE and the files that it loads, and keeps what their rules say."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._interpreter = Interpreter(self._add_rule)
        #: The folder of each repository that is on this disk.
        self._roots = {"": workspace}
        self._modules: dict[Path, Mapping[str, object]] = {}
        self._downloads: list[Download] = []
        self._loaded: set[str] = set()
        self._definitions: dict[str, str] = {}

    def read(self) -> Declarations:
        name = next((name for name in WORKSPACE_FILES if (self._workspace / name).is_file()), "WORKSPACE")
        text = read_text(self._workspace / name)
        if own_name := re.search(r"""(?m)^workspace\(\s*name\s*=\s*["']([\w.-]+)""", text):
            self._roots[own_name[1]] = self._workspace
        self._interpreter.run(text, name, partial(self._load, self._workspace, ""))
        requirements = [read_text(file) for file in sorted(self._workspace.glob("requirements*.txt"))]
        return Declarations(
            downloads=tuple(dict.fromkeys(self._downloads)),
            loaded=frozenset(self._loaded),
            definitions=self._definitions,
            requirements=digest(*requirements),
        )

    def _load(self, root: Path, package: str, label: str) -> Mapping[str, object]:
        """Return the symbols of the file with a label, which is written in this package of the repository at `root`."""
        parts = _LABEL.match(label)
        assert parts  # Every part of the pattern is optional.
        if (repository := parts["repository"]) is not None:
            if repository not in self._roots:
                self._loaded.add(repository)
                return {}
            root = self._roots[repository]
        if parts["package"] is not None:
            package = parts["package"]
        file = root / PurePosixPath(package, parts["file"])
        if file not in self._modules:
            self._modules[file] = {}  # This ends a cycle of loads.
            self._modules[file] = self._interpreter.run(read_text(file), str(file), partial(self._load, root, package))
        return self._modules[file]

    def _add_rule(self, attributes: Mapping[str, object]) -> None:
        name = attributes.get("name")
        if not isinstance(name, str):
            return
        texts = {key: tuple(_strings(value)) for key, value in attributes.items()}
        self._definitions[name] = digest(self._definitions.get(name), *sorted(texts.items()))

        for key, checksum_key in _ADDRESSES.items():
            if urls := texts.get(key):
                sha256, integrity = ("".join(texts.get(attribute, ())) for attribute in (checksum_key, "integrity"))
                self._downloads.append(Download(name, urls, parse_checksum(sha256, integrity)))
                return
        for key in _LOCAL_PATHS:
            for path in texts.get(key, ()):
                self._roots[name] = self._workspace / path


def _strings(value: object) -> Iterator[str]:
    """Yield the known strings of an attribute."""
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, str) and item:
            yield item
