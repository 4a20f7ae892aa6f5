"""No file keeps a reader busy for long, and a large project's honest build file is still read to its end."""

import logging
import time

import pytest

from kitlock import init
from kitlock.projects.op.infer.build_files import read_build_files
from kitlock.projects.op.infer.python_modules import PythonModules
from kitlock.projects.op.tree import Tree
from tests.stand_in import op

CUT_SHORT = "is read only in part"
DIGITS = "1 2 3 4 5 6 7 8 9"
LOOPS = f"for a in {DIGITS}; do\n" * 20
LONG_SHELL_VALUE = "A=x\n" + "A=$A$A\n" * 17
LONG_MAKE_LIST = "A := x\n" + "A := $(A) $(A)\n" * 15
LOAD = "\ntf.load_op_library(x)\n"
ENDLESS_FILES = {
    "shell: nested loops": ("make.sh", LOOPS + "cc -o $a"),
    "shell: one output": ("make.sh", LOOPS + "cc -o a.so -DA=$a; cp a.so b.so"),
    "shell: many outputs": ("make.sh", LOOPS + "N=x$N; cc -shared -o $N"),
    "shell: ever deeper folders": ("make.sh", LOOPS + "cd a; cc -o a"),
    "shell: deep nesting": ("make.sh", "for a in 1; do\n" * 2000 + "cc -o a"),
    "shell: a huge value": ("make.sh", LONG_SHELL_VALUE + "cc -o " + "$A" * 100_000),
    "shell: many stars": ("make.sh", LONG_SHELL_VALUE + "cc -o ${A%*x*x*x*y}"),
    "shell: a winding pattern": ("make.sh", "for a in " + "*/../" * 30 + "none; do cc -o a; done"),
    "shell: unclosed braces": ("make.sh", "cc -o " + "${" * 100_000),
    "make: a variable that names itself": ("Makefile", "A = $(A) $(A)\ninclude Makefile\nx.so:\n\tcc -o $@ $(A)"),
    "make: a chain of rules": ("Makefile", "%.o: %.o.o\n\tcc -o $@\nx.so: x.o"),
    "make: nested loops": ("Makefile", LONG_MAKE_LIST + "B := $(foreach a,$(A),$(foreach b,$(A),x))"),
    "make: a huge substitution": ("Makefile", LONG_MAKE_LIST + "B := $(subst x,$(A),$(A))"),
    "make: a huge prefix": ("Makefile", LONG_MAKE_LIST + "B := $(addprefix $(A),$(A))"),
    "make: a huge filter": ("Makefile", LONG_MAKE_LIST + "B := $(filter $(A:x=y),$(A))"),
    "make: loops in a recipe": ("Makefile", "a:\n\t" + LOOPS.replace("\n", " ") + "cc -o $$a"),
    "cmake: a macro that calls itself": ("CMakeLists.txt", "macro(m)\nset(A ${A}${A}x)\nm()\nm()\nendmacro()\nm()"),
    "cmake: nested loops": ("CMakeLists.txt", f"foreach(a {DIGITS})\n" * 20 + "add_library(a${a} SHARED a.cc)"),
    "cmake: searches": ("CMakeLists.txt", f"foreach(a {DIGITS})\n" * 20 + "file(GLOB_RECURSE A *.cc)"),
    "cmake: a long condition": ("CMakeLists.txt", "if(" + "NOT " * 5000 + "A)"),
    "bazel: a long sum": ("BUILD", "x = ['a']\n" + "x = x + x\n" * 40 + "cc_library(name = x)\n" * 100),
    "setup.py: many extensions": ("setup.py", "x = 'a'\n" + "x = x or x\n" * 40 + "Extension(x, [])\n" * 500),
    "python: many calls": ("wrapper.py", "x = 'a'\n" + "x = x or x\n" * 40 + LOAD * 100),
    "python: lists in lists": ("wrapper.py", "def f(a):\n  return [a, a]\nx = " + "f(" * 40 + "1" + ")" * 40 + LOAD),
    "python: sums": ("wrapper.py", "def f(a):\n" + "  a += a\n" * 60 + "  return a\nx = f('a')" + LOAD),
}


@pytest.mark.parametrize("case", ENDLESS_FILES)
def test_a_file_that_never_ends_is_cut_short(folder_with, caplog, case):
    name, text = ENDLESS_FILES[case]
    root = folder_with({"src/warp.cc": op("Warp"), "other/a.h": "", name: text})
    caplog.set_level(logging.DEBUG, "kitlock")
    start = time.process_time()
    assert "src/warp.cc" in init(root, dry_run=True).text
    assert time.process_time() - start < 3
    assert caplog.text.count(f"{root / name} {CUT_SHORT}") == 1


def test_what_was_read_before_the_limit_is_kept(folder_with):
    root = folder_with({"warp.cc": op("Warp"), "make.sh": "cc -shared warp.cc -o early.so\n" + LOOPS + "true"})
    assert 'output = "early.so"' in init(root, dry_run=True).text


FLAGS = " ".join(f"-DFLAG_{number} -Iinclude/{number}" for number in range(20))
HONEST_FILES = {
    "make.sh": f'FLAGS="{FLAGS}"\nfor f in *.cc; do g++ $FLAGS -c $f -o ${{f%.*}}.o; done\ng++ -shared *.o -o all.so',
    "Makefile": f"FLAGS = {FLAGS}\nall.so: $(patsubst %.cc,%.o,$(wildcard *.cc))\n\t$(CXX) -shared $^ -o $@\n"
    "%.o: %.cc\n\t$(CXX) $(FLAGS) -c $< -o $@",
    "CMakeLists.txt": "file(GLOB all *.cc)\nforeach(f ${all})\nlist(APPEND kept ${f})\nendforeach()\n"
    "add_library(all SHARED ${kept})",
}


@pytest.mark.parametrize("name", HONEST_FILES)
def test_a_large_project_has_a_larger_budget(folder_with, caplog, name):
    root = folder_with({name: HONEST_FILES[name], **{f"source_{number}.cc": "" for number in range(300)}})
    caplog.set_level(logging.DEBUG, "kitlock")
    targets = read_build_files(Tree.walk(root), PythonModules([])).targets
    assert any(target.is_shared for target in targets)
    assert CUT_SHORT not in caplog.text


def test_a_cmake_library_gets_its_folders_options_although_a_subfolder_never_ends(folder_with):
    files = {
        "CMakeLists.txt": "add_definitions(-DTILE=8)\nadd_library(warp SHARED warp.cc)\nadd_subdirectory(other)",
        "other/CMakeLists.txt": f"foreach(a {DIGITS})\n" * 20,
        "warp.cc": op("Warp", "int tile = TILE;"),
    }
    assert "TILE=8" in init(folder_with(files), dry_run=True).text
