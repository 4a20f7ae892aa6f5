"""What the user is told about an op project before its build: what was inferred, left out, adapted and skipped."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kitlock.model.plan import Plan
from kitlock.model.profile import Profile
from kitlock.projects.op.library import OpLibrary
from kitlock.projects.op.tree import Skip, Tree, empty_submodules
from kitlock.sources.port.results import Porting

if TYPE_CHECKING:
    from kitlock.projects.op.infer.libraries import Inference
    from kitlock.projects.op.infer.loads import LoadCall

_MAX_NAMES = 4


def _list_paths(paths: Sequence[Path], root: Path) -> str:
    """Return the names of a few paths, and how many more there are."""
    names = [os.path.relpath(path, root) for path in paths]
    if len(names) > _MAX_NAMES + 1:
        return f"{', '.join(names[:_MAX_NAMES])} and {len(names) - _MAX_NAMES} more"
    return ", ".join(names)


def inference_notes(inference: Inference) -> Iterator[str]:
    """Yield a note for each inferred choice that the user may want to overrule."""
    root = inference.tree.root
    if len(inference.libraries) > 1:
        names = ", ".join(str(library.settings.name) for library in inference.libraries)
        yield f"found {len(inference.libraries)} op libraries: {names}; `kitlock init` writes down their settings"
    for library in inference.libraries:
        defines = (*library.settings.defines, *library.settings.gpu_defines)
        if library.build_file and defines:
            source = os.path.relpath(library.build_file, root)
            yield f"{library.settings.name} is compiled with {', '.join(defines)}, as in {source}"
    for reason, paths in inference.left_out.items():
        yield f"left out {reason.value}: {_list_paths(paths, root)}"
    if inference.undecided_macros:
        yield (
            f"the project's own build chooses whether to define {', '.join(inference.undecided_macros)}; "
            "kitlock defines only what 'defines' in kitlock.toml adds"
        )


def skipped_folder_notes(libraries: Sequence[OpLibrary], root: Path) -> Iterator[str]:
    """Yield a note for each kind of folder that was not searched. One that gave a source anyway gets none."""
    skipped: dict[Path, Skip] = {}
    for library in libraries:
        skipped |= library.skipped
    folders = set(skipped)
    for library in libraries:
        for source_folder in {source.parent for source in library.sources}:
            folders -= {source_folder, *source_folder.parents}
    for reason in Skip:
        if paths := sorted(folder for folder in folders if skipped[folder] is reason):
            yield f"{reason.value} are not searched for sources: {_list_paths(paths, root)}"


def submodule_warnings(root: Path) -> Iterator[str]:
    if empty := empty_submodules(root):
        yield f"submodules are not checked out: {_list_paths(empty, root)}; `git submodule update --init` gets them"


def porting_notes(porting: Porting, plan: Plan) -> Iterator[str]:
    """Yield one note on how much was ported, if anything was."""
    places = sum(ported.places for ported in porting.files.values())
    if places:
        labels = [install.label for kind, install in plan.selected.items() if kind in ("tensorflow", "cuda")]
        yield (
            f"adapted {_pluralise(places, 'place')} in {_pluralise(len(porting.files), 'file')} "
            f"to {' and '.join(labels)}, without editing them; `kitlock port` shows the changes"
        )


def _pluralise(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def calls_that_load(libraries: Sequence[OpLibrary], inference: Inference | None, root: Path) -> list[LoadCall]:
    """Return the calls in the project's Python that load its libraries."""
    calls: list[LoadCall] = []
    if inference:
        for inferred in inference.libraries:
            calls += inferred.loads
        return calls
    file_names: set[str] = set()
    for library in libraries:
        file_names.update(os.path.basename(output) for output in library.settings.output)
    if not file_names:
        return []
    from kitlock.projects.op.infer.loads import find_loads
    from kitlock.projects.op.infer.python_modules import PythonModules

    calls = find_loads(PythonModules(Tree.walk(root).python), root)
    return [call for call in calls if call.name in file_names]


def load_warnings(loads: Sequence[LoadCall], root: Path, plan: Plan) -> Iterator[str]:
    """Yield a warning for whatever will keep the Python that makes these calls from using the libraries."""
    if not loads:
        return
    from kitlock.projects.op.infer.files import UNKNOWN
    from kitlock.projects.op.wrappers import import_problems

    for load in loads:
        where = f"{os.path.relpath(load.wrapper.path, root)}:{load.line}"
        if load.outside:
            yield f"{where} loads {load.outside}, outside the project; point it at the built library"
        elif load.is_bare:
            yield f"{where} loads {load.name} with no folder, which works only with that folder on LD_LIBRARY_PATH"
        elif not load.is_named:
            pattern = load.name.replace(UNKNOWN, "*")
            yield f"{where} works out its library's name ({pattern}) as it runs; point it at the built library"
    for wrapper in dict.fromkeys(load.wrapper for load in loads):
        if problems := import_problems(wrapper, root, plan):
            yield f"a wrapper cannot be imported: {'; '.join(problems[:_MAX_NAMES])}"


def profile_notes(profile: Profile) -> list[str]:
    if "address" not in profile.sanitizers:
        return []
    return ["Python has to start with AddressSanitizer's runtime to load this build: kitlock run -- python ..."]
