"""Getting CMake and make as far as the link, where a build file expects TensorFlow's library to have no version."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from kitlock.projects.op.infer.files import read_project_file
from kitlock.projects.support.drivers.folder import DriverFolder
from kitlock.util.cache import entry_pattern


def variables_for_old_library_name(
    drivers: DriverFolder, build_files: Iterable[Path], environ: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables for the ways in which these build files look for the library. The driver does the rest."""
    library = drivers.unversioned_library
    if library is None:
        return {}
    texts = [text for text in map(read_project_file, build_files) if "tensorflow_framework" in text]
    variables = {}
    if any("find_library" in text.lower() for text in texts):
        earlier = re.compile(rf".*{entry_pattern('bin')}/{library.parent.name}|")
        folders = environ.get("CMAKE_LIBRARY_PATH", "").split(os.pathsep)
        others = [folder for folder in folders if not earlier.fullmatch(folder)]
        variables["CMAKE_LIBRARY_PATH"] = os.pathsep.join([*others, str(library.parent)])
    missing = drivers.framework.with_name(library.name)
    is_named = any(re.search(r"libtensorflow_framework(?!\.so\.|\.[0-9])", text) for text in texts)
    # make copies the rule to MAKEFLAGS, which some Makefiles hand to a shell.
    if is_named and shlex.quote(str(missing)) == str(missing):
        # With this rule, make accepts the missing file as a prerequisite. Only GNU make reads the variable.
        rule = f"--eval=.PHONY:{missing}"
        variables["GNUMAKEFLAGS"] = f"{environ.get('GNUMAKEFLAGS', '').replace(rule, '')} {rule}".strip()
    return variables
