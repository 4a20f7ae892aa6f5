import pytest

from kitlock.config.settings import read_settings
from kitlock.model.errors import InputError
from kitlock.projects.op.project import OpProject
from kitlock.projects.op.tree import Tree
from kitlock.projects.own_build.choice import choose_own_build, choose_without_inference, default_file

START = "cmake_minimum_required(VERSION 3.18)\nproject(warp)\nfind_package(TensorFlow)\n"
LIBRARY = "add_library(warp SHARED warp.cc)\n"
IMPORTS = "import os, subprocess, tensorflow as tf\nfrom setuptools import Extension, setup\n"
IF_FAST = "#ifdef WARP_FAST\nint fast;\n#endif"
CONFIG = '#include "config.h"'
SUBPROJECT = {"fft/CMakeLists.txt": "project(fft C)\nadd_library(fft STATIC fft.c)", "fft/fft.c": "int fft;"}


def op(code="", name="Warp"):
    return f'#include "tensorflow/core/framework/op.h"\n{code}\nREGISTER_OP("{name}");\n'


def cmake(text, code="", others=()):
    """A project whose `text` starts at line 4."""
    return {"CMakeLists.txt": START + text, "warp.cc": op(code), **dict(others)}


def setup_py(text, code="", others=(), extension="", arguments=""):
    """A project whose `text` starts at line 4, and may add to the extension's lists."""
    script = (
        f"{IMPORTS}sources, flags, macros, libs = ['warp.cc'], tf.sysconfig.get_compile_flags(), [], []\n{text}\n"
        f"op = Extension('warp', sources, extra_compile_args=flags, define_macros=macros, libraries=libs,{extension})\n"
        f"setup(name='warp', ext_modules=[op], {arguments})\n"
    )
    return {"setup.py": script, "warp.cc": op(code), **dict(others)}


@pytest.fixture
def choose(folder_with):
    def choose(files):
        root = folder_with(files)
        try:
            choice = choose_own_build(OpProject.read(root, read_settings(root)))
        except InputError:
            choice = choose_without_inference(root)
        return choice and (choice.system, str(choice.file.relative_to(root)), choice.why)

    return choose


def cases(table):
    return pytest.mark.parametrize(("files", "why"), table.values(), ids=table)


