"""`kitlock scan --json` without click, whose import and set-up would add an eighth to its time.

Scripts call this command often. Only `--json` and `--search DIR` are understood here, and any other word leaves the
whole command line to click, which ends in the same `emit_inventory`.
"""

from __future__ import annotations

from collections.abc import Sequence

from kitlock.cli import json_output
from kitlock.model.options import Options
from kitlock.util.fs import readable_working_folder


def parse(arguments: Sequence[str]) -> Options | None:
    """The options of such a scan, or None for any other command line."""
    words = iter(arguments)
    if next(words, None) != "scan":
        return None
    as_json = False
    search = []
    for word in words:
        if word == "--json":
            as_json = True
        elif word == "--search" and (folder := next(words, None)):
            search.append(folder)
        else:
            return None
    return Options(search=tuple(search)) if as_json else None


def emit_inventory(options: Options) -> None:
    """Scan, and give what is found as the run's JSON result."""
    from kitlock.api.scan import scan  # Every command imports this module.

    inventory = scan(options, readable_working_folder())
    installs = [json_output.of_install(install) for install in inventory.installs]
    json_output.emit({"host": json_output.of_host(inventory.host), "installs": installs})
