"""The program that a driver starts to port the sources of one compiler call.

Its arguments are the toolchain as JSON, a folder for the copies, and then words with a letter in front: S for a
source, I for an include folder, D for a define and A for an architecture. It prints each source and folder that has a
copy, followed by that copy. The copies mirror the originals' whole paths, so that relative includes still work.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import kitlock
from kitlock.model.gpu import GpuArch
from kitlock.model.install import Cuda, TensorFlow
from kitlock.model.plan import Plan
from kitlock.model.version import Version
from kitlock.projects.support.drivers import journal
from kitlock.projects.support.macros import device_macros, with_defines
from kitlock.projects.support.porting import gather_inputs
from kitlock.sources.includes import IncludeGraph, SourceCache
from kitlock.sources.lexer import encode_source
from kitlock.sources.port.copies import build_copy
from kitlock.sources.port.target import PortTarget

_START = f"import sys; sys.path.append(sys.argv.pop(1)); from {__name__} import main; main(sys.argv[1:])"


def porter_command(plan: Plan) -> list[str]:
    """Return the start of this program's command line. It is isolated from the build's folder and variables."""
    tensorflow = plan.require("tensorflow", TensorFlow)
    toolchain: dict[str, object] = {
        "tensorflow": [tensorflow.version, tensorflow.include_dir, tensorflow.dependency_prefix],
        "archs": [arch.number for arch in plan.gpu_archs],
    }
    if plan.uses_gpu:
        cuda = plan.require("cuda", Cuda)
        toolchain["cuda"] = [cuda.version, *cuda.include_dirs]
    package_parent = Path(kitlock.__file__).parents[1]
    return [sys.executable, "-I", "-c", _START, str(package_parent), json.dumps(toolchain, default=str)]


def main(arguments: Sequence[str]) -> None:
    toolchain, mirror, *words = arguments
    sources, folders, defines, archs = ([word[1:] for word in words if word[0] == letter] for letter in "SIDA")
    target = _read_target(toolchain, defines, archs)
    graph = IncludeGraph(SourceCache(), target.known_macros, [_absolute(folder) for folder in folders])
    reach = graph.reach(_absolute(source) for source in sources)
    porting = gather_inputs([(graph, reach)], target).port()
    for blocker in porting.blockers:
        journal.append_blocker(blocker)
    if not porting.files:
        return

    def copy_of(path: Path) -> Path:
        return Path(mirror + str(path))

    for file in reach.files:
        if file.is_file():
            copy_of(file).parent.mkdir(parents=True, exist_ok=True)
            copy_of(file).write_bytes(encode_source(build_copy(file, porting.files.get(file))))
    for folder in reach.folders:
        copy_of(folder).mkdir(parents=True, exist_ok=True)
    for file in porting.files:
        journal.append("change", file, "compiled a ported copy, with the changes that `kitlock port` prints")

    for name in (*sources, *folders):
        copy = copy_of(_absolute(name))
        if copy.exists():
            sys.stdout.buffer.write(os.fsencode(f"{name}{journal.SEPARATOR}{copy}{journal.SEPARATOR}"))


def _absolute(name: str) -> Path:
    """Return the path that the compiler means. Behind a linked folder, `..` leads elsewhere than its spelling says."""
    folder, base = os.path.split(name)
    return Path(os.path.normpath(os.path.join(os.path.realpath(folder), base)))


def _read_target(text: str, defines: Sequence[str], archs: Sequence[str]) -> PortTarget:
    toolchain = json.loads(text)
    version, include_dir, prefix = toolchain["tensorflow"]
    tensorflow = TensorFlow(
        kind="tensorflow",
        version=Version.find(version or ""),
        path=Path(include_dir).parent,
        include_dir=Path(include_dir),
        dependency_prefix=Path(prefix) if prefix else None,
    )
    cuda = None
    if "cuda" in toolchain:
        version, *folders = toolchain["cuda"]
        include_dirs = tuple(map(Path, folders))
        cuda = Cuda(kind="cuda", version=Version.find(version or ""), path=Path(), include_dirs=include_dirs)
    gpu_archs = tuple(GpuArch.parse(arch) for arch in (*toolchain["archs"], *archs))
    return PortTarget(tensorflow, cuda, gpu_archs, with_defines(device_macros(on_gpu=cuda is not None), defines))
