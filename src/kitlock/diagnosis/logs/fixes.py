"""Turning a match into a diagnostic, with a command for this machine and advice for any other."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from kitlock.diagnosis.logs.matching import Match
from kitlock.knowledge.jobs import BYTES_PER_JOB_ON_RETRY
from kitlock.knowledge.schema import Template
from kitlock.knowledge.signatures import VOCABULARY, Signature, causes
from kitlock.model.command_line import kitlock_argv
from kitlock.model.diagnostic import Advice, Command, Diagnostic, Rebuild, Suggestion
from kitlock.model.errors import InputError
from kitlock.model.gpu import GpuArch
from kitlock.model.install import Host, Install, Kind, components_named_in
from kitlock.model.options import Options
from kitlock.model.request import RequiredTool
from kitlock.model.version import Version, VersionRange
from kitlock.util.log import Logger

log = Logger(__name__)

#: Anything but what names, versions and paths are made of. A shell or a renderer might act on it.
_UNSAFE_CHARACTER = re.compile(r"[^A-Za-z0-9_.+/@:=, -]")
_MAX_CAPTURE_LENGTH = 160
_CUDA_VERSION_IN_PATH = re.compile(r"(?i)cuda[-/\\]v?(\d{1,2}\.\d)\b")
#: TensorFlow's find_cuda_config.py lists the folders that it searched, one quoted on each line.
_SEARCHED_FOLDERS = re.compile(r"of:\s((?:[^\n']*'[^\n']*'\s*\n)+)")


class FixContext(Protocol):
    """The machine and the project that a fix is for. Each answer may cost a scan, so it is asked only when needed."""

    #: True if the log is of kitlock's own build, which would only fail again.
    has_just_built: bool

    def host(self) -> Host: ...
    def installs(self, kind: Kind) -> tuple[Install, ...]: ...
    def folder(self, logged: str) -> Path | None: ...
    def is_op_build(self) -> bool: ...
    def is_own_build(self) -> bool: ...
    def tensorflow_checkout(self) -> Path | None: ...
    def takes_jobs(self) -> bool: ...
    def remedy(self, need: RequiredTool) -> Suggestion | None: ...


def to_diagnostic(match: Match, context: FixContext) -> Diagnostic:
    """Return the diagnostic for a match: its cause in words, a command if one helps here, and general advice."""
    if match.signature.cause == "cuda-not-found" and "header" in match.captures:
        match = _refine_missing_cuda_header(match, context)
    signature = match.signature
    cause = causes()[signature.cause]

    suggestions: list[Suggestion] = []
    command = _suggest_command(match, context)
    if command:
        suggestions.append(command)
    own_advice = cause.own_advice if context.is_own_build() else None
    advice = signature.advice or own_advice or cause.advice
    if cause.op_advice and context.is_op_build():
        advice = cause.op_advice
    suggestions.append(Advice(_fill(advice, match)))

    return Diagnostic(
        code=signature.cause,
        summary=_fill(signature.summary or cause.summary, match),
        suggestions=tuple(suggestions),
        evidence=match.text,
        line=match.line,
        source=signature.source,
    )


class _Capture(str):
    """Captured text in a template, where `{file:a library}` gives the words after the colon if it is empty."""

    def __format__(self, default: str) -> str:
        return str(self) or default


def _fill(template: Template, match: Match) -> str:
    captures = {name: _Capture(_safe_capture(match, name)) for name in VOCABULARY.facts}
    # A placeholder that stays empty leaves a space too many.
    return " ".join(template.fill(captures).split())


def _safe_capture(match: Match, name: str) -> str:
    """Return a named group of a match, made safe to print and to paste. It is empty if nothing was captured."""
    text = match.captures.get(name, "").replace("\\", "/")
    text = _UNSAFE_CHARACTER.sub("", text)
    return text[:_MAX_CAPTURE_LENGTH].rstrip(".,: ")


def _suggest_command(match: Match, context: FixContext) -> Suggestion | None:
    signature = match.signature
    cause = causes()[signature.cause]
    if signature.cured_by and not context.is_op_build() and not context.is_own_build():
        return _suggest_cure(signature, context)
    kind = signature.kind or cause.kind
    if kind == "tensorflow" and context.is_own_build() and not signature.wants:
        return None  # The build was given a TensorFlow, and would miss another one too.
    if kind:
        return context.remedy(_required_tool(match, kind, replaces=cause.replaces))
    if signature.cause == "out-of-memory":
        return _suggest_fewer_jobs(context)
    if cause.rebuild and not context.has_just_built:
        return Rebuild(cause.rebuild)
    return None


def _suggest_cure(signature: Signature, context: FixContext) -> Suggestion | None:
    """Return the command that cures a known break. After kitlock's own build, a flag has been tried already."""
    if signature.cured_by == "flag":
        return None if context.has_just_built else Rebuild("adds the flags that this compiler needs")
    checkout = context.tensorflow_checkout()
    if checkout is None:
        return None
    return Command(tuple(kitlock_argv("port", Options(), checkout, ["--write"])), "makes the edit")


