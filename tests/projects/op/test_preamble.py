import pytest

from kitlock.projects.op.preamble import Preamble, Preambles, shared_headers
from kitlock.projects.support.macros import device_macros
from kitlock.sources.includes import IncludeGraph, SourceCache
from tests.machines import put

OP_H, KERNEL_H, SHAPES_H = (f"tensorflow/core/framework/{name}.h" for name in ("op", "op_kernel", "shape_inference"))
OP, KERNEL = f'#include "{OP_H}"\n', f'#include "{KERNEL_H}"\n'


@pytest.fixture
def preamble_of(tmp_path):
    def read(text):
        own = f'#ifndef OWN_H_\n#define OWN_H_\n#include "own.h"\n#define EIGEN_USE_THREADS\n{OP}#endif\n'
        put(tmp_path / "own.h", own)
        graph = IncludeGraph(SourceCache(), device_macros(on_gpu=True), [])
        return Preambles(graph).of(put(tmp_path / "op.cc", text))

    return read


@pytest.mark.parametrize(
    ("text", "defines"),
    [
        (f"#include <vector>\n#define BLOCK 8\n{OP}", ()),
        (f"\ufeff#define EIGEN_USE_THREADS // why\r\n{OP}", ("EIGEN_USE_THREADS",)),
        (
            f"#if GOOGLE_CUDA\n#define EIGEN_USE_GPU\n#else\n#define EIGEN_DONT_VECTORIZE\n#endif\n{OP}",
            ("EIGEN_USE_GPU",),
        ),
        ('#include "own.h"\n#define EIGEN_USE_THREADS\n', ("EIGEN_USE_THREADS",)),
        (f"/* #define EIGEN_USE_THREADS */\n{OP}", ()),
        (f"{OP}#define EIGEN_USE_THREADS\n", None),
        (f"#ifdef FAST\n#define EIGEN_USE_THREADS\n#endif\n{OP}", None),
        (f"#undef NDEBUG\n{OP}", None),
        (f"namespace own {{\n{OP}}}\n", None),
        (f"#pragma pack(1)\n{OP}", None),
        (f"#include <elsewhere.h>\n{OP}", None),
        (f'#define CONFIG "own.h"\n#include CONFIG\n{OP}', None),
        (f"#include <math.h>\n#include <cuda_runtime.h>\n{OP}#include <elsewhere.h>\n", ()),
        ("#include <vector>\n", None),
    ],
)
def test_only_what_is_sure_to_be_configured_alike_is_precompiled(preamble_of, text, defines):
    found = preamble_of(text)
    assert (found and found.defines) == defines


def test_only_headers_that_the_source_is_certain_to_include_are_taken(preamble_of):
    assert preamble_of(f"{OP}#ifdef FAST\n{KERNEL}#endif\n").headers == (OP_H,)
    assert preamble_of(f"{KERNEL}{OP}{KERNEL}").headers == (KERNEL_H, OP_H)


def test_the_macros_that_come_before_a_header_are_noted(preamble_of):
    found = preamble_of(f"#define BLOCK 8\n#ifdef CHECK\n#endif\n{OP}#define LATE 1\n")
    assert (found.own_macros, found.tested_macros) == ({"BLOCK"}, {"CHECK"})


def test_sources_share_the_headers_that_they_all_have():
    chosen = shared_headers(
        {
            "a": Preamble((), (OP_H, KERNEL_H, SHAPES_H)),
            "b": Preamble((), (KERNEL_H, OP_H)),
            "only ops": Preamble((), (OP_H,)),
            "configured": Preamble(("EIGEN_USE_GPU",), (KERNEL_H,)),
        }
    )
    assert chosen == {"a": (OP_H, KERNEL_H), "b": (OP_H, KERNEL_H), "only ops": (OP_H,), "configured": (KERNEL_H,)}
