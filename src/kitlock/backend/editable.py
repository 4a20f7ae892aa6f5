"""An editable install, whose libraries are brought up to date whenever its package is imported."""

from __future__ import annotations

import sys
from pathlib import Path

from kitlock.backend.config import ConfigSettings, options_from
from kitlock.backend.package import Package
from kitlock.model.errors import BuildError, KitlockError
from kitlock.model.work import Event

#: Imported at each start of the interpreter, so it imports nothing itself.
_HOOK = '''\
"""Written by kitlock, for an editable install."""

import sys


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != {package!a}:
            return None
        from importlib.machinery import PathFinder

        from kitlock.backend.editable import rebuild

        rebuild({root!a}, {config!a})
        return PathFinder.find_spec(name, [{parent!a}])


sys.meta_path.insert(0, Finder)
'''


def hook_files(package: Package, config: ConfigSettings) -> dict[str, Path | bytes]:
    module = f"_kitlock_editable_{package.stem.partition('-')[0]}"
    facts = {"package": package.top.name, "root": str(package.root), "parent": str(package.top.parent)}
    plain = {key: value if isinstance(value, str) else list(value) for key, value in config.items()}
    return {
        f"{module}.py": _HOOK.format(config=plain, **facts).encode(),
        f"{module}.pth": f"import {module}\n".encode(),
    }


def rebuild(root: str, config: ConfigSettings) -> None:
    """Installed hooks call this, so its name and arguments have to stay."""

    def tell(event: Event) -> None:
        if event.kind == "progress":
            sys.stderr.write(f"kitlock: {event.text}\n")

    try:
        package = Package.read(Path(root))
        package.build(options_from(config, package.root), tell, editable=True)
    except KitlockError as error:
        details = error.details if isinstance(error, BuildError) else ""
        message = f"the ops in {root} cannot be brought up to date: {error}"
        raise ImportError("\n".join(filter(None, [message, details, error.hint]))) from None
