"""Finding Python interpreters. Most are described from their files; one that the user names is started and asked."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from kitlock.discovery import prefix, probes
from kitlock.discovery.location import SearchLocation
from kitlock.discovery.machine import Machine
from kitlock.discovery.macros import macro_version
from kitlock.discovery.variables import on_path, python_path
from kitlock.model.install import Defect, Python
from kitlock.model.version import Version
from kitlock.util.log import Logger

log = Logger(__name__)

_NAME = re.compile(r"python([23](\.[0-9]+t?)?)?")


def active_python(environ: Mapping[str, str]) -> Path | None:
    """Return the interpreter that the user would get by typing `python`."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if environ.get(variable):
            path = Path(environ[variable], "bin/python").absolute()
            if os.path.isfile(path):
                log.debug("the active Python is %s, from %s", path, variable)
                return path

    programs: list[Path] = []
    for folder in environ.get("PATH", "").split(os.pathsep):
        for name in ("python3", "python"):
            programs += on_path(name, {"PATH": folder})
    if not programs:
        return None
    # A tool runner puts kitlock's own environment first on PATH, though nobody activated it.
    if _runs_in_tool_environment():
        programs.sort(key=lambda path: path.parent.parent == Path(sys.prefix))
    log.debug("the active Python is %s, from PATH", programs[0])
    return programs[0]


def _runs_in_tool_environment() -> bool:
    """Whether kitlock itself runs in a virtual environment that has no TensorFlow."""
    is_virtual = sys.prefix != sys.base_prefix
    return is_virtual and not any(Path(sys.prefix).glob("lib/python*/site-packages/tensorflow"))


def find(machine: Machine, location: SearchLocation) -> Iterator[Path]:
    """Yield each interpreter at a location, once for all its names."""
    if location.path.name == "shims":
        log.debug("not looking for Python in %s: a version manager's shims are slow to start", location.path)
        return
    programs = prefix.programs(machine, location, "python", _NAME)
    by_real_file = {machine.realpath_str(str(path)): path for path in programs}
    for path in by_real_file.values():
        yield _canonical_path(machine, path)


def _canonical_path(machine: Machine, path: Path) -> Path:
    """Return one path for an interpreter that has several."""
    # A shim may be a link to a version manager, which goes by the name that it is called with.
    if path.parent.name == "shims":
        return path

    # A virtual environment's interpreter is a link, and yet an install of its own.
    home = machine.realpath(path.parent).parent
    if "pyvenv.cfg" in machine.listdir(home):
        return home / "bin/python" if machine.is_file(home / "bin/python") else home / "bin" / path.name

    # Some installers copy python3.11 to its shorter names.
    real = machine.realpath(path)
    longer_names = machine.glob_all(real.parent, (f"{real.name}.*", f"{real.name}3.*", f"{real.name}2.*"))
    originals = [other for other in longer_names if _NAME.fullmatch(other.name) and machine.is_file(other)]
    if len(originals) == 1 and machine.realpath(originals[0]).stat().st_size == real.stat().st_size:
        return machine.realpath(originals[0])
    return real


def probe(machine: Machine, path: Path) -> Python:
    """Describe an interpreter from its files. It is started only if they do not state its version."""
    home = path.parent.parent
    venv_config = dict(re.findall(r"^(\S+) *= *(.*)$", machine.read_text(home / "pyvenv.cfg"), re.MULTILINE))
    base = machine.realpath(path).parent.parent
    # A virtual environment may have a copy of the interpreter instead of a link.
    if base == home and venv_config.get("home", "").startswith("/"):
        base = machine.at(venv_config["home"]).parent

    venv_version = Version.find(venv_config.get("version") or venv_config.get("version_info", ""))
    series = venv_version.truncate(2) if venv_version else Version.find(machine.realpath(path).name)
    header = _find_patchlevel_h(machine, base, series)
    version = macro_version(machine.read_text(header), "PY_MAJOR_VERSION", "PY_MINOR_VERSION", "PY_MICRO_VERSION")
    version = version or venv_version

    defects = []
    if version is None:
        result = machine.run_cached(path, "--version")
        if not result.failure:
            version = Version.find(result.output)
        if version is None:
            defects.append(probes.version_defect(result))

    site_dirs = python_path(machine.environ)
    if version:
        for folder in _package_prefixes(machine, home, base, venv_config):
            site_dirs += _site_dirs(machine, folder, version)
    return _make_python(
        machine,
        path,
        version=version,
        home=home,
        include_dir=header.parent if header else None,
        site_dirs=site_dirs,
        defects=defects,
    )


