"""Runs in the target interpreter, from Python 2.7 up, and says where it looks for packages."""

import sys

# Under `-c` the working folder comes first, and its files could shadow the standard library.
sys.path[:] = [entry for entry in sys.path if entry]

import json  # noqa: E402
import sysconfig  # noqa: E402

facts = {
    "executable": sys.executable,
    "version": list(sys.version_info[:3]),
    "prefix": sys.prefix,
    "include": sysconfig.get_paths()["include"],
    "path": sys.path,
}
sys.stdout.write("\nkitlock:" + json.dumps(facts) + "\n")
