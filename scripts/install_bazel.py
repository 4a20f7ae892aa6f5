"""Install a Bazel from conda-forge for the tests, with no conda client: install_bazel.py MAJOR PREFIX."""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

from kitlock.installing.channel import Channel
from kitlock.installing.condarc import read_access


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("major", type=int)
    parser.add_argument("prefix", type=Path)
    given = parser.parse_args()
    prefix = given.prefix.resolve()
    prefix.parent.mkdir(parents=True, exist_ok=True)
    channel = Channel(read_access(os.environ))
    records = channel.resolve([f"bazel {given.major}.*"])
    with tempfile.TemporaryDirectory(dir=prefix.parent) as cache:
        channel.unpack(records, prefix, home=prefix, cache=Path(cache), progress=lambda _: None)


if __name__ == "__main__":
    main()
