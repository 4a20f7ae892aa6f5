"""Which loaded environment module provides a folder."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from kitlock.model.install import LoadedModule


def loaded_modules(environ: Mapping[str, str]) -> list[LoadedModule]:
    names = (name for name in environ.get("LOADEDMODULES", "").split(":") if "/" in name)
    return [LoadedModule(*pair) for pair in enumerate(names)]


def module_of(folder: Path, modules: Sequence[LoadedModule]) -> LoadedModule | None:
    """The module whose name and version are both in the folder's path."""
    text = str(folder).lower()
    return next((each for each in modules if all(part in text for part in each.name.lower().split("/")[-2:])), None)


def easybuild_module(variable: str, root: Path, modules: Sequence[LoadedModule]) -> LoadedModule | None:
    """The module that set an `EBROOT` variable. EasyBuild's folders have the names of its modules."""
    by_folder = LoadedModule(len(modules), f"{root.parent.name}/{root.name}")
    return next((each for each in (*modules, by_folder) if _root_variable(each) == variable), None)


def _root_variable(module: LoadedModule) -> str:
    name = module.name.split("/")[-2].upper().replace("-", "MIN").replace("+", "PLUS")
    return "EBROOT" + re.sub(r"\W", "", name)
