"""What a project asks to have written and run, and what comes of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from kitlock.model.errors import BuildError
from kitlock.model.gpu import GpuArch
from kitlock.model.libraries import LibraryPrefix
from kitlock.model.plan import Plan

if TYPE_CHECKING:
    from kitlock.model.diagnostic import Diagnostic
    from kitlock.model.downloads import Fetch
    from kitlock.model.preflight import Preflight


@dataclass(frozen=True, kw_only=True)
class Step:
    """One program to run."""

    title: str
    argv: tuple[str, ...]
    cwd: Path
    #: The program's whole environment.
    environ: Mapping[str, str]
    #: Folders whose warnings are kept out of sight. The log has them.
    system_paths: tuple[str, ...] = ()
    #: Paths of links and copies in the output, and the user's own paths to show instead.
    real_names: Mapping[str, str] = field(default_factory=dict)
    #: True to show only a failure's first error, and one warning of each kind. It suits a compiler's own output.
    is_brief: bool = False


@dataclass(frozen=True, kw_only=True)
class GeneratedFiles:
    """Generated files by their text, and symbolic links by their targets."""

    files: Mapping[Path, str] = field(default_factory=dict)
    links: Mapping[Path, Path] = field(default_factory=dict)
    #: Folders that start as a copy of a folder in a zip file.
    unpacked: Mapping[Path, tuple[Path, str]] = field(default_factory=dict)
    #: Folders that are a copy of another, with its files' dates.
    copied: Mapping[Path, Path] = field(default_factory=dict)
    #: Files, links and folders that an earlier run made, and that have to go.
    removed: tuple[Path, ...] = ()

    @classmethod
    def joined(cls, parts: Iterable[GeneratedFiles]) -> GeneratedFiles:
        """The files of all the parts. Where two have the same path, the later one wins."""
        files: dict[Path, str] = {}
        links: dict[Path, Path] = {}
        unpacked: dict[Path, tuple[Path, str]] = {}
        copied: dict[Path, Path] = {}
        removed: list[Path] = []
        for part in parts:
            files.update(part.files)
            links.update(part.links)
            unpacked.update(part.unpacked)
            copied.update(part.copied)
            removed += part.removed
        return cls(files=files, links=links, unpacked=unpacked, copied=copied, removed=tuple(removed))


@dataclass(frozen=True, kw_only=True)
class Script:
    """A project's own configure script."""

    step: Step
    #: The file that it has to write afresh.
    writes: Path
    #: What else it may change. A failure puts all of them back.
    touches: tuple[Path, ...]
    #: Takes the file's text and the script's output. Raises BuildError, or returns warnings.
    read_back: Callable[[str, str], list[str]]
    #: Added to the file. It differs whenever the script would have to run again.
    appendix: str
    #: The text that some of `touches` are given before it starts.
    resets: Mapping[Path, str] = field(default_factory=dict)
    #: True if something else that it did has been undone since, so that it has to run whatever its file says.
    is_undone: bool = False


@dataclass(frozen=True)
class SharedLibrary:
    """An op library that has to load, and to hold code for these architectures."""

    path: Path
    gpu_archs: tuple[GpuArch, ...] = ()
    #: The places that get a link to it once it has loaded. The result names the first.
    outputs: tuple[Path, ...] = ()
    #: Those of the outputs that hold somebody else's file, which the user has asked to replace.
    replaces: frozenset[Path] = frozenset()
    warnings: tuple[str, ...] = ()

    @property
    def reported_path(self) -> Path:
        return self.outputs[0] if self.outputs else self.path


@dataclass(frozen=True)
class Query:
    """Op libraries whose paths only the build tool knows. `step` asks it, and `read` parses the answer."""

    step: Step
    read: Callable[[str], tuple[Path, ...]]


@dataclass(frozen=True)
class Search:
    """Op libraries whose paths are known only once the steps have run. `find` looks for them."""

    find: Callable[[], tuple[SharedLibrary, ...]]


@dataclass(frozen=True)
class Glob:
    """Files that the build's own tests have tried, so that they only have to exist."""

    folder: Path
    pattern: str


@dataclass(frozen=True, kw_only=True)
class Wheel:
    """A wheel that the build leaves in `folder`, and that has to import."""

    folder: Path
    #: Its distribution, to tell it from what earlier builds left there. Empty if unknown.
    name: str = ""
    #: What to import. Empty means each of its top-level packages.
    module: str = ""
    #: True where each build writes it anew, so that an unchanged one is left over from another.
    is_remade: bool = False
    #: For a wheel of TensorFlow itself, whether it must say that it was built with CUDA.
    with_cuda: bool | None = None


#: What a build has to leave behind. `builder/verify/artifacts.py` has a verifier for each type.
Artifact = SharedLibrary | Query | Search | Wheel | Glob | LibraryPrefix


