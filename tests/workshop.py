"""An op project with every kind of input, each of which puts a number of its own into the library.

The compiler, the linker and Ninja are real. TensorFlow is the stand-in, in an environment that may be edited.
"""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import tomli_w

import kitlock
from tests import machines, stand_in
from tests.machines import put

SOURCE = """
#include "tensorflow/core/framework/op.h"
#include "own.h"
#include "linked/through.h"
#include <found.h>
#include <system.h>
#if __has_include("optional.h")
#define OPTIONAL 2
#else
#define OPTIONAL 1
#endif
REGISTER_OP("A");
extern "C" int archive(), object(), scripted(), other();
extern "C" void values(int* out) {
  int all[] = {SOURCE, OWN, THROUGH, FOUND, SYSTEM, OPTIONAL, TENSORFLOW, COMPILER, DEFINE, RESPONSE,
               archive(), object(), scripted(), other()};
  for (int value : all) *out++ = value;
}
"""
NAMES = "source own through found system optional tensorflow compiler define response archive object scripted other"
ALL_ONES = dict.fromkeys(NAMES.split(), 1)


def rewrite(path, content):
    """Change a file in place, and give it its old date again."""
    status = path.stat() if path.exists() else None
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if status:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def relink(link, target):
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def values_in(library, scratch):
    """Load a copy of a library, since a process never loads one path twice, and return its numbers by their names."""
    copy = scratch / f"{os.urandom(8).hex()}.so"
    shutil.copyfile(library, copy)
    values = (ctypes.c_int * len(ALL_ONES))()
    ctypes.CDLL(copy).values(values)
    return dict(zip(ALL_ONES, values, strict=True))


