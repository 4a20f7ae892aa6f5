"""`load`: compile, cache and load ops in one call."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import importlib.util
import os
import re
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from kitlock.api.session import BuildSession, build_until_current
from kitlock.config.settings import LibrarySettings, Settings, library_settings
from kitlock.model.errors import BuildError, InputError
from kitlock.model.options import Options, PathArgument
from kitlock.model.profile import Profile
from kitlock.model.work import Event, Listener, Verification
from kitlock.planner.context import load_context
from kitlock.projects.op.library import OpLibrary
from kitlock.projects.op.project import OpProject
from kitlock.util import cache
from kitlock.util.fs import file_errors, stamps, write_atomically
from kitlock.util.hashing import digest
from kitlock.util.log import Logger

log = Logger(__name__)

#: The variables that sway the choice of a toolchain. Other values of them get a build of their own.
_BUILD_ENV_VARS = re.compile(
    r"CUDA(_HOME|_PATH|_ROOT|CXX)|CC|CXX|CONDA_PREFIX|LOADEDMODULES|PATH|(C|CPP|CXX|NVCC|LD)FLAGS"
)

_one_at_a_time = threading.Lock()
#: The modules that this process has loaded, by the hashes of their libraries.
_loaded_modules: dict[str, ModuleType] = {}
_loaded_ops: set[str] = set()


@file_errors()
def load(
    sources: PathArgument | Sequence[PathArgument],
    options: Options | None = None,
    *,
    defines: Sequence[str] = (),
    include_dirs: Sequence[PathArgument] = (),
    library_dirs: Sequence[PathArgument] = (),
    libraries: Sequence[str] = (),
    cxx_flags: Sequence[str] = (),
    nvcc_flags: Sequence[str] = (),
    link_flags: Sequence[str] = (),
    listener: Listener | None = None,
) -> ModuleType:
    """Build these files or folders for this interpreter's TensorFlow, and return what `tf.load_op_library` does.

    The keywords are those of an op project's settings. Nothing is written outside kitlock's cache.
    """
    options = _for_this_interpreter(options or Options())
    _require_sanitizer_runtime(options)
    paths = _absolute_paths(sources)
    for path in paths:
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or folder")
    if not paths:
        raise InputError("load() was given no source")
    settings = {
        "sources": paths,
        "include-dirs": _absolute_paths(include_dirs),
        "library-dirs": _absolute_paths(library_dirs),
        "libraries": [os.path.abspath(name) if "/" in name else name for name in _as_list(libraries)],
        "defines": _as_list(defines),
        "cxx-flags": _as_list(cxx_flags),
        "nvcc-flags": _as_list(nvcc_flags),
        "link-flags": _as_list(link_flags),
    }
    library = library_settings(settings, "load()")
    variables = sorted((name, value) for name, value in options.variables.items() if _BUILD_ENV_VARS.fullmatch(name))
    name = digest(library, replace(options, environ=None), variables)
    with _one_at_a_time:
        try:
            return _build_and_load(library, options, name, listener)
        except (OSError, BuildError) as error:
            if isinstance(error, BuildError) and all(finding.cause != "out-of-disk" for finding in error.findings):
                raise
            if listener:
                listener(Event("note", cache.substitution_note(error)))
        with cache.substitute():
            return _build_and_load(library, options, name, listener)


def _build_and_load(library: LibrarySettings, options: Options, name: str, listener: Listener | None) -> ModuleType:
    entry = cache.area_dir("loads") / name
    with cache.in_use(entry):
        cache.require_executable(entry)
        os.utime(entry)  # The cache drops what has gone unused for longest.
        verification = _build(library, options, entry / "work", listener)
        if not verification.was_loaded:  # Here an illegal instruction would end the caller's process.
            raise InputError(f"this processor cannot run cpu-arch {options.cpu_arch}, so the op cannot be loaded")
        module = _load_library(verification, entry)
        cache.prune()
    return module


def _require_sanitizer_runtime(options: Options) -> None:
    """AddressSanitizer ends a process that did not start with it, and here that is the caller's."""
    if "address" in Profile.parse(options.debug, options.sanitize).sanitizers:
        import ctypes

        if not hasattr(ctypes.CDLL(None), "__asan_init"):
            hint = "start it with `kitlock run --sanitize address -- python ...`"
            raise InputError("this Python was not started with AddressSanitizer's runtime", hint=hint)


