"""A project's op libraries, as the settings that would describe them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kitlock.config.settings import LibrarySettings
from kitlock.model.errors import InputError
from kitlock.projects.op.infer.build_files import BuildFiles, read_build_files
from kitlock.projects.op.infer.drafts import LibraryDraft, drafts_from_targets
from kitlock.projects.op.infer.files import path_in
from kitlock.projects.op.infer.grouping import group_into_libraries
from kitlock.projects.op.infer.loads import LoadCall, find_loads
from kitlock.projects.op.infer.members import DefinitionIndex, LibraryMembers
from kitlock.projects.op.infer.naming import library_names, library_outputs
from kitlock.projects.op.infer.options import infer_options, undecided_macros
from kitlock.projects.op.infer.python_modules import PythonModules
from kitlock.projects.op.infer.roles import Exclusion, ProjectSources
from kitlock.projects.op.sources import is_gpu_source, is_named_as_test, without_excluded
from kitlock.projects.op.tree import Tree
from kitlock.projects.support.macros import device_macros, with_defines
from kitlock.sources.includes import SourceCache
from kitlock.util.log import Logger

log = Logger(__name__)


@dataclass(frozen=True)
class InferredLibrary:
    """One library, with the evidence for it."""

    settings: LibrarySettings
    #: The calls that load it.
    loads: tuple[LoadCall, ...]
    build_file: Path | None


@dataclass(frozen=True)
class Inference:
    """All that was inferred about a project."""

    tree: Tree
    libraries: tuple[InferredLibrary, ...]
    left_out: Mapping[Exclusion, Sequence[Path]]
    #: Whether all the libraries' sources would also link as one.
    can_be_combined: bool
    #: The macros that the sources test, and that build files define only under conditions of unknown value.
    undecided_macros: tuple[str, ...]
    #: What was read on the way, so that other questions about the project need not read it again.
    build_files: BuildFiles
    sources: ProjectSources
    modules: PythonModules


def infer(root: Path, given: LibrarySettings, cache: SourceCache, default_name: str, as_one: bool) -> Inference:
    """Work out the libraries of the project at `root`, of which the user has said only `given`.

    `as_one` asks for a single library, whatever the project's Python and build files make of its ops.
    """
    tree = Tree.walk(root)
    paths = without_excluded(root, [path for path in tree.sources if not is_named_as_test(path)], given.exclude)
    modules = PythonModules(tree.python)
    build_files = read_build_files(tree, modules)
    targets = build_files.targets
    undecided = undecided_macros(targets)
    macros = with_defines(device_macros(on_gpu=True), (*given.defines, *given.gpu_defines), undefined=undecided)
    sources = ProjectSources(tree, paths, cache, macros, _given_include_dirs(given, root))

    loads = find_loads(modules, root)
    drafts = group_into_libraries(sources, drafts_from_targets(targets, sources), loads)
    if not drafts:
        drafts = [_draft_without_ops(sources, loads)]
    if as_one and len(drafts) > 1:
        log.debug("the %d libraries that were found become one, as the settings describe one", len(drafts))
        drafts = [_combine(drafts)]

    index = DefinitionIndex(sources)
    libraries = []
    used: set[Path] = set()
    for draft, name in zip(drafts, library_names(drafts, root, default_name), strict=True):
        outputs = library_outputs(draft, name, root)
        members = LibraryMembers(draft, sources, index)
        if len(drafts) == 1 and draft.target is None:
            members.add_unclaimed(takes_every_op=as_one or not outputs)
        libraries.append(_describe_library(name, draft, members, outputs, sources))
        used.update(members.paths)

    return Inference(
        tree=tree,
        libraries=tuple(libraries),
        left_out=_left_out(used, sources),
        can_be_combined=len(drafts) > 1 and not sources.have_duplicates(used),
        undecided_macros=_tested_macros(undecided & macros.undefined, used, sources),
        build_files=build_files,
        sources=sources,
        modules=modules,
    )


def _given_include_dirs(given: LibrarySettings, root: Path) -> list[Path]:
    from_flags = [flag.removeprefix("-I") for flag in given.cxx_flags if flag.startswith("-I/")]
    return [path_in(root, folder) for folder in (*given.include_dirs, *from_flags)]


def _tested_macros(macros: set[str], paths: set[Path], sources: ProjectSources) -> tuple[str, ...]:
    """Return those of the macros that a condition in these sources or their headers tests."""
    if not macros:
        return ()
    tested = set()
    for file in sources.graph.reach(paths).files:
        for directive in sources.cache[file].directives:
            if directive.name in ("if", "ifdef", "ifndef", "elif"):
                tested.update(re.findall(r"\w+", directive.argument))
    return tuple(sorted(tested & macros))


def _draft_without_ops(sources: ProjectSources, loads: Sequence[LoadCall]) -> LibraryDraft:
    """Return the library of a project in which no registration shows. It may be made in a way that is unknown here."""
    paths = [path for path in sources.paths if sources.is_ordinary(path)]
    if not paths:
        paths = [path for path in sources.paths if not sources.why_unusable(path) and not sources.is_program(path)]
    if not paths:
        kinds = ", ".join(exclusion.value for exclusion in _left_out(set(), sources))
        raise InputError(
            f"no op sources in {sources.tree.root}: it has only {kinds}",
            hint="name the folder that holds the op, or list its 'sources' in kitlock.toml",
        )
    draft = LibraryDraft()
    draft.add_sources(paths, "no source is seen to register an op, so all are taken")
    named_loads = [load for load in loads if load.is_named]
    if len({load.name for load in named_loads}) == 1:
        draft.loads = named_loads
    return draft


def _combine(drafts: Sequence[LibraryDraft]) -> LibraryDraft:
    combined = LibraryDraft()
    for draft in drafts:
        combined.sources += draft.sources
        combined.reasons |= draft.reasons
        combined.cuda_sources += draft.cuda_sources
        if combined.target is None:
            combined.target = draft.target
        elif draft.target:
            combined.target.inherit(draft.target)
    return combined


def _describe_library(
    name: str, draft: LibraryDraft, members: LibraryMembers, outputs: Sequence[Path], sources: ProjectSources
) -> InferredLibrary:
    paths = sorted(members.paths)
    cuda_sources = []
    for path in paths:
        log.debug("%s has the source %s: %s", name, path, members.reasons[path])
        if is_gpu_source(path):
            continue
        if path in draft.cuda_sources:
            log.debug("%s is compiled as CUDA, as in its build file", path)
            cuda_sources.append(path)
        elif sources.outline(path).has_cuda_syntax:
            log.debug("%s is compiled as CUDA: it defines or launches a kernel", path)
            cuda_sources.append(path)
    for path in members.cpu_only:
        log.debug("%s is only for a CPU build: a CUDA source beside it defines the same functions", path)

    relative = sources.tree.shown
    settings = infer_options(name, paths, draft.target, sources)._replace(
        name=name,
        sources=tuple(map(relative, paths)),
        output=tuple(map(relative, outputs)),
        cuda_sources=tuple(map(relative, cuda_sources)),
        gpu_exclude=tuple(map(relative, members.cpu_only)),
    )
    build_file = draft.target.build_file if draft.target else None
    return InferredLibrary(settings, tuple(draft.loads), build_file)


def _left_out(used: set[Path], sources: ProjectSources) -> dict[Exclusion, list[Path]]:
    """Return the sources that are in no library, by the reason for that."""
    by_reason: dict[Exclusion, list[Path]] = {exclusion: [] for exclusion in Exclusion}
    for path in sorted(set(sources.paths) - used):
        exclusion = sources.why_not_ordinary(path) or Exclusion.UNUSED
        by_reason[exclusion].append(path)
    by_reason[Exclusion.TEST] += [path for path in sources.tree.sources if is_named_as_test(path)]
    for exclusion, paths in by_reason.items():
        for path in paths:
            log.debug("%s is left out, with the %s", path, exclusion.value)
    return {exclusion: paths for exclusion, paths in by_reason.items() if paths}
