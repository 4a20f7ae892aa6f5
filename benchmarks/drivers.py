"""Time what the compiler drivers add to calls that they do not change: `drivers.py PYTHON_WITH_TENSORFLOW`.

The compiler is a script that does nothing, so the difference between the two routes is the driver's own time.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import kitlock

TARGET_MILLISECONDS = 10
ROUNDS = 200
HEADERS = 50
FLAGS = ["-O2", "-g", "-fPIC", "-Wall", "-std=c++14", *(f"-DOPTION_{number}=1" for number in range(15))]
FLAGS += [*(f"-Iinclude/{number}" for number in range(10)), "-MD", "-MF", "a.d"]
CALLS = {
    "--version": ["--version"],
    "a source with no includes": [*FLAGS, "-c", "plain.cc", "-o", "a.o"],
    f"a source with {HEADERS} headers": [*FLAGS, "-c", "layered.cc", "-o", "a.o"],
    "the same from a response file": ["@arguments"],
    "a link of 50 objects": ["-shared", *(f"{number}.o" for number in range(50)), "-o", "a.so"],
}


def write_project(folder):
    for number in range(HEADERS):
        header = folder / f"include/{number % 10}/header{number}.h"
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text(f'#include <vector>\n#include "header{(number + 1) % HEADERS}.h"\n' + "int f(int);\n" * 200)
        (folder / f"{number}.o").write_bytes(bytes(20_000))
    (folder / "plain.cc").write_text("int f() { return 1; }\n")
    (folder / "layered.cc").write_text('#include "header0.h"\n')
    (folder / "arguments").write_text(" ".join(CALLS[f"a source with {HEADERS} headers"]))
    (folder / "idle").mkdir()
    for name in ("gcc", "g++"):
        # It answers kitlock's scan as the real compiler would.
        script = folder / "idle" / name
        script.write_text(f'#!/bin/sh\n[ -n "$IDLE" ] || exec {shutil.which(name)} "$@"\n')
        script.chmod(0o755)


def milliseconds(argv, folder, environ):
    start = time.perf_counter()
    subprocess.run(argv, cwd=folder, env=environ, check=True)
    return 1000 * (time.perf_counter() - start)


def main():
    meets_target = True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["KITLOCK_CACHE_DIR"] = str(folder / ".cache")
        write_project(folder)
        options = kitlock.Options(pins={"python": os.path.abspath(sys.argv[1]), "gcc": folder / "idle/gcc"}, cpu=True)
        environ = {**os.environ, **kitlock.environment(folder, options).variables, "IDLE": "1"}
        for title, arguments in CALLS.items():
            differences = []
            for _ in range(ROUNDS):
                direct = milliseconds([folder / "idle/g++", *arguments], folder, environ)
                differences.append(milliseconds([environ["CXX"], *arguments], folder, environ) - direct)
            added = statistics.median(differences)
            meets_target &= added < TARGET_MILLISECONDS
            print(f"{title:34}{added:5.1f} ms added (target {TARGET_MILLISECONDS})")
    sys.exit(0 if meets_target else 1)


if __name__ == "__main__":
    main()