@dataclass(frozen=True)
class DriverChange:
    """One change that the compiler drivers made to a build's own commands, and the files that they made it for."""

    text: str
    files: tuple[Path, ...]


class Incremental(Protocol):
    """What an adapter keeps from one build to the next, so that the next does less."""

    def has_work(self) -> bool:
        """Whether the steps have to run. If not, the artifacts are only verified."""

    def start(self) -> None:
        """Called just before the steps."""

    def record(self) -> None:
        """Called as soon as the steps end, also after a failure, but not after an interrupt. It may run in a thread."""

    def changed_inputs(self) -> list[Path]:
        """The files that went into the build, and have changed since it was planned."""

    def prepare_next_build(self) -> None:
        """Called once the build has succeeded. It may start work in the background."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that a project wants done with a plan."""

    variables: Mapping[str, str]
    #: Variables of the user's that would work against these.
    unset: tuple[str, ...] = ()
    #: A POSIX shell command that builds without kitlock.
    command: str
    #: The project's generated configuration.
    layout: GeneratedFiles = GeneratedFiles()
    #: Files and links that the configuration relies on, and that are of no interest in themselves.
    support: GeneratedFiles = GeneratedFiles()
    #: What the variables and the command rely on in kitlock's cache.
    cached: GeneratedFiles = GeneratedFiles()
    script: Script | None = None
    preflight: Preflight | None = None
    steps: tuple[Step, ...]
    #: None where Bazel is not started directly.
    fetch: Fetch | None = None
    #: Verified in this order.
    artifacts: tuple[Artifact, ...] = ()
    #: The outputs of earlier builds that this one does not make. They go once it has succeeded.
    obsolete: tuple[Path, ...] = ()
    #: What the project's own tools leave among its sources, as paths or glob patterns. They are not for committing.
    byproducts: tuple[Path, ...] = ()
    #: None where the steps always run.
    incremental: Incremental | None = None
    #: What is certain to stop the steps. The preflight asks once the files are written, if there is work to do.
    obstacles: Callable[[], Iterable[Diagnostic]] = tuple
    #: Notes on how the build went. It is asked only when the steps have run and succeeded.
    advice: Callable[[], Iterable[str]] = tuple
    #: Further variables for the Python that loads the artifacts.
    loading_variables: Mapping[str, str] = field(default_factory=dict)
    #: What the compiler drivers have changed. It is asked when the steps end, even after a failure.
    changes: Callable[[], tuple[DriverChange, ...]] = tuple
    #: The adapter's own account of a failed step or verification. It leads the error's `findings`.
    diagnose: Callable[[BuildError], Iterable[Diagnostic]] | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def libraries(self) -> tuple[SharedLibrary, ...]:
        """The artifacts whose paths are known before the build."""
        return tuple(artifact for artifact in self.artifacts if isinstance(artifact, SharedLibrary))

    @property
    def prefixes(self) -> tuple[Path, ...]:
        """The folders in which a library is installed."""
        return tuple(artifact.folder for artifact in self.artifacts if isinstance(artifact, LibraryPrefix))


@dataclass(frozen=True)
class Event:
    """Progress, for whoever wants to show it. `plan` comes once, with the `planned` event."""

    kind: Literal["planned", "note", "warning", "step", "progress", "output"]
    text: str = ""
    done: int = 0
    total: int = 0
    plan: Plan | None = None


Listener = Callable[[Event], None]


def ignore_event(event: Event) -> None:
    """The listener of a caller that has given none."""


@dataclass(frozen=True, kw_only=True)
class Verification:
    """What loading an artifact showed."""

    artifact: Path
    #: Each op, with the devices that it has kernels for.
    ops: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: `sm_86` for machine code, `compute_86` for PTX.
    gpu_code: tuple[str, ...] = ()
    tensorflow_version: str = ""
    #: For a prefix, what has been compiled and run against it, by target.
    programs: Mapping[str, str] | None = None
    warnings: tuple[str, ...] = ()
    #: False where it is for a processor that this machine is not, so that only its file was checked.
    was_loaded: bool = True


@dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of `configure`, `build` or `run`. After a dry run, what would have been written and run."""

    project: str
    directory: Path
    plan: Plan
    files: tuple[Path, ...]
    artifacts: tuple[Path, ...]
    commands: tuple[tuple[str, ...], ...] = ()
    proofs: tuple[Verification, ...] = ()
    log: Path | None = None
    #: What the compiler drivers changed, where the project's own build was run.
    changes: tuple[DriverChange, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Environment:
    """A plan as variables, and as a POSIX shell command that builds without kitlock."""

    plan: Plan
    variables: Mapping[str, str]
    command: str
    #: Variables that are set, and would work against these.
    unset: tuple[str, ...] = ()