def _required_tool(match: Match, kind: Kind, *, replaces: bool) -> RequiredTool:
    """Return what the log tells about the install that would cure the failure. It may tell little, or nonsense."""
    versions = None
    if match.signature.wants:
        with log.ignoring(InputError, doing=f"reading the versions that line {match.line} asks for"):
            versions = VersionRange.parse(_fill(match.signature.wants, match))
    arch = None
    if "arch" in match.captures:
        with log.ignoring(InputError, doing=f"reading the GPU architecture in line {match.line}"):
            arch = GpuArch.parse(_safe_capture(match, "arch"))
    toolkit = _CUDA_VERSION_IN_PATH.search(match.text) or _CUDA_VERSION_IN_PATH.search(match.before)
    cuda = Version.find(toolkit[1]) if toolkit else None
    components = components_named_in(match.text) if match.signature.cause == "cuda-component-missing" else frozenset()
    return RequiredTool(kind=kind, versions=versions, cuda=cuda, arch=arch, components=components, replaces=replaces)


def _suggest_fewer_jobs(context: FixContext) -> Rebuild:
    why = f"at most half of the cores here, and {BYTES_PER_JOB_ON_RETRY >> 30} GiB for each job"
    if not context.takes_jobs():
        return Rebuild(why)
    host = context.host()
    jobs_in_memory = (host.memory_bytes or 0) // BYTES_PER_JOB_ON_RETRY
    half_of_cores = (host.cores or 0) // 2
    jobs = max(1, min(jobs_in_memory, half_of_cores))
    return Rebuild(why, arguments=("-j", str(jobs)))


def _refine_missing_cuda_header(match: Match, context: FixContext) -> Match:
    """Tell apart three faults that have one message: a wrong version, an unknown layout, and no toolkit at all."""
    wanted = Version.find(match.captures.get("version", ""))
    listing = _SEARCHED_FOLDERS.search(match.after + "\n")
    if wanted is None or listing is None:
        return match
    searched = re.findall(r"'([^\n']*)'", listing[1])

    found = _cuda_versions_installed_in(searched, context)
    if any(version.agrees_with(wanted) for version in found):
        summary = "CUDA {version} is there, but keeps cuda.h where the script does not look, as conda's layout does"
        return _with_cause(match, "cuda-not-found", summary, wants="{version}")

    for folder in searched:
        found += [Version.parse(text) for text in _CUDA_VERSION_IN_PATH.findall(folder)]
    if not found or any(version.agrees_with(wanted) for version in found):
        return match
    summary = f"the build asks for CUDA {{version}}, but the folders that it searched hold CUDA {found[0]}"
    return _with_cause(match, "cuda-version-mismatch", summary, wants=f"{{version}}|{found[0].truncate(2)}")


def _cuda_versions_installed_in(logged_folders: list[str], context: FixContext) -> list[Version]:
    folders = [context.folder(logged) for logged in logged_folders]
    # The log can be taken for this machine's only if every folder is here.
    if not all(folders):
        return []
    return [cuda.version for cuda in context.installs("cuda") if cuda.version and cuda.path in folders]


def _with_cause(match: Match, cause: str, summary: str, wants: str) -> Match:
    signature = replace(match.signature, cause=cause, summary=Template(summary), wants=Template(wants))
    return replace(match, signature=signature)
