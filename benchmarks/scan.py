"""Time `kitlock scan --json` beside `rigsolve detect --json`, and as the number of installs grows.

Run with `make benchmark`. The commands take turns, so a busy machine slows both alike. The exit status is 1 if the
scan misses its target.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from kitlock import Options, scan
from kitlock.knowledge.rules import builtin_rules
from kitlock.model.pin import Origin, Pin
from kitlock.model.plan import Conflict, Plan
from kitlock.model.request import BuildVariant, Request
from kitlock.model.version import VersionRange
from kitlock.solver.solve import solve
from tests.machines import crowded

PROGRAMS = Path(sys.executable).parent
#: Without a network, so that neither tool can wait for one.
OFFLINE = ["unshare", "--net", "--map-root-user"]
#: The most of rigsolve's time that a scan may take.
TARGET_RATIO = 0.7


def median_milliseconds(rounds, **actions):
    """Time the actions in turns, after one round to warm the caches."""
    seconds = {name: [] for name in actions}
    for _ in range(rounds + 1):
        for name, action in actions.items():
            start = time.perf_counter()
            action()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken[1:]) * 1000 for name, taken in seconds.items()}


def command(program, *arguments):
    """An action that runs a program of this environment."""
    return lambda: subprocess.run([PROGRAMS / program, *arguments], check=True, stdout=subprocess.DEVNULL, cwd="/")


def compare_with_rigsolve(search: Path | None) -> bool:
    """Print the ratio, and return whether it meets the target."""
    arguments = ["scan", "--json", *(["--search", search.absolute()] if search else [])]
    ours = command("kitlock", *arguments)
    theirs = command("rigsolve", "detect", "--json")
    installs = len(json.loads(subprocess.check_output([PROGRAMS / "kitlock", *arguments], cwd="/"))["installs"])
    ms = median_milliseconds(41, ours=ours, theirs=theirs)
    ratio = ms["ours"] / ms["theirs"]
    print(f"kitlock scan {ms['ours']:.0f} ms, rigsolve detect {ms['theirs']:.0f} ms")
    print(f"  ratio {ratio:.2f} with {installs} installs (target {TARGET_RATIO}, goal 0.4)")
    return ratio <= TARGET_RATIO


def time_growing_scan(small_root, large_root):
    few = len(scan(Options(root=small_root)).installs)
    many = len(scan(Options(root=large_root)).installs)
    ms = median_milliseconds(
        11,
        few=command("kitlock", "scan", "--json", "--root", small_root),
        many=command("kitlock", "scan", "--json", "--root", large_root),
    )
    print(f"scan of {few} installs {ms['few']:.0f} ms, of {many} installs {ms['many']:.0f} ms")
    print(f"  ratio {ms['many'] / ms['few']:.1f} (target at most {many / few:.0f})")


def time_solver(root):
    inventory = scan(Options(root=root))
    kinds = ("python", "tensorflow", "cuda", "cudnn", "nccl", "tensorrt", "mpi", "gcc", "bazel", "jdk", "maven")
    variants = [BuildVariant(builds="ops", kinds=kinds)]
    clashing_pins = (
        Pin("cuda", Origin("flag", "--cuda"), VersionRange.parse("11.0")),
        Pin("gcc", Origin("flag", "--gcc"), VersionRange.parse("14")),
    )

    def find_plan():
        assert isinstance(solve(inventory, variants, builtin_rules(), Request()), Plan)

    def find_conflict():
        assert isinstance(solve(inventory, variants, builtin_rules(), Request(pins=clashing_pins)), Conflict)

    ms = median_milliseconds(5, plan=find_plan, conflict=find_conflict)
    print(
        f"solving {len(kinds)} kinds of 50: a plan {ms['plan']:.0f} ms, a conflict with fixes {ms['conflict']:.0f} ms"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("search", nargs="?", type=Path, help="a folder of toolchains to pass to the scan as --search")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.search and not arguments.search.is_dir():
        parser.error(f"{arguments.search}: no such folder")
    if not arguments.inside:
        return subprocess.run([*OFFLINE, sys.executable, __file__, "--inside", *sys.argv[1:]], check=False).returncode

    meets_target = compare_with_rigsolve(arguments.search)
    with tempfile.TemporaryDirectory() as scratch:
        small_root = crowded(Path(scratch, "few"), 5)
        large_root = crowded(Path(scratch, "many"), 50)
        time_growing_scan(small_root, large_root)
        time_solver(large_root)
    return 0 if meets_target else 1


if __name__ == "__main__":
    sys.exit(main())