class Workshop:
    """The project in `top / "project"`, and all that it is built from in the folders beside it."""

    def __init__(self, top, clang=None):
        self.top = top
        self._cc = clang or Path(shutil.which("gcc"))
        cxx = self._cc.with_name("clang++" if clang else "g++")
        self._cxx_script = top / "bin" / cxx.name
        self.root = top / "project"
        self.python = stand_in.environment(top / "env")
        self.tensorflow = machines.site_packages(top / "env") / "tensorflow"
        self.environ = {
            **os.environ,
            "CPATH": f"{top}/early:{top}/late",
            "CPLUS_INCLUDE_PATH": f"{top}/system/with/a/long/name",
            "LIBRARY_PATH": f"{top}/lib-early:{top}/lib-late",
        }
        self.settings = {
            "name": "ops",
            "package": "package",
            "libraries": ["archive"],
            "cxx-flags": [f"@{top}/flags.rsp"],
            "link-flags": [f"{top}/object.o", f"-L{top}/scripts", "-lscript"],
        }
        #: For each input that is one file: its path, and its content for a number.
        self.files = {
            "source": (self.root / "op.cc", lambda number: f"#define SOURCE {number}{SOURCE}"),
            "other": (self.root / "other.c", lambda number: f"int other(void) {{ return {number}; }}\n"),
            "own": (self.root / "own.h", self._define("OWN")),
            "through": (top / "targets/1/through.h", self._define("THROUGH")),
            "found": (top / "late/found.h", self._define("FOUND")),
            "system": (top / "s1.h", self._define("SYSTEM")),
            "tensorflow": (self.tensorflow / "include/tensorflow/edition.h", self._define("TENSORFLOW")),
            "compiler": (self._cxx_script, lambda number: f'#!/bin/sh\nexec {cxx} -DCOMPILER={number} "$@"\n'),
            "response": (top / "flags.rsp", lambda number: f"-DRESPONSE={number}\n"),
            "archive": (top / "lib-late/libarchive.a", lambda number: self.archive("archive", number)),
            "object": (top / "object.o", lambda number: self.object("object", number)),
            "scripted": (top / "scripts/inner.ld", lambda number: f"INPUT({self._scripted(number)})\n"),
        }
        self._make()

    def _make(self):
        top = self.top
        for name in self.files:
            self.set(name, 1)
        put(self.root / "package/__init__.py", "")
        put(top / "scripts/libscript.so", "INCLUDE inner.ld\n")
        put(top / "bin" / self._cc.name, f'#!/bin/sh\nexec {self._cc} "$@"\n').chmod(0o755)
        self._cxx_script.chmod(0o755)
        with (self.tensorflow / "include/tensorflow/core/framework/op.h").open("a") as header:
            header.write('#include "tensorflow/edition.h"\n')
        for name in ("op_kernel", "shape_inference", "common_shape_fns", "register_types"):
            put(self.tensorflow / f"include/tensorflow/core/framework/{name}.h", "")
        put(top / "targets/2/through.h", self._define("THROUGH")(2))
        put(top / "s2.h", self._define("SYSTEM")(2))
        (top / "system/with/a/long/name").mkdir(parents=True)
        self.point("through", 1)
        self.point("system", 1)
        self.set("define", 1)

    @staticmethod
    def _define(macro):
        return lambda number: f"#define {macro} {number}\n"

    def _scripted(self, number):
        self.object("scripted", number)
        return self.top / f"made/scripted{number}.o"

    def object(self, function, number):
        """Return the content of an object file whose function returns a number."""
        file = self.top / f"made/{function}{number}.o"
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            code = f"int {function}(void) {{ return {number}; }}"
            subprocess.run(["gcc", "-fPIC", "-c", "-xc", "-", "-o", file], input=code, text=True, check=True)
        return file.read_bytes()

    def archive(self, function, number):
        self.object(function, number)
        file = self.top / f"made/{function}{number}.a"
        subprocess.run(["ar", "rcsD", file, file.with_suffix(".o")], check=True)
        return file.read_bytes()

    def set(self, name, number):
        """Give an input another digit. Its file keeps its size, its date and its inode."""
        if name == "define":
            self.configure(defines=[f"DEFINE={number}"])
        else:
            path, content = self.files[name]
            rewrite(path, content(number))

    def point(self, name, number):
        """Make a link lead to the first or the second of two old files."""
        if name == "through":
            relink(self.root / "linked", self.top / f"targets/{number}")
        else:  # gcc lists a system header by its real path, where that is shorter.
            relink(self.top / "system/with/a/long/name/system.h", self.top / f"s{number}.h")

    def hiding_file(self, name):
        """Return a path that comes before an input's own on a search path."""
        return {
            "found": self.top / "early/found.h",
            "system": self.root / "system.h",
            "tensorflow": self.root / "tensorflow/edition.h",
            "archive": self.top / "lib-early/libarchive.a",
            "optional": self.root / "optional.h",
        }[name]

    def hide(self, name, number):
        rewrite(self.hiding_file(name), "" if name == "optional" else self.files[name][1](number))
        os.utime(self.hiding_file(name), (1000, 1000))

    def configure(self, **settings):
        self.settings |= {name.replace("_", "-"): value for name, value in settings.items()}
        document = {"project": {"name": "package", "version": "1"}, "tool": {"kitlock": self.settings}}
        put(self.root / "pyproject.toml", tomli_w.dumps(document))

    @property
    def options(self):
        return kitlock.Options(
            pins={"python": self.python, "gcc": self.top / "bin/gcc"}, cpu=True, environ=self.environ
        )

    def build(self, listener=None):
        """Build, and return the library."""
        return kitlock.build(self.root, self.options, listener=listener).artifacts[0]

    def values(self, library=None):
        """Build unless a library is given, and return the numbers in the library."""
        ctypes.CDLL(self.tensorflow / "libtensorflow_framework.so.2")
        return values_in(library or self.build(), self.top / "made")

    def work(self):
        """Build, and return the descriptions of the commands that were run."""
        events = []
        self.build(events.append)
        return sorted(event.text for event in events if event.kind == "progress")