DRIVEN_CMAKE = {
    "configured header": (
        cmake("configure_file(config.h.in config.h)\n" + LIBRARY, CONFIG, {"config.h.in": ""}),
        "CMakeLists.txt:4 generates config.h, which the op's sources include",
    ),
    "header from an earlier build": (
        cmake("configure_file(c.in ${PROJECT_SOURCE_DIR}/config.h)\n" + LIBRARY, CONFIG, {"config.h": ""}),
        "CMakeLists.txt:4 generates config.h, so the copy that the op's sources use may be stale",
    ),
    "header written by a function in a module": (
        cmake(
            "include(cmake/Stamp.cmake)\nstamp()\n" + LIBRARY,
            "#include <warp/rev.h>",
            {"cmake/Stamp.cmake": 'function(stamp)\n  file(WRITE ${CMAKE_BINARY_DIR}/warp/rev.h "")\nendfunction()'},
        ),
        "cmake/Stamp.cmake:2 generates rev.h, which the op's sources include",
    ),
    "generated source": (
        cmake("add_custom_command(\n  OUTPUT lut.cc\n  COMMAND gen)\nadd_library(warp MODULE warp.cc lut.cc)"),
        "CMakeLists.txt:4 generates lut.cc, which is one of the op's sources",
    ),
    "protobuf": (
        cmake("protobuf_generate_cpp(SRCS HDRS proto/plan.proto)\n" + LIBRARY, '#include "proto/plan.pb.h"'),
        "CMakeLists.txt:4 generates plan.pb.h, which the op's sources include",
    ),
    "script at configure time": (
        cmake(
            "execute_process(COMMAND ${PYTHON} ${CMAKE_SOURCE_DIR}/gen.py)\n" + LIBRARY,
            '#include "taps.inc"',
            {"gen.py": "open('taps.inc', 'w').write('1')"},
        ),
        "CMakeLists.txt:4 generates taps.inc, which the op's sources include",
    ),
    "computed macro": (
        cmake(LIBRARY + 'target_compile_definitions(warp PRIVATE REV="${GIT_REV}")', "const char* rev = REV;"),
        "CMakeLists.txt:5 computes the value of REV, which the op's sources need",
    ),
    "only the op is generated": (
        {
            "CMakeLists.txt": START + "configure_file(op.cc.in op.cc)\nadd_library(warp SHARED op.cc util.cc)",
            "op.cc.in": op(),
            "util.cc": "int util;",
        },
        "CMakeLists.txt:4 generates op.cc, which is one of the op's sources",
    ),
    "every source is generated": (
        {"CMakeLists.txt": START + "configure_file(warp.cc.in warp.cc)\n" + LIBRARY, "warp.cc.in": op()},
        "no op sources were found without running it, and it builds against TensorFlow (CMakeLists.txt:3)",
    ),
    "op that is off by default": (
        cmake(f'option(WITH_TF "" OFF)\nconfigure_file(c.in config.h)\nif(WITH_TF)\n{LIBRARY}endif()', CONFIG),
        "CMakeLists.txt:5 generates config.h, which the op's sources include",
    ),
    "option for a macro": (
        cmake('option(FAST "" OFF)\nif(FAST)\nadd_definitions(-DWARP_FAST)\nendif()\n' + LIBRARY, IF_FAST),
        "the option FAST (CMakeLists.txt:4) decides the macro WARP_FAST, which the op's sources use",
    ),
    "option in a generator expression": (
        cmake(
            'option(FAST "" ON)\n' + LIBRARY + "target_compile_definitions(warp PRIVATE $<$<BOOL:${FAST}>:WARP_FAST>)",
            IF_FAST,
        ),
        "the option FAST (CMakeLists.txt:4) decides the macro WARP_FAST, which the op's sources use",
    ),
    "cached value": (
        cmake('set(TILE 16 CACHE STRING "")\nadd_compile_definitions(TILE=${TILE})\n' + LIBRARY, "int a[TILE];"),
        "the option TILE (CMakeLists.txt:4) decides the macro TILE, which the op's sources use",
    ),
    "cached choice of a source": (
        cmake(
            f'set(FFT own CACHE STRING "")\n{LIBRARY}'
            'if(FFT STREQUAL "mkl")\ntarget_sources(warp PRIVATE mkl.cc)\nendif()',
            others={"mkl.cc": "int mkl;"},
        ),
        "the option FFT (CMakeLists.txt:4) decides whether mkl.cc is in the op library",
    ),
    "option for a library": (
        cmake(f'option(USE_CUDNN "" ON)\n{LIBRARY}if(USE_CUDNN)\ntarget_link_libraries(warp cudnn)\nendif()'),
        "the option USE_CUDNN (CMakeLists.txt:4) decides whether the op links cudnn",
    ),
    "subproject": (
        cmake(f"add_subdirectory(fft)\n{LIBRARY}target_link_libraries(warp PRIVATE fft)", others=SUBPROJECT),
        "the op links fft, which the bundled project at fft/CMakeLists.txt:1 builds",
    ),
    "subproject behind an alias": (
        cmake(
            f"add_subdirectory(fft)\nadd_library(Fast::Fourier ALIAS fft)\n{LIBRARY}"
            "target_link_libraries(warp Fast::Fourier)",
            others=SUBPROJECT,
        ),
        "the op links fft, which the bundled project at fft/CMakeLists.txt:1 builds",
    ),
    "fetched library": (
        cmake(f"FetchContent_Declare(fmt URL fmt.zip)\n{LIBRARY}target_link_libraries(warp fmt::fmt)"),
        "the op uses fmt, which CMakeLists.txt:4 brings in",
    ),
    "fetched headers": (
        cmake("FetchContent_Declare(nanoflann URL n.zip)\n" + LIBRARY, "#include <nanoflann.hpp>"),
        "the op uses nanoflann, which CMakeLists.txt:4 brings in",
    ),
    "external project behind an imported target": (
        cmake(
            "ExternalProject_Add(kiss_ext SOURCE_DIR kiss)\nadd_library(dft STATIC IMPORTED)\n"
            f"add_dependencies(dft kiss_ext)\n{LIBRARY}target_link_libraries(warp dft)"
        ),
        "the op uses kiss_ext, which CMakeLists.txt:4 brings in",
    ),
}

