import pytest

from kitlock import InputError
from kitlock.knowledge.kernel_flags import ClangFlags, translate_for_clang


@pytest.mark.parametrize(
    ("nvcc", "expected"),
    [
        ("-DA=1 -D B -I/x", ClangFlags(["-DA=1", "-DB", "-I/x"], ["-DA=1", "-DB", "-I/x"])),
        ("-Xcompiler -Wall,-g", ClangFlags(["-Wall", "-g"], ["-Wall"])),
        ("-Xcompiler=-O0,-DA", ClangFlags(["-O0", "-DA"], ["-DA"])),
        (r'-DA=1,B=x\,y,C="p,q"', ClangFlags(*2 * [["-DA=1", "-DB=x,y", '-DC="p,q"']])),
        ("--maxrregcount=32 -Xptxas -v", ClangFlags(ptxas=["--maxrregcount=32", "-v"])),
        ("--fmad false", ClangFlags(device=["-ffp-contract=off"], ptxas=["--fmad=false"])),
        ("--fmad=true --expt-relaxed-constexpr -O3", ClangFlags(host=["-O3"])),
    ],
)
def test_nvccs_options_become_clangs(nvcc, expected):
    assert translate_for_clang(nvcc.split()) == expected


@pytest.mark.parametrize("flag", ["-rdc=true", "--fmad=maybe", "--maxrregcount"])
def test_an_option_without_a_counterpart_is_refused_with_the_way_back(flag):
    with pytest.raises(InputError, match=flag) as raised:
        translate_for_clang([flag])
    assert "--cuda-compiler nvcc" in raised.value.hint
