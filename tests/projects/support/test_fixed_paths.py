from pathlib import Path

import pytest

from kitlock import Install, Options, Plan
from kitlock.model.diagnostic import to_cause
from kitlock.model.install import Host
from kitlock.model.version import Version
from kitlock.projects.op.tree import Tree
from kitlock.projects.support.fixed_paths import (
    build_files_of,
    describe,
    edited_files,
    find_fixed_paths,
    fixed_path_diagnostics,
)
from tests.machines import put

PLAN = Plan(
    host=Host(os="linux", machine="x86_64"),
    selected={
        "python": Install(kind="python", version=Version.parse("3.11.7"), path=Path("/env/bin/python")),
        "gcc": Install(kind="gcc", version=Version.parse("12.2.0"), path=Path("/usr/bin/gcc")),
    },
    reasons={},
)
SH, MAKE, CMAKE, PY = "compile.sh", "Makefile", "CMakeLists.txt", "jit.py"
ASKS = "-c 'import tensorflow'"

#: A file's name, its text with the part that changes between « and », and what that part becomes.
EDITS = [
    (SH, "#/bin/bash\n«/opt/cuda/bin/nvcc» a.cu \\\n -o a.o", "${NVCC:-/opt/cuda/bin/nvcc}"),
    (SH, "cd a && if true; then «g++-4.8» a.cc; fi", "${CXX:-g++-4.8}"),
    (SH, "CC=clang\n«gcc-5» a.c", "gcc"),
    (SH, f"FLAGS=( $(«python2» {ASKS}) )", "${PYTHON:-python2}"),
    (SH, f'INC="`«/usr/bin/python3» {ASKS}`"', "${PYTHON:-/usr/bin/python3}"),
    (SH, 'CUDA_ROOT=«/opt/cuda/»\n"$CUDA_ROOT"/bin/nvcc a\n${CUDA_ROOT}bin/nvcc b', "${CUDA_ROOT:-/opt/cuda/}"),
    (SH, "top=«'/opt/cuda'»\ncc=$top/bin/nvcc\n$cc a.cu", '"${CUDA_HOME:-/opt/cuda}"'),
    (SH, "V=9\nT=«/opt/cuda-$V»\n$T/bin/nvcc a.cu", "${CUDA_HOME:-/opt/cuda-$V}"),
    (SH, "T=${1:-«/opt/cuda»}\n$T/bin/nvcc a.cu", "${CUDA_HOME:-/opt/cuda}"),
    (SH, 'NV="«/opt/cuda/bin/nvcc» -O2"\n$NV a.cu', "${NVCC:-/opt/cuda/bin/nvcc}"),
    (SH, 'BIN=/opt/gcc/bin\n«"$BIN"/g++» a.cc', '${CXX:-"$BIN"/g++}'),
    (MAKE, 'BIN=/opt/gcc/bin\na:\n\t"«$(BIN)"/g++» a.cc', 'g++"'),
    (SH, "export PATH=«/opt/cuda-9»/bin:$PATH\nnvcc a.cu", "${CUDA_HOME:-/opt/cuda-9}"),
    (SH, 'CUDA_PATH=«/opt/cuda»\nif [ -d "$CUDA_PATH" ]; then nvcc a.cu; fi', "${CUDA_PATH:-/opt/cuda}"),
    (SH, "export CXX=«g++-7»\nmake", "${CXX:-g++-7}"),
    (SH, "cmake -DCMAKE_C_COMPILER=«/usr/bin/gcc-7» ..", "${CC:-/usr/bin/gcc-7}"),
    (MAKE, "CUDA_HOME «=» /opt/cuda # mine\nNV = $(CUDA_HOME)/bin/nvcc\na:\n\t@$(NV) a.cu", "?="),
    (MAKE, "ifdef A\n\tCXX «:=» /opt/bin/g++\r\nendif", "?="),
    (MAKE, "CC = «g++-5»", "g++"),
    (MAKE, "CXX = «g++-5» -pthread", "g++"),
    (MAKE, "T ?= «/opt/cuda»\nCUDA_HOME = $(T)\na:\n\t$(CUDA_HOME)/bin/nvcc a.cu", "$(or $(CUDA_PATH),/opt/cuda)"),
    (MAKE, f"INC := $(shell «python3.6» {ASKS})", "python3"),
    (MAKE, "a:\n\t-mkdir b; \\\n\t«/opt/cuda/bin/nvcc» $< -o $@", "nvcc"),
    (
        CMAKE,
        'SET(CMAKE_CUDA_COMPILER "/opt/cuda/bin/nvcc") # mine«»\r\nproject(a)',
        '\r\nif(DEFINED ENV{NVCC})\r\n  set(CMAKE_CUDA_COMPILER "$ENV{NVCC}")\r\nendif()',
    ),
    (
        CMAKE,
        ' set(T /opt/cuda CACHE PATH "")«»\nset(CUDA_TOOLKIT_ROOT_DIR ${T})',
        '\n if(DEFINED ENV{CUDA_HOME})\n   set(T "$ENV{CUDA_HOME}")\n endif()',
    ),
    (CMAKE, 'execute_process(COMMAND «python2» -c "import tensorflow")', "python"),
    (PY, "print 'old'\nos.system('cd a && «/opt/cuda/bin/nvcc» -c %s' % name)", "nvcc"),
    (PY, 'run([\n  "«g++-4.9»",\n  "a.cc"])', "g++"),
    (PY, "import os\nT = «'/opt/cuda'»\nrun(join(T, 'bin', 'nvcc'))", "os.environ.get(\"CUDA_HOME\", '/opt/cuda')"),
]
LEFT_ALONE = [
    (SH, "#!/bin/sh\n# g++-5 a.cc\necho /opt/bin/nvcc 'a; g++-5'\ncat <<END\ng++-5 a.cc\nEND\nls # ; gcc-5"),
    (SH, "T=/opt/cuda\nnvcc -I$T/include -L /opt/cuda/lib64 a.cu\n[ -x /opt/bin/nvcc ]\napt install g++-5"),
    (SH, f"python3.11 {ASKS}\n/env/bin/python {ASKS}\npython2 train.py\nvenv/bin/python {ASKS}\nclang++-9 a.cc"),
    (SH, 'if [ -z "$CUDA_HOME" ]; then CUDA_HOME=/opt/cuda; fi\n$CUDA_HOME/bin/nvcc a.cu'),
    (SH, "N=$(which nvcc) || N=/opt/cuda/bin/nvcc\n$N a.cu\nCANDIDATES=(g++-5 g++-6)"),
    (SH, "export PATH=$PATH:/opt/cuda/bin\nA=$B\nB=$A\n$A\nnvcc '$( \"` a.cu"),
    (MAKE, "CUDA_HOME ?= /opt/cuda\nCXX := g++\n#CC = gcc-5\na:\n\t$(CUDA_HOME)/bin/nvcc a.cu\n\t@echo gcc-5"),
    (MAKE, "ifndef NVCC\nNVCC = /opt/cuda/bin/nvcc\nendif\nPACKAGES = g++-5 \\\n\tgcc-5"),
    (CMAKE, "# set(CMAKE_C_COMPILER gcc-5)\nmessage(/usr/bin/g++)\nset(CMAKE_CXX_COMPILER g++)"),
    (CMAKE, "check_language(CUDA)\nif(NOT CMAKE_CUDA_COMPILER)\nset(CMAKE_CUDA_COMPILER /opt/bin/nvcc)\nendif()"),
    (CMAKE, "set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_C_COMPILER /opt/arm/bin/gcc)"),
    (PY, '"""g++-5 -c a.cc"""\n# "gcc-5"\nprint("gcc-5 -v")\nif a == "gcc-5": b = "gcc-5 is too old"'),
    (PY, "nvcc = os.environ.get('NVCC', '/opt/cuda/bin/nvcc')\ninclude = '/usr/lib/python2.7'"),
    (PY, "nvcc = shutil.which('nvcc') or '/opt/cuda/bin/nvcc'"),
]


