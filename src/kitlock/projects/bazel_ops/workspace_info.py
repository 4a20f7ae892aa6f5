"""What a Bazel workspace uses, as read from its WORKSPACE, BUILD and .bzl files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kitlock.knowledge.bazel import WorkspaceTag
from kitlock.model.errors import InputError
from kitlock.projects.op.sources import is_gpu_source
from kitlock.projects.support.bazel import WORKSPACE_FILES
from kitlock.util.fs import read_text
from kitlock.util.log import Logger

log = Logger(__name__)

MAX_FOLDERS = 20_000
_BUILD_FILES = ("BUILD", "BUILD.bazel")
_SOURCE_SUFFIXES = (".cc", ".cpp", ".cxx", ".cu", ".h", ".hpp", ".cuh")
_REPLACED_REPOSITORY = re.compile(r"local_config_(tf|cuda)\b")
_EXTERNAL_LABEL = re.compile(r"""["']@(\w[\w.-]*)(?://([^"'\s]*))?["']""")
_NAME_ARGUMENT = r"""\bname\s*=\s*["']"""
#: A folder with one of these files holds the repository rules and crosstools that kitlock replaces.
_REPLACED_RULE_FILE = re.compile(r"(cuda|tf)_configure\.bzl|CROSSTOOL.*|cc_toolchain_config\.bzl(\.tpl)?")
#: A folder with one of these is a Python environment or another workspace.
_OTHER_TREE_MARKERS = frozenset(("pyvenv.cfg", "conda-meta", *WORKSPACE_FILES))


@dataclass(frozen=True)
class WorkspaceInfo:
    """The files of a Bazel workspace, and the external repositories that they refer to."""

    root: Path
    #: The WORKSPACE file, without its comments.
    workspace_text: str
    #: The text of each BUILD and .bzl file, without its comments.
    build_files: Mapping[Path, str]
    #: The C++ and CUDA files.
    sources: tuple[Path, ...]

    @classmethod
    def read(cls, root: Path) -> WorkspaceInfo | None:
        """Read a folder. Return None unless it is a workspace that uses `@local_config_tf` or `@local_config_cuda`."""
        workspace_files = [root / name for name in WORKSPACE_FILES if (root / name).is_file()]
        if not workspace_files:
            return None
        build_files = {}
        sources = []
        for path in _walk(root):
            if path.name in _BUILD_FILES or path.suffix == ".bzl":
                build_files[path] = _read_starlark(path)
            elif path.name.endswith(_SOURCE_SUFFIXES):
                sources.append(path)
        workspace = cls(root, _read_starlark(workspace_files[0]), build_files, tuple(sources))
        if not workspace._uses_replaced_repository():
            log.debug("%s is a Bazel workspace, but builds nothing against @local_config_tf or _cuda", root)
            return None
        return workspace

    def _uses_replaced_repository(self) -> bool:
        if any(_REPLACED_REPOSITORY.search(text) for text in self.build_files.values()):
            return True
        # A workspace that downloads TensorFlow's source declares local_config_cuda only for that source.
        if "org_tensorflow" in self.downloaded_repositories() and "local_config_tf" not in self.workspace_text:
            return False
        return _REPLACED_REPOSITORY.search(self.workspace_text) is not None

    @cached_property
    def _labels_by_repository(self) -> dict[str, set[str]]:
        labels: dict[str, set[str]] = {}
        for text in self.build_files.values():
            for repository, label in _EXTERNAL_LABEL.findall(text):
                labels.setdefault(repository, set()).add(label)
        return labels

    def used_repositories(self) -> set[str]:
        """Return the external repositories that the build files refer to."""
        return set(self._labels_by_repository)

    def used_labels(self, repository: str) -> set[str]:
        """Return the labels in one repository that the build files refer to, as in `cuda:cublas`."""
        return set(self._labels_by_repository.get(repository, ()))

    def downloaded_repositories(self) -> set[str]:
        """Return the repositories that the WORKSPACE file itself downloads."""
        names = set()
        for arguments in re.findall(r"\b\w*(?:http_\w+|git_repository)\s*[(,]([^)]*)", self.workspace_text):
            if match := re.search(rf"""{_NAME_ARGUMENT}([^"']+)""", arguments):
                names.add(match[1])
        return names

    def loaded_symbols(self, repository: str) -> dict[str, set[str]]:
        """Return the symbols that the WORKSPACE file loads from a repository, by the label of their file."""
        loads = re.findall(rf"""\bload\(\s*["']@{repository}//([^"']+)["']([^)]*)""", self.workspace_text)
        symbols: dict[str, set[str]] = {}
        for label, arguments in loads:
            symbols.setdefault(label, set()).update(re.findall(r"""["'](\w+)["']""", arguments))
        return symbols

    def declares(self, repository: str) -> bool:
        """Whether the WORKSPACE file itself defines a repository."""
        return _has_rule_named(repository, self.workspace_text)

    def has_root_target(self, name: str) -> bool:
        return any(_has_rule_named(name, self.build_files.get(self.root / file, "")) for file in _BUILD_FILES)

    def uses_cudnn(self) -> bool:
        return any(label.startswith("cuda:cudnn") for label in self.used_labels("local_config_cuda"))

    def first_gpu_source(self) -> Path | None:
        for source in self.sources:
            if is_gpu_source(source):
                return source
        return None

    def tags(self) -> set[WorkspaceTag]:
        """Return the tags by which the rows of `bazel.toml` tell workspaces apart."""
        tags: set[WorkspaceTag] = set()
        if "bazel_dep" in read_text(self.root / "MODULE.bazel"):
            tags.add("modules")
        if any(label.startswith("platforms") for label in self.used_labels("bazel_tools")):
            tags.add("old-platforms")
        return tags


def _has_rule_named(name: str, starlark: str) -> bool:
    return re.search(rf"""{_NAME_ARGUMENT}{re.escape(name)}["']""", starlark) is not None


def _read_starlark(path: Path) -> str:
    """Return a file's text without its comments."""
    return re.sub(r"(?m)(^|\s)#.*", "", read_text(path))


def _walk(root: Path) -> Iterator[Path]:
    """Yield the files that Bazel would build from, in a fixed order."""
    ignored = {root / line.strip() for line in read_text(root / ".bazelignore").splitlines() if line.strip()}
    for count, (path, children, files) in enumerate(os.walk(root)):
        if count >= MAX_FOLDERS:
            raise InputError(
                f"{root} has more than {MAX_FOLDERS} folders", hint="list those that Bazel can skip in .bazelignore"
            )
        folder = Path(path)
        is_other_tree = folder != root and not _OTHER_TREE_MARKERS.isdisjoint([*children, *files])
        if folder in ignored or is_other_tree:
            log.debug("skipping %s: it is in .bazelignore, another workspace or a Python environment", folder)
            children.clear()
            continue
        children[:] = sorted(child for child in children if not child.startswith("."))
        if folder != root and any(_REPLACED_RULE_FILE.fullmatch(file) for file in files):
            log.debug("skipping %s: it holds repository rules that kitlock replaces", folder)
            children[:] = [child for child in children if child not in ("cuda", "crosstool")]
            continue
        for file in sorted(files):
            yield folder / file
