"""Install a Bazel from conda-forge for the tests, with no conda client: install_bazel.py MAJOR PREFIX."""

from __future__ import annotations

import argparse
import asyncio
import os
import shutil
import time
from pathlib import Path

import rattler

#: Bazel wants its unpacked files dated over nine years ahead. The package's own ten last for one year only.
_SECONDS_AHEAD = 30 * 365 * 24 * 3600


async def install(major: int, prefix: Path) -> None:
    # This client follows HTTPS_PROXY, NO_PROXY and SSL_CERT_FILE.
    client = rattler.Client.default_client()
    records = await rattler.solve(
        ["conda-forge"],
        [f"bazel {major}.*"],
        gateway=rattler.Gateway(client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, client=client, execute_link_scripts=False, show_progress=False)


def date_ahead(folder: Path) -> None:
    when = time.time() + _SECONDS_AHEAD
    for path in list(folder.rglob("*")):
        if path.is_file():
            # A link shares its date with the package cache, and so with every other environment.
            copy = path.with_name(f"{path.name}.copy")
            shutil.copy(path, copy)
            os.utime(copy, (when, when))
            copy.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("major", type=int)
    parser.add_argument("prefix", type=Path)
    given = parser.parse_args()
    prefix = given.prefix.resolve()
    asyncio.run(install(given.major, prefix))
    date_ahead(prefix / "share/bazel/install")


if __name__ == "__main__":
    main()
