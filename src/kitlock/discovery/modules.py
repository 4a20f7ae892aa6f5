"""Which loaded environment module provides a folder."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from kitlock.model.install import LoadedModule


def loaded_modules(environ: Mapping[str, str]) -> list[LoadedModule]:
    """Return the loaded modules that have a version, in the order in which they were loaded."""
    names = [name for name in environ.get("LOADEDMODULES", "").split(":") if "/" in name]
    return [LoadedModule(position, name) for position, name in enumerate(names)]


def module_providing(folder: Path, modules: Sequence[LoadedModule]) -> LoadedModule | None:
    """Return the module whose name and version are both in the folder's path. Of several, the one that says the most.

    The folder of cuDNN/8.9.2.26-CUDA-12.1.1 has the name and the version of CUDA/12.1.1 too.
    """
    path = str(folder).lower()
    matches = [module for module in modules if all(part in path for part in _name_and_version(module))]
    return max(matches, key=lambda module: len("".join(_name_and_version(module))), default=None)


def _name_and_version(module: LoadedModule) -> list[str]:
    return module.name.lower().split("/")[-2:]


def easybuild_module(variable: str, root: Path, modules: Sequence[LoadedModule]) -> LoadedModule | None:
    """Return the module that set an `EBROOT` variable to `root`."""
    # EasyBuild names its folders after its modules, which helps where LOADEDMODULES is not set.
    from_folder_name = LoadedModule(len(modules), f"{root.parent.name}/{root.name}")
    for module in (*modules, from_folder_name):
        if _root_variable(module) == variable:
            return module
    return None


def _root_variable(module: LoadedModule) -> str:
    name = module.name.split("/")[-2].upper().replace("-", "MIN").replace("+", "PLUS")
    return "EBROOT" + re.sub(r"\W", "", name)
