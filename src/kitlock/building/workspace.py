"""Writing a recipe's files, one run at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from kitlock.files import link_atomically, write_atomically
from kitlock.model.work import Event, Layout, Listener


@contextlib.contextmanager
def exclusive(work_dir: Path, listener: Listener) -> Iterator[None]:
    """Wait for any other run in this folder. The system frees the lock of one that is killed."""
    work_dir.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(work_dir / "running")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        listener(Event("note", "waiting for another kitlock in this project to finish"))
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def lay_out(layout: Layout) -> None:
    for path, target in layout.links.items():
        link_atomically(path, target)
    for path, text in layout.files.items():
        write_atomically(path, text)


def fresh_log(path: Path) -> Path:
    """An empty log. The one before it is kept as `*.previous.log`."""
    if path.exists():
        path.replace(path.with_suffix(".previous.log"))
    path.touch()
    return path
