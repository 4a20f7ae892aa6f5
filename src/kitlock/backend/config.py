"""Turning the `-C` settings of a frontend such as pip into kitlock's options."""

from __future__ import annotations

import os
import re
import site
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from kitlock.config.settings import read_settings
from kitlock.model.errors import InputError
from kitlock.model.install import PINNABLE
from kitlock.model.options import Options
from kitlock.model.pin import yes_or_no
from kitlock.util.log import Logger
from kitlock.util.toml import TomlTable

log = Logger(__name__)

ConfigSettings = Mapping[str, str | Sequence[str]]

_SWITCHES = ("cpu", "offline", "locked", "debug")
_VALUES = ("cuda-compiler", "cpu-arch", "jobs")
#: The folders that pip and PDM lay over the user's own Python, to isolate a build.
_OVERLAY = re.compile(r"/(pip|pdm)-build-env-")
#: The environments in which `build`, uv and Poetry isolate a build. Each has a Python of its own.
_TEMPORARY_ENVIRONMENT = re.compile(r"/(build-env-[^/]+|builds-v[0-9]+|tmp\w{8}/\.venv)(/|$)")


def parse_options(config: ConfigSettings | None, root: Path) -> Options:
    """Return the options that the settings stand for. Relative paths start at the project's `root`."""
    settings = _normalise(config or {})

    # Of a setting that is given twice, the last counts.
    pins: dict[str, str] = {kind: _resolve_pin(settings[kind][-1], root) for kind in PINNABLE if kind in settings}
    environ = _without_isolation(os.environ)
    if "python" not in pins and _builds_for_running_python(root, environ):
        pins = {"python": sys.executable, **pins}

    return Options(
        pins=pins,
        gpu_arch=",".join(settings["gpu-arch"]) if "gpu-arch" in settings else None,
        search=[root / os.path.expanduser(folder) for folder in settings.get("search", ())],
        cpu=_is_on("cpu", settings),
        offline=_is_on("offline", settings),
        locked=_is_on("locked", settings),
        cuda_compiler=settings.get("cuda-compiler", [None])[-1],
        cpu_arch=settings.get("cpu-arch", [None])[-1],
        debug=_is_on("debug", settings),
        jobs=_job_count(settings),
        environ=environ,
    )


def _job_count(settings: Mapping[str, Sequence[str]]) -> int | None:
    if "jobs" not in settings:
        return None
    text = settings["jobs"][-1]
    if not text.isdecimal():
        raise InputError(f"-C jobs cannot be {text!r}", hint="give a number from 1")
    return int(text)


def _normalise(config: ConfigSettings) -> dict[str, list[str]]:
    """Return each setting's values as a list, under its usual spelling. Raises InputError for an unknown name."""
    without_dashes = {name.lstrip("-"): value for name, value in config.items()}
    table = TomlTable(without_dashes, "-C").only([*PINNABLE, "gpu-arch", "search", *_VALUES, *_SWITCHES])
    return {name: [value] if isinstance(value, str) else list(value) for name, value in table.values.items()}


def _resolve_pin(pin: str, root: Path) -> str:
    is_path = "/" in pin
    return str(root / os.path.expanduser(pin)) if is_path else pin


def _is_on(switch: str, settings: Mapping[str, Sequence[str]]) -> bool:
    if switch not in settings:
        return False
    value = settings[switch][-1]
    # A bare `-C cpu` comes with an empty value.
    return value == "" or yes_or_no(f"-C {switch}", value)


def _builds_for_running_python(root: Path, environ: Mapping[str, str]) -> bool:
    """Whether to build for the Python that runs the backend, and not for one that a setting or a variable names."""
    is_temporary = _TEMPORARY_ENVIRONMENT.search(sys.prefix) is not None
    # This is where the frontend installs the result, so no other TensorFlow would do.
    if not is_temporary and _running_python_has_tensorflow():
        return True
    if environ.get("PYTHON_BIN_PATH", "").strip() or "python" in read_settings(root).pins:
        return False
    if is_temporary:
        raise InputError(
            "this build is isolated in a Python of its own, and kitlock cannot tell which TensorFlow is yours",
            hint='name the interpreter that has it, with -C python=PATH or python = "PATH" under [tool.kitlock], '
            "or turn isolation off (--no-isolation, --no-build-isolation)",
        )
    return True


def _running_python_has_tensorflow() -> bool:
    # An overlay takes the Python's own folders off sys.path.
    folders = [*sys.path, *site.getsitepackages()]
    return any(os.path.isdir(f"{folder}/tensorflow") for folder in folders if folder and not _OVERLAY.search(folder))


def _without_isolation(environ: Mapping[str, str]) -> dict[str, str]:
    """Undo the variables with which a frontend hides the user's packages, and puts its own Python first."""
    restored = dict(environ)
    if _OVERLAY.search(environ.get("PYTHONPATH", "")):
        log.debug("this build is isolated; looking for TensorFlow outside its build environment")
        restored.pop("PYTHONNOUSERSITE", None)
    for name in ("PYTHONPATH", "PATH", "VIRTUAL_ENV"):
        if name not in restored:
            continue
        kept = [folder for folder in restored.pop(name).split(os.pathsep) if not _is_for_isolation(folder)]
        if kept:
            restored[name] = os.pathsep.join(kept)
    return restored


def _is_for_isolation(folder: str) -> bool:
    return bool(_OVERLAY.search(folder) or _TEMPORARY_ENVIRONMENT.search(folder))