def find_in(root, files):
    for name, text in files.items():
        put(root / name).write_bytes(text.encode())
    return find_fixed_paths(build_files_of(Tree.walk(root)), PLAN)


@pytest.mark.parametrize(("name", "marked", "replacement"), EDITS)
def test_a_fixed_path_gets_an_edit_after_which_none_is_left(tmp_path, name, marked, replacement):
    before, old, after = marked.replace("»", "«").split("«")
    (file,) = edited_files(find_in(tmp_path, {name: before + old + after}))
    assert file.ported == before + replacement + after
    assert find_in(tmp_path, {name: file.ported}) == []


@pytest.mark.parametrize(("name", "text"), LEFT_ALONE)
def test_what_starts_nothing_or_can_be_overruled_is_left_alone(tmp_path, name, text):
    assert find_in(tmp_path, {name: text}) == []


def test_a_path_is_named_with_the_line_of_the_included_file_that_fixes_it(tmp_path):
    makefile = "include ../config.mk\na:\n\t$(CUDA_HOME)/bin/nvcc a.cu"
    found = find_in(tmp_path, {"config.mk": "\nCUDA_HOME := /opt/cuda-8.0\n", "ops/Makefile": makefile})
    assert [describe(fixed, tmp_path) for fixed in found] == [
        "config.mk:2 fixes nvcc to /opt/cuda-8.0, so the chosen one is not used there; `kitlock port` shows the edit"
    ]
    (diagnostic,) = fixed_path_diagnostics(found, tmp_path)
    cause = to_cause(diagnostic, Options(), tmp_path)
    assert cause.cause == "fixed-path"
    assert cause.fix.splitlines() == [
        f"kitlock port --write {tmp_path}   # makes the edits below",
        f"{tmp_path}/config.mk:2: assign CUDA_HOME with ?= instead of :=",
    ]
