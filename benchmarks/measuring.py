"""Timing a command, with its memory."""

import json
import os
import subprocess
import sys
import threading
import time
from typing import NamedTuple

import psutil

FLAGS = "import json, tensorflow as t; s = t.sysconfig; print(json.dumps([s.get_compile_flags(), s.get_link_flags()]))"


class Sample(NamedTuple):
    seconds: float
    #: The peak memory of the largest process.
    peak_mib: float
    output: bytes = b""
    #: The peak of all its processes together, looked at four times a second.
    together_mib: float = 0


def measure(*argv, environ=None):
    """Run a command, and return its Sample."""
    totals = [0]
    has_ended = threading.Event()

    def watch(root):
        while not has_ended.wait(0.25):
            totals.append(_memory_under(root))

    start = time.perf_counter()
    with subprocess.Popen(argv, env=environ, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        threading.Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True).start()
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    has_ended.set()
    if status:
        sys.exit(f"failed: {argv}")
    peak_mib = usage.ru_maxrss / 1024
    return Sample(seconds, peak_mib, output, max(peak_mib, max(totals) / 2**20))


def _memory_under(root):
    try:
        return sum(process.memory_info().rss for process in (root, *root.children(recursive=True)))
    except psutil.NoSuchProcess:
        return 0


def guide_flags(python):
    """Return TensorFlow's flags for compiling and for linking, as its guide gets them."""
    return json.loads(measure(python, "-c", FLAGS).output)


def wait_for_headers(cache, count=1):
    deadline = time.monotonic() + 300
    while len(list(cache.glob("headers/*/made.json"))) < count and time.monotonic() < deadline:
        time.sleep(0.5)