DRIVEN_SETUP = {
    "written header": (
        setup_py("with open(os.path.join(os.path.dirname(__file__), 'config.h'), 'w') as f: f.write('')", CONFIG),
        "setup.py:4 generates config.h, which the op's sources include",
    ),
    "header from an earlier build": (
        setup_py("from pathlib import Path\nPath('config.h').write_text('')", CONFIG, {"config.h": ""}),
        "setup.py:5 generates config.h, so the copy that the op's sources use may be stale",
    ),
    "protoc": (
        setup_py("subprocess.check_call(['protoc', '--cpp_out=.', 'plan.proto'])", '#include "plan.pb.h"'),
        "setup.py:4 generates plan.pb.h, which the op's sources include",
    ),
    "generator script": (
        setup_py("os.system('sh gen.sh')\nsources.append('lut.cc')", others={"gen.sh": "seq 9 > lut.cc"}),
        "setup.py:4 generates lut.cc, which is one of the op's sources",
    ),
    "computed macro": (
        setup_py("macros.append(('REV', subprocess.check_output(['git', 'describe'])))", "auto rev = REV;"),
        "setup.py:4 computes the value of REV, which the op's sources need",
    ),
    "every source is generated": (
        {"setup.py": setup_py("")["setup.py"], "warp.cc.j2": op()},
        "no op sources were found without running it, and it builds against TensorFlow (setup.py:1)",
    ),
    "switch for a flag": (
        setup_py("if os.environ.get('FAST') == '1':\n    flags.append('-DWARP_FAST')", IF_FAST),
        "the environment variable FAST (setup.py:4) decides the macro WARP_FAST, which the op's sources use",
    ),
    "switch through a helper": (
        setup_py(
            "def on(name): return os.getenv(name)\nfast = on('FAST')\nif fast: macros += [('WARP_FAST', None)]", IF_FAST
        ),
        "the environment variable FAST (setup.py:6) decides the macro WARP_FAST, which the op's sources use",
    ),
    "value with a default": (
        setup_py("""flags += [f"-DTILE={os.getenv('TILE', 8)}"]""", "#ifndef TILE\n#define TILE 8\n#endif"),
        "the environment variable TILE (setup.py:4) decides the macro TILE, which the op's sources use",
    ),
    "switch for a source": (
        setup_py("sources += ['mkl.cc'] if 'USE_MKL' in os.environ else []", others={"mkl.cc": "int mkl;"}),
        "the environment variable USE_MKL (setup.py:4) decides whether mkl.cc is in the op library",
    ),
    "switch for a library": (
        setup_py("if os.environ['WITH_PNG']:\n    libs.append('png')"),
        "the environment variable WITH_PNG (setup.py:4) decides whether the op links png",
    ),
    "build_clib": (
        setup_py("", arguments="libraries=[('fft', {'sources': ['fft/fft.c']})]"),
        "the op links fft, which setup.py:6 builds",
    ),
    "make for a library": (
        setup_py("subprocess.run(['make', '-C', 'fft'])\nlibs.append('fft')", extension="library_dirs=['fft']"),
        "the op links fft, which the command at setup.py:4 builds",
    ),
    "make for an archive": (
        setup_py("os.system('cd fft && ./configure && make')", extension="extra_objects=['fft/libfft.a']"),
        "the op links libfft.a, which the command at setup.py:4 builds",
    ),
}

