"""One small CPU op, by kitlock and by the route in TensorFlow's guide: `build.py PYTHON_WITH_TENSORFLOW`.

kitlock's times include loading the result in TensorFlow. The guide's do not.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "examples/scale/scale.cc"
FLAGS = "import json, tensorflow as t; s = t.sysconfig; print(json.dumps([s.get_compile_flags(), s.get_link_flags()]))"
TARGETS = {"first build": 1.8, "edit and rebuild": 5, "no-op": 50}
ROUNDS = 3


def run(*argv, environ=None):
    """Seconds, the peak memory of the largest process in MiB, and the output."""
    start = time.perf_counter()
    with subprocess.Popen(argv, env=environ, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {argv}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output


def guide(python, project):
    importing, import_peak, output = run(python, "-c", FLAGS)
    compile_flags, link_flags = json.loads(output)
    command = ["g++", "-O2", "-shared", "-fPIC", project / SOURCE.name, *compile_flags, *link_flags]
    compiling, compile_peak, _ = run(*command, "-o", project.with_suffix(".so"))
    return importing + compiling, max(import_peak, compile_peak)


def wait_for_headers(cache):
    deadline = time.monotonic() + 300
    while not any(cache.glob("headers/*/made.json")) and time.monotonic() < deadline:
        time.sleep(0.5)


def one_round(python, folder):
    project, cache = folder / "scale", folder / "cache"
    project.mkdir()
    source = Path(shutil.copy(SOURCE, project))
    kitlock = [Path(sys.executable).with_name("kitlock"), "build", project, "--python", python, "--cpu"]
    kitlock += ["--gcc", shutil.which("gcc")]
    environ = {**os.environ, "KITLOCK_CACHE_DIR": str(cache)}
    yield "guide", guide(python, project)
    yield "first build", run(*kitlock, environ=environ)[:2]
    wait_for_headers(cache)
    for edit in range(2):
        source.write_text(f"{source.read_text()}\nint edit{edit} = {edit};\n")
        yield "edit and rebuild", run(*kitlock, environ=environ)[:2]
    for _ in range(3):
        yield "no-op", run(*kitlock, environ=environ)[:2]


def main():
    python = os.path.abspath(sys.argv[1])
    run(python, "-c", FLAGS)  # So that neither side pays for reading TensorFlow from disk.
    samples = {}
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            for name, sample in one_round(python, Path(folder)):
                samples.setdefault(name, []).append(sample)
    seconds = {name: statistics.median(each for each, _ in found) for name, found in samples.items()}
    for name, found in samples.items():
        ratio = f"{seconds['guide'] / seconds[name]:6.1f}x (target {TARGETS[name]})" if name in TARGETS else ""
        print(f"{name:17}{seconds[name]:7.2f} s{max(peak for _, peak in found):7.0f} MiB  {ratio}")
    sys.exit(any(seconds["guide"] / seconds[name] < target for name, target in TARGETS.items()))


if __name__ == "__main__":
    main()