def _as_list(values: PathArgument | Sequence[PathArgument]) -> list[str]:
    if isinstance(values, Mapping):
        raise InputError(f"load() takes a list, not {values!r}", hint='write a define as "NAME=value"')
    if isinstance(values, str | os.PathLike):
        return [os.fspath(values)]
    return [os.fspath(value) for value in values]


def _absolute_paths(paths: PathArgument | Sequence[PathArgument]) -> list[str]:
    return [os.path.abspath(os.path.expanduser(path)) for path in _as_list(paths)]


def _for_this_interpreter(options: Options) -> Options:
    """Return options that pin this Python, and that find the TensorFlow which it would import."""
    if "python" in options.pins or options.root is not None or options.locked:
        raise InputError("load() builds for the interpreter that calls it, so it takes no Python pin, root or lock")
    environ = dict(options.variables)
    spec = importlib.util.find_spec("tensorflow")
    # A program may have put its TensorFlow on sys.path itself.
    if spec and spec.origin:
        site_dir = Path(spec.origin).parents[1]
        if not site_dir.is_relative_to(sys.prefix):
            search_path = environ.get("PYTHONPATH")
            environ["PYTHONPATH"] = f"{site_dir}{os.pathsep}{search_path}" if search_path else str(site_dir)
    return replace(options, pins={**options.pins, "python": sys.executable}, environ=environ)


def _build(library: LibrarySettings, options: Options, folder: Path, listener: Listener | None) -> Verification:
    """Build the library in a folder of the cache."""
    first = Path(library.sources[0])
    directory = first if first.is_dir() else first.parent

    def prepare(listener: Listener) -> BuildSession:
        project = OpProject(directory, (OpLibrary.listed(directory, library, "ops"),), folder / "kitlock")
        session = BuildSession.prepare(project, load_context(folder, Settings(), options), "build", listener)
        return replace(session, is_users_folder=False)

    with _trusted_folder(folder):
        try:
            return build_until_current(prepare, listener).proofs[0]
        except BuildError as error:
            # There is no command line here to show the details, so they go into the message.
            parts = [str(error), error.details]
            parts += [f"{finding.summary}: {finding.evidence}\n{finding.fix}" for finding in error.findings]
            error.args = ("\n".join(part for part in parts if part),)
            raise


@contextlib.contextmanager
def _trusted_folder(folder: Path) -> Iterator[None]:
    """Empty a build folder unless it is as the last run left it, and record how this run leaves it.

    So a run that was killed, or a damaged cache, leads to a fresh build.
    """
    record = folder / "seal"
    if folder.exists() and not (record.is_file() and record.read_bytes() == _fingerprint(folder, record)):
        log.debug("%s has changed since the last build in it ended, so the build starts afresh", folder)
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    try:
        yield
    finally:
        write_atomically(record, _fingerprint(folder, record))


def _fingerprint(folder: Path, record: Path) -> bytes:
    files = [path for path in sorted(folder.rglob("*")) if path != record and path.is_file() and not path.is_symlink()]
    return digest(stamps(files)).encode()


def _load_library(verification: Verification, entry: Path) -> ModuleType:
    """Load a built library into this process's TensorFlow, unless the same one is there already."""
    content = verification.artifact.read_bytes()
    content_hash = hashlib.sha256(content).hexdigest()[:16]
    if content_hash in _loaded_modules:
        return _loaded_modules[content_hash]
    for op in verification.ops:
        if op in _loaded_ops:
            raise BuildError(
                f"this process has already loaded another build of the op {op}, and TensorFlow cannot unload "
                "one: restart the interpreter or give the op another name. The new build is cached"
            )
    # TensorFlow and the loader know a library by its path, so each build needs its own.
    copy = entry / f"ops-{content_hash}.so"
    for earlier_copy in entry.glob("ops-*.so"):
        if earlier_copy != copy:
            earlier_copy.unlink()
    write_atomically(copy, content)
    _loaded_modules[content_hash] = importlib.import_module("tensorflow").load_op_library(str(copy))
    _loaded_ops.update(verification.ops)
    return _loaded_modules[content_hash]
