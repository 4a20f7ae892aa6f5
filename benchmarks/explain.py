"""Time `kitlock explain` beside grep on 500 MB logs with a cause in the middle, under a memory cap.

Run with `make benchmark`. A size in MB may be given instead of 500.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CAP = 400 << 20
EXPLAIN = [Path(sys.executable).with_name("kitlock"), "explain", "--json"]
GREP = ["grep", "-cEi", "error|fail|cannot|undefined"]
CAUSE = "nvcc fatal   : Unsupported gpu architecture 'compute_35'\n"
PLAIN = (
    "[{0} / 90,000] Compiling tensorflow/core/kernels/{1}.cc; 12s local ... (8 actions running)\n"
    "./tensorflow/core/util/op_{0}.h:41:7: warning: comparison of integers of different signs [-Wsign-compare]\n"
)
NOISY = "gcc -Werror=return-type -O2 -c tensorflow/core/protobuf/error_codes_{0}.pb.cc -o failure_{0}.o\n" + PLAIN
LETTERS = str.maketrans("0123456789", "abcdeghiko")
CASES = {
    "ordinary": (PLAIN, False),
    "standard input": (PLAIN, True),
    "a third of lines say error": (NOISY, False),
    "no line repeats": (NOISY.replace("{0}.", "{1}."), False),
    "one enormous line": (PLAIN.replace("\n", " "), False),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))


def timed(command, **more):
    start = time.perf_counter()
    # Into a pipe: writing to /dev/null, grep stops at the first match.
    output = subprocess.run(command, stdout=subprocess.PIPE, **more).stdout
    return time.perf_counter() - start, output


def measure(log, lines, from_stdin, megabytes):
    filler = "".join(lines.format(each, str(each).translate(LETTERS)) for each in range(20_000)).encode()
    half = megabytes * 500_000 // len(filler)
    with log.open("wb") as file:
        file.writelines([*[filler] * half, CAUSE.replace("\n", lines[-1]).encode(), *[filler] * half])
    theirs, _ = timed([*GREP, log])
    with log.open("rb") as file:
        ours, output = timed([*EXPLAIN, "-" if from_stdin else log], stdin=file, preexec_fn=cap)
    assert json.loads(output)["findings"][0]["cause"] == "compute-capability-unsupported"
    return f"explain {ours:.1f} s, grep {theirs:.1f} s, ratio {ours / theirs:.1f} (target 10, goal 3)"


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 500
    with tempfile.TemporaryDirectory() as folder:
        for name, case in CASES.items():
            print(f"{name}: {measure(Path(folder, 'build.log'), *case, size)}", flush=True)
