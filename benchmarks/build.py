"""Time the build of a small CPU op, by kitlock and as in TensorFlow's guide: `build.py PYTHON_WITH_TENSORFLOW`.

kitlock's times include loading the result in TensorFlow. The guide's do not.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import FLAGS, Sample, measure, wait_for_headers

SOURCE = Path(__file__).parents[1] / "examples/scale/scale.cc"
#: How many times quicker than the guide's build each of kitlock's has to be.
TARGETS = {"first build": 1.8, "edit and rebuild": 5, "no-op": 50}
ROUNDS = 3


def measure_guide(python, project):
    """Build as the guide does: import TensorFlow for its flags, then run g++."""
    importing = measure(python, "-c", FLAGS)
    compile_flags, link_flags = json.loads(importing.output)
    command = ["g++", "-O2", "-shared", "-fPIC", project / SOURCE.name, *compile_flags, *link_flags]
    compiling = measure(*command, "-o", project.with_suffix(".so"))
    return Sample(importing.seconds + compiling.seconds, max(importing.peak_mib, compiling.peak_mib))


def one_round(python, folder):
    """Yield the name and the Sample of each build, starting from an empty cache."""
    project = folder / "scale"
    cache = folder / "cache"
    project.mkdir()
    source = Path(shutil.copy(SOURCE, project))
    kitlock = [Path(sys.executable).with_name("kitlock"), "build", project, "--python", python, "--cpu"]
    kitlock += ["--gcc", shutil.which("gcc")]
    environ = {**os.environ, "KITLOCK_CACHE_DIR": str(cache)}
    yield "guide", measure_guide(python, project)
    yield "first build", measure(*kitlock, environ=environ)
    wait_for_headers(cache)
    for edit in range(2):
        source.write_text(f"{source.read_text()}\nint edit{edit} = {edit};\n")
        yield "edit and rebuild", measure(*kitlock, environ=environ)
    for _ in range(3):
        yield "no-op", measure(*kitlock, environ=environ)


def report(samples):
    """Print a line for each kind of build, and return whether all the targets are met."""
    guide_seconds = statistics.median(sample.seconds for sample in samples["guide"])
    meets_targets = True
    for name, runs in samples.items():
        seconds = statistics.median(sample.seconds for sample in runs)
        peak_mib = max(sample.peak_mib for sample in runs)
        line = f"{name:17}{seconds:7.2f} s{peak_mib:7.0f} MiB"
        if name in TARGETS:
            speed_up = guide_seconds / seconds
            line += f"  {speed_up:6.1f}x (target {TARGETS[name]})"
            if speed_up < TARGETS[name]:
                meets_targets = False
        print(line)
    return meets_targets


def main():
    python = os.path.abspath(sys.argv[1])
    measure(python, "-c", FLAGS)  # So that neither side pays for reading TensorFlow from disk.
    samples = {}
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            for name, sample in one_round(python, Path(folder)):
                samples.setdefault(name, []).append(sample)
    sys.exit(0 if report(samples) else 1)


if __name__ == "__main__":
    main()