def _find_patchlevel_h(machine: Machine, base: Path, series: Version | None) -> Path | None:
    for folder in (f"python{series}", f"python{series}m"):
        header = base / f"include/{folder}/patchlevel.h"
        if machine.is_file(header):
            return header
    return None


def _package_prefixes(machine: Machine, home: Path, base: Path, venv_config: dict[str, str]) -> list[Path]:
    """Return the prefixes whose packages an interpreter sees, in the order of its `sys.path`."""
    prefixes = [home] if venv_config else []
    # EasyBuild's Python adds the prefixes of the loaded modules by itself.
    if "easybuild" in machine.listdir(base):
        prefixes += [Path(entry) for entry in machine.environ.get("EBPYTHONPREFIXES", "").split(os.pathsep) if entry]
    if venv_config and venv_config.get("include-system-site-packages", "").lower() != "true":
        return prefixes
    if not machine.root:
        prefixes += [user_home / ".local" for user_home in machine.homes()]
    return [*prefixes, base / "local", base]


def _site_dirs(machine: Machine, home: Path, version: Version) -> list[Path]:
    series = version.truncate(2)
    folders = (
        f"{home}/lib/python{series}/site-packages",
        f"{home}/lib64/python{series}/site-packages",
        f"{home}/lib/python{series}/dist-packages",
        f"{home}/lib/python{version.major}/dist-packages",
    )
    return [Path(folder) for folder in folders if machine.is_dir(folder)]


def query_interpreter(machine: Machine, path: Path) -> Python:
    """Describe an interpreter by starting it. Only that sees through shims and `.pth` files."""
    # Imported here because a scan without pins starts no interpreter.
    from kitlock.util.target_scripts import read_report, script_command

    argv, shown = script_command(path, "describe")
    environ = {"PATH": os.defpath, **machine.environ, "PYTHONSAFEPATH": "1"}
    # It starts in the user's working folder, by which `pyenv local` and its like choose.
    result = probes.run(argv, environ, timeout=2 * probes.TIMEOUT_SECONDS, cwd=None, shown=shown)
    report = read_report(result.output)
    try:
        return _make_python(
            machine,
            _canonical_path(machine, Path(report["executable"] or path)),
            version=Version.of(*report["version"]),
            home=Path(report["prefix"]),
            include_dir=Path(report["include"]),
            site_dirs=[Path(entry) for entry in report["path"] if entry.startswith("/")],
            defects=[],
        )
    except (ValueError, LookupError, TypeError) as error:
        log.debug("%s did not describe itself: %r", path, error)
        defect = Defect(f"it {result.failure or 'does not answer as Python does'}")
        return Python(kind="python", version=None, path=path, prefix=path.parent.parent, problems=(defect,))


def _make_python(
    machine: Machine,
    path: Path,
    *,
    version: Version | None,
    home: Path,
    include_dir: Path | None,
    site_dirs: list[Path],
    defects: list[Defect],
) -> Python:
    """Complete the description of an interpreter by looking for its headers and its TensorFlow."""
    defects = defects.copy()
    if include_dir and not machine.is_file(include_dir / "Python.h"):
        include_dir = None
    if include_dir is None and not defects:
        defects.append(Defect("no Python.h: the development headers are missing", fatal=False))

    site_dirs = list(dict.fromkeys(machine.realpath(folder) for folder in site_dirs if machine.is_dir(folder)))
    package = _find_tensorflow(machine, site_dirs)
    # PYTHONPATH applies to every interpreter, whatever its version.
    installed_for = _python_series_of(package) if package else None
    if version and installed_for and not version.agrees_with(installed_for):
        defects.append(Defect(f"it would import {package}, which is for Python {installed_for}", fatal=False))
        package = None

    return Python(
        kind="python",
        version=version,
        path=path,
        problems=tuple(defects),
        main_file=path,
        prefix=home,
        include_dir=include_dir,
        site_dirs=tuple(site_dirs),
        tensorflow=machine.realpath(package) if package else None,
    )


def _find_tensorflow(machine: Machine, site_dirs: list[Path]) -> Path | None:
    for folder in site_dirs:
        if machine.is_file(f"{folder}/tensorflow/__init__.py"):
            return folder / "tensorflow"
    return None


def _python_series_of(package: Path) -> Version | None:
    """Return the Python version in the path of an installed package."""
    match = re.search(r"/python([0-9]\.[0-9]+)t?/\w+-packages/tensorflow$", str(package))
    return Version.parse(match[1]) if match else None
