"""What Ninja's comparison of dates misses: an input replaced by an older file, and a damaged output."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
from collections.abc import Mapping, Sequence

from kitlock.files import stamps, write_atomically
from kitlock.model.work import Step

_RECORD = "inputs.json"


def discard_stale(dry_run: Step) -> None:
    """Remove the outputs that Ninja would wrongly take for current."""
    folder = dry_run.cwd
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # With no record, Ninja's word is all.
        recorded_at = (folder / _RECORD).stat().st_mtime_ns
        record = json.loads((folder / _RECORD).read_bytes())
        names = list(record["stamps"])
        now = dict(zip(names, stamps(os.path.join(folder, name) for name in names), strict=True))
        changed = {name: stamp for name, stamp in now.items() if stamp and list(stamp) != record["stamps"][name]}
        unnoticed = {name for name, stamp in changed.items() if stamp[1] <= recorded_at}
        for output, inputs in record["inputs"].items() if changed else ():
            if output in changed or not unnoticed.isdisjoint(inputs):
                (folder / output).unlink(missing_ok=True)


def record(dry_run: Step, edges: Mapping[str, Sequence[str]]) -> None:
    """`edges` are the outputs with the inputs that the Ninja file names. Ninja knows the headers."""
    listing = subprocess.run([dry_run.argv[0], "-t", "deps"], cwd=dry_run.cwd, capture_output=True, check=False)
    inputs = {output: list(named) for output, named in edges.items()}
    for block in os.fsdecode(listing.stdout).split("\n\n"):
        head, *headers = block.split("\n    ")
        inputs.get(head.partition(": #deps")[0], []).extend(headers)
    names = sorted({*inputs, *(name for each in inputs.values() for name in each)})
    known = dict(zip(names, stamps(os.path.join(dry_run.cwd, name) for name in names), strict=True))
    write_atomically(dry_run.cwd / _RECORD, json.dumps({"inputs": inputs, "stamps": known}))
    os.utime(dry_run.cwd / _RECORD)