GPU_OPTION = 'option(WITH_GPU "" ON)\nif(WITH_GPU)\nadd_definitions(-DWARP_FAST)\nendif()\n'
FAST_OPTION = GPU_OPTION.replace("WITH_GPU", "FAST")
INFERRED = {
    "no build file": {"warp.cc": op(CONFIG)},
    "plain CMake": cmake(LIBRARY),
    "GPU switch": cmake(GPU_OPTION + LIBRARY, IF_FAST),
    "option for a macro that nothing tests": cmake(FAST_OPTION + LIBRARY, "// WARP_FAST is gone."),
    "option for tests": cmake(
        f'{LIBRARY}option(TESTS "" ON)\nif(TESTS)\nFetchContent_Declare(googletest URL g.zip)\n'
        "add_library(checks SHARED check.cc)\ntarget_link_libraries(checks warp gtest)\nendif()"
    ),
    "option for the op itself": cmake(f'option(BUILD_OP "" ON)\nif(BUILD_OP)\n{LIBRARY}endif()'),
    "option for the ABI": cmake(
        'set(OLD 0 CACHE STRING "")\nadd_definitions(-D_GLIBCXX_USE_CXX11_ABI=${OLD})\n' + LIBRARY,
        "#if _GLIBCXX_USE_CXX11_ABI\n#endif",
    ),
    "option that a script sets": cmake(FAST_OPTION + LIBRARY, IF_FAST, {"build.sh": "cmake -DFAST=ON ."}),
    "option that the settings decide": cmake(
        FAST_OPTION + LIBRARY, IF_FAST, {"kitlock.toml": '[library]\ndefines = ["WARP_FAST=1"]'}
    ),
    "option of one op among several": {
        **{f"warp/{name}": text for name, text in cmake(FAST_OPTION + LIBRARY, IF_FAST).items()},
        "crop/crop.cc": op(name="Crop"),
        "crop/make.sh": "g++ -shared crop.cc -o crop.so",
    },
    "option that setup.py does without": cmake(FAST_OPTION + LIBRARY) | setup_py("", IF_FAST),
    "generated files of others": cmake(
        "configure_file(v.in version.py)\nconfigure_file(v.in version.h)\n" + LIBRARY,
        '#include "tensorflow/core/public/version.h"',
    ),
    "object from nvcc": cmake(
        "add_custom_command(OUTPUT k.o COMMAND nvcc -c k.cu DEPENDS k.h)\nadd_library(warp SHARED warp.cc k.o)",
        '#include "k.h"',
        {"k.cu": '#include "k.h"', "k.h": ""},
    ),
    "copy for nvcc": cmake(
        "configure_file(k.cu.cc k.cu COPYONLY)\nadd_library(warp SHARED warp.cc k.cu)", others={"k.cu.cc": ""}
    ),
    "computed macro with a default": cmake(
        "add_definitions(-DREV=${GIT_REV})\n" + LIBRARY, "#ifndef REV\n#define REV 0\n#endif"
    ),
    "helper library of the same project": cmake(
        f"add_subdirectory(fft)\n{LIBRARY}target_link_libraries(warp fft)",
        others={**SUBPROJECT, "fft/CMakeLists.txt": "add_library(fft fft.c)"},
    ),
    "subproject that the op does not link": cmake("add_subdirectory(fft)\n" + LIBRARY, others=SUBPROJECT),
    "plain setup.py": setup_py("open('version.py', 'w').write(open('warp.cc').read())"),
    "CUDA_HOME": setup_py("if 'CUDA_HOME' in os.environ:\n    flags.append('-DWARP_FAST')", IF_FAST),
    "debug switch": setup_py("if os.getenv('DEBUG'):\n    flags += ['-g', '-DWARP_FAST']", IF_FAST),
    "platform test": setup_py("if os.name == 'nt':\n    flags.append('-DWARP_FAST')", IF_FAST),
    "kernel from make": setup_py("os.system('make kernel.o')", extension="extra_objects=['kernel.o']"),
    "setup.py that runs a plain CMake": cmake(LIBRARY, others={"setup.py": "import os\nos.system('cmake . && make')"}),
    "no sources and no TensorFlow": {"CMakeLists.txt": "# Not for TensorFlow.\nadd_library(a SHARED a.cc)"},
    "no sources and no library": {"CMakeLists.txt": START + "add_executable(a a.cc)", "a.cc": "int main() {}"},
    "pure Python": {"setup.py": IMPORTS + "setup(install_requires=['tensorflow'])"},
}


@cases(DRIVEN_CMAKE)
def test_cmake_is_driven_where_it_does_more(choose, files, why):
    assert choose(files) == ("cmake", "CMakeLists.txt", why)


@cases(DRIVEN_SETUP)
def test_setup_py_is_driven_where_it_does_more(choose, files, why):
    assert choose(files) == ("setuptools", "setup.py", why)


@pytest.mark.parametrize("files", INFERRED.values(), ids=INFERRED)
def test_inference_keeps_the_rest(choose, files):
    assert choose(files) is None


@pytest.mark.parametrize(
    ("script", "system", "file"),
    [
        ("from skbuild import setup\nsetup()", "setuptools", "setup.py"),
        ("tool = which('cmake')\nsubprocess.check_call([tool, 'csrc'])", "setuptools", "setup.py"),
        ("subprocess.call(['git', 'describe'])\nsetup(setup_requires=['cmake'])", "cmake", "csrc/CMakeLists.txt"),
    ],
)
def test_a_setup_py_wins_only_if_it_runs_cmake(choose, script, system, file):
    files = {f"csrc/{name}": text for name, text in cmake(FAST_OPTION + LIBRARY, IF_FAST).items()}
    assert choose({**files, "setup.py": IMPORTS + script})[:2] == (system, file)


@pytest.mark.parametrize(
    ("files", "system", "expected"),
    [
        ({"CMakeLists.txt": "add_subdirectory(op)", "op/CMakeLists.txt": START + LIBRARY}, "cmake", "CMakeLists.txt"),
        ({"app/CMakeLists.txt": START, "csrc/CMakeLists.txt": START + LIBRARY}, "cmake", "csrc/CMakeLists.txt"),
        ({"a/CMakeLists.txt": START + LIBRARY, "b/CMakeLists.txt": START + LIBRARY}, "cmake", None),
        ({"third_party/CMakeLists.txt": START + LIBRARY}, "cmake", None),
        ({"setup.py": "setup()", "tf/setup.py": setup_py("")["setup.py"]}, "setuptools", "tf/setup.py"),
        ({"setup.py": "setup()"}, "setuptools", "setup.py"),
        ({"tools/other/setup.py": "setup()"}, "setuptools", None),
    ],
)
def test_the_default_file_is_the_top_most_that_builds_the_op(folder_with, files, system, expected):
    root = folder_with(files)
    assert default_file(Tree.walk(root), system) == (expected and root / expected)
