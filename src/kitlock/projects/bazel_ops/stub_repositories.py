"""Small local repositories that replace those which Bazel would download without need."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from kitlock.knowledge.bazel import StubName, needs_platforms_restored, stub_names
from kitlock.model.downloads import Bundle
from kitlock.model.plan import Plan
from kitlock.model.version import Version
from kitlock.projects.bazel_ops.repository import PUBLIC_PACKAGE, Repository, call_rule
from kitlock.projects.bazel_ops.workspace_info import WorkspaceInfo
from kitlock.projects.support.bazel.launch import bazel_version
from kitlock.util.log import Logger

log = Logger(__name__)

#: The repositories that Bazel has built in, and those that kitlock overrides.
_LOCAL_REPOSITORIES = {"bazel_tools", "platforms", "local_config_tf", "local_config_cuda", "cub_archive"}
_CC_RULES = (
    "cc_binary",
    "cc_import",
    "cc_library",
    "cc_test",
    "cc_toolchain",
    "cc_toolchain_suite",
    "cc_proto_library",
)
_JAVA_RULES = ("java_binary", "java_import", "java_library", "java_runtime", "java_test", "java_toolchain")
_PYTHON_RULES = ("py_binary", "py_library", "py_runtime", "py_runtime_pair", "py_test")
_COVERAGE_TOOLS = ("coverage_report_generator", "lcov_merger")
#: The values that `@bazel_tools//platforms` had, by their package in `@platforms`.
_OLD_PLATFORMS = {
    "os": ("linux", "osx", "windows", "freebsd", "android", "ios"),
    "cpu": ("x86_64", "aarch64", "arm", "ppc"),
}


def _native_wrappers(rules: Iterable[str]) -> str:
    """Return a .bzl file whose macros call Bazel's built-in rules of the same names."""
    return "".join(f"def {rule}(**arguments):\n    native.{rule}(**arguments)\n\n" for rule in rules)


def _empty_functions(names: Iterable[str]) -> str:
    """Return a .bzl file whose functions do nothing."""
    return "".join(f"def {name}(*_positional, **_named):\n    pass\n\n" for name in sorted(names))


def _coverage_build_file() -> str:
    rules = [call_rule("sh_binary", name=name, srcs=["none.sh"]) for name in _COVERAGE_TOOLS]
    return PUBLIC_PACKAGE + "".join(rules)


STUB_FILES: dict[StubName, dict[str, str]] = {
    "rules_cc": {
        "cc/defs.bzl": _native_wrappers(_CC_RULES),
        **{f"cc/{rule}.bzl": _native_wrappers([rule]) for rule in _CC_RULES},
    },
    "rules_java": {"java/defs.bzl": _native_wrappers(_JAVA_RULES)},
    "rules_python": {"python/defs.bzl": _native_wrappers(_PYTHON_RULES)},
    "remote_coverage_tools": {
        "BUILD": _coverage_build_file(),
        "none.sh": "#!/bin/sh\necho 'kitlock leaves out the coverage tools, which are a download' >&2\nexit 1\n",
    },
    "bazel_skylib": {"bzl_library.bzl": _empty_functions(["bzl_library"])},
}


def stub_repositories(
    workspace: WorkspaceInfo, plan: Plan, offline: bool, bundle: Bundle | None = None
) -> list[Repository]:
    """Return the stubs that are safe for a workspace. Offline, a stub that may not be enough is better than none."""
    stubs = []
    downloads = workspace.downloaded_repositories() - _LOCAL_REPOSITORIES
    if tensorflow_stub := _tensorflow_source_stub(workspace):
        stubs.append(tensorflow_stub)
        downloads.discard(tensorflow_stub.name)

    if downloads and not offline and bundle is None:
        log.debug("Bazel's own rules are not stubbed, since %s may need the real ones", ", ".join(sorted(downloads)))
    else:
        bundled = {file.repository for file in bundle.files} if bundle else set()
        stubs += [stub for stub in _rule_stubs(workspace, bazel_version(plan), offline) if stub.name not in bundled]

    bazel = plan.selected.get("bazel")
    if bazel and bazel.main_file and needs_platforms_restored(bazel.version, workspace.tags()):
        stubs.append(_bazel_tools_with_platforms(bazel.main_file, bazel.version))
    return stubs


def _tensorflow_source_stub(workspace: WorkspaceInfo) -> Repository | None:
    """Return a stub of TensorFlow's source, if it is downloaded only to define repositories that no target uses."""
    loaded = workspace.loaded_symbols("org_tensorflow")
    if not loaded or not all(re.fullmatch(r"tensorflow:workspace[0-9]?\.bzl", label) for label in loaded):
        return None
    for name in sorted(workspace.used_repositories() - _LOCAL_REPOSITORIES - STUB_FILES.keys()):
        # A repository that WORKSPACE does not declare is presumably one that TensorFlow defines.
        if name == "org_tensorflow" or not workspace.declares(name):
            log.debug("TensorFlow's source has to be downloaded, since a target uses @%s", name)
            return None
    files = {_label_to_path(label): _empty_functions(symbols) for label, symbols in loaded.items()}
    return _stub("org_tensorflow", files)


def _rule_stubs(workspace: WorkspaceInfo, bazel: Version | None, offline: bool) -> list[Repository]:
    """Return stubs of the repositories that Bazel downloads for its own rules."""
    stubs = []
    for name in stub_names(bazel):
        used_files = {_label_to_path(label) for label in workspace.used_labels(name)}
        missing_files = used_files - STUB_FILES[name].keys()
        if workspace.declares(name):
            log.debug("@%s is not stubbed, since the workspace declares it", name)
        elif missing_files and not offline:
            log.debug("@%s is not stubbed, since the workspace uses its %s", name, min(missing_files))
        else:
            stubs.append(_stub(name, STUB_FILES[name]))
    return stubs


def _stub(name: str, files: Mapping[str, str]) -> Repository:
    """Return a repository of these files, in which each file's folder is a package."""
    build_files = {str(Path(path).with_name("BUILD")): "" for path in files}
    return Repository(name, {**build_files, **files})


def _label_to_path(label: str) -> str:
    return label.replace(":", "/").lstrip("/")


def _bazel_tools_with_platforms(binary: Path, version: Version | None) -> Repository:
    """Return a copy of Bazel's own `@bazel_tools`, with the `platforms` package that it used to have."""
    build_file = f"# For Bazel {version}.\n{PUBLIC_PACKAGE}"
    for package, names in _OLD_PLATFORMS.items():
        for name in names:
            build_file += call_rule("alias", name=name, actual=f"@platforms//{package}:{name}")
    return Repository("bazel_tools", {"platforms/BUILD": build_file}, base=(binary, "embedded_tools/"))
