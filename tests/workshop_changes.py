"""Random changes to a workshop, and the check that a build after them equals a clean one, byte for byte.

`STATEFUL_SEEDS=100-200` runs other seeds.
"""

import os
import shutil

from kitlock import BuildError
from kitlock.projects.op import precompiled
from tests.workshop import rewrite

FIRST_SEED, LAST_SEED = map(int, os.environ.get("STATEFUL_SEEDS", "1-2").split("-"))
SEEDS = range(FIRST_SEED, LAST_SEED + 1)
ROUNDS = 8
DATES = (0, 1000, 1_577_836_800, 4_000_000_000)


class Changes:
    """Each public method makes one random change."""

    def __init__(self, workshop, generator):
        self._workshop = workshop
        self._random = generator

    def _input(self):
        return self._random.choice(sorted(self._workshop.files))

    def _digit(self):
        return self._random.randint(1, 9)

    def edit_in_place(self):
        self._workshop.set(self._input(), self._digit())

    def replace_by_a_file_of_another_date(self):
        path, content = self._workshop.files[self._input()]
        new = self._workshop.top / "new"
        rewrite(new, content(self._digit()))
        new.chmod(path.stat().st_mode)
        os.utime(new, (self._random.choice(DATES),) * 2)
        new.replace(path)

    def change_a_date(self):
        os.utime(self._workshop.files[self._input()][0], (self._random.choice(DATES),) * 2)

    def hide_or_reveal(self):
        name = self._random.choice(["found", "system", "tensorflow", "archive", "optional"])
        if self._workshop.hiding_file(name).exists():
            self._workshop.hiding_file(name).unlink()
        else:
            self._workshop.hide(name, self._digit())

    def retarget_a_link(self):
        self._workshop.point(self._random.choice(["through", "system"]), self._random.randint(1, 2))

    def swap_two_folders(self):
        targets = self._workshop.top / "targets"
        for old, new in (("1", "3"), ("2", "1"), ("3", "2")):
            (targets / old).rename(targets / new)

    def rename_a_source(self):
        path, content = self._workshop.files["other"]
        self._workshop.files["other"] = (path.rename(path.with_name(f"other{self._digit()}.c")), content)

    def add_or_remove_code_that_needs_porting(self):
        path, content = self._workshop.files["source"]
        rewrite(path, content(self._digit()) + self._random.choice(["", "auto status = tensorflow::Status::OK();\n"]))

    def rename_the_library(self):
        self._workshop.configure(name=f"ops{self._digit()}")

    def change_a_flag(self):
        flags = [*self._workshop.settings["cxx-flags"][:1], f"-O{self._random.randint(0, 2)}"]
        self._workshop.configure(cxx_flags=flags, defines=[f"DEFINE={self._digit()}"])

    def reverse_a_search_path(self):
        name = self._random.choice(["CPATH", "LIBRARY_PATH"])
        self._workshop.environ[name] = ":".join(reversed(self._workshop.environ[name].split(":")))

    def damage_the_build_folder(self):
        work_dir = self._workshop.root / "build/kitlock"
        patterns = ("*.so", "objects/*.o", "inputs.json", ".ninja_*")
        for path in sorted(work_dir.glob(self._random.choice(patterns)))[:1]:
            rewrite(path, b"\0" * path.stat().st_size)


#: Settings and variables are read once, as a build starts, so only these changes are made during one.
DURING_A_BUILD = ("edit", "replace", "hide", "retarget", "swap", "add")


def outcome(workshop, listener=None):
    """Build, and return the library's bytes and the names of all that was made, or None if the build fails."""
    try:
        library = workshop.build(listener)
    except BuildError:
        return None
    made = [path for pattern in ("*.so", "*.o") for path in workshop.root.rglob(pattern)]
    return workshop.values(library), library.read_bytes(), sorted(made)


def clean_outcome(workshop, monkeypatch):
    """Build with no build folder and no cache, and then put the incremental build back."""
    build, kept = workshop.root / "build", workshop.top / "kept"
    build.rename(kept)
    with monkeypatch.context() as patch:
        patch.setenv("KITLOCK_CACHE_DIR", str(workshop.top / "clean-cache"))
        patch.setattr(precompiled, "make_in_background", lambda headers, environ: None)
        clean = outcome(workshop)
    shutil.rmtree(build)
    kept.rename(build)
    return clean


def at_event(number, action):
    """Return a listener that acts at one step of a build: as it starts, after a command, or as it verifies."""
    seen = []

    def listener(event):
        if event.kind in ("planned", "step", "progress"):
            seen.append(event)
            if len(seen) == number + 1:
                action()

    return listener


def interrupt():
    raise KeyboardInterrupt


def compare_with_clean_builds(changes, monkeypatch):
    workshop, generator = changes._workshop, changes._random
    every_change = [name for name in dir(changes) if not name.startswith("_")]
    every_change += [name for name in every_change if name.startswith(("edit", "hide"))] * 2
    changes_of_files = [name for name in every_change if name.startswith(DURING_A_BUILD)]
    history = []

    def change(names):
        history.append(generator.choice(names))
        getattr(changes, history[-1])()

    for _ in range(ROUNDS):
        for _ in range(generator.randint(1, 2)):
            change(every_change)
        listener = None
        event = generator.randint(1, 5)
        match generator.choice(["plain", "plain", "interrupted", "disturbed"]):
            case "interrupted":
                history.append(f"interrupt at event {event}")
                try:
                    workshop.build(at_event(event, interrupt))
                except KeyboardInterrupt:
                    change(every_change)
            case "disturbed":
                history.append(f"at event {event}:")
                listener = at_event(event, lambda: change(changes_of_files))
        incremental = outcome(workshop, listener)
        history.append("build")
        assert incremental is not None, history
        assert workshop.work() == [], history
        assert incremental == clean_outcome(workshop, monkeypatch), history
