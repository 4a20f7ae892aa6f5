"""The edits of the known breaks, on a few lines that have each fault."""

import subprocess

import pytest

from kitlock.knowledge.known_breaks import break_table
from kitlock.projects.tensorflow.cures import AnchorMissing, Draft, cure, has_faulty_pin
from tests.machines import put

ROWS = {row.id: row for row in break_table().breaks}
#: For each row that replaces text: the fault, and what it must become.
REPLACEMENTS = {
    "quant-params-constructor": (
        "using DefaultQuantParamsPassBase::DefaultQuantParamsPassBase;",
        "DefaultQuantParamsPass() = default;",
    ),
    "convolution-lambda": (
        "[=, &device](Eigen::Index task_index) {\nfor (;;) {\nauto on_done = [count_down]\n}} f = [count_down]",
        "[=, &device](Eigen::Index task_index) {\nfor (;;) {\nauto on_done = [count_down = count_down]\n}} "
        "f = [count_down]",
    ),
    "toco-unused-result": (
        " model->operators.emplace(matmul_it, fc_op) + 1;\n next = model->operators.emplace(matmul_it, fc_op) + 1;",
        " model->operators.emplace(matmul_it, fc_op);\n next = model->operators.emplace(matmul_it, fc_op) + 1;",
    ),
    "lld-version-script": (
        r'["init%s" % sname, "PyInit_%s" % sname, "global:\n init_%s;\n _init_%s;"]',
        r'["init%s*" % sname, "PyInit_%s" % sname, "global:\n init_%s*;\n _init_%s*;"]',
    ),
    "python-async": ("f(unsigned char async);  // async", "f(unsigned char asynchronous);  // async"),
    "python-utf8-const": (
        "p = PyUnicode_AsUTF8AndSize(o.get(), &n); q = PyUnicode_AsUTF8String(o);",
        "p = const_cast<char*>(PyUnicode_AsUTF8AndSize(o.get(), &n)); q = PyUnicode_AsUTF8String(o);",
    ),
    "python-tp-print": ("nullptr, // tp_print\nnullptr, // tp_str", "0,       // tp_print\nnullptr, // tp_str"),
    "numpy-ufunc-const": (
        "template <typename Functor>\nvoid CompareUFunc(char** args, npy_intp* dimensions, npy_intp* steps);",
        "template <typename Functor, typename Size>\nvoid CompareUFunc(char** args, Size* dimensions, Size* steps);",
    ),
    "nccl-bin2c-path": ('[\n  "--bin2c-path=%s" % bin2c.dirname,\n]', "[\n]"),
    "nccl-prune-outputs": ("output.append(outputs)", "outputs.append(output)"),
    "cub-cuda-headers": ('["@local_cuda//:cuda_headers"]', '["@local_config_cuda//cuda:cuda_headers"]'),
    "cub-volatile-load": (
        "template <>\n__device__ __forceinline__ H ThreadLoadVolatilePointer<H>(H *p) {\n"
        "uint16_t result = *reinterpret_cast<volatile uint16_t *>(p);",
        "__device__ __forceinline__ H ThreadLoadVolatilePointer(const H *p) {\n"
        "uint16_t result = *reinterpret_cast<const volatile uint16_t *>(p);",
    ),
    "mpi-to-string": ("f(key.FullKey().ToString().c_str())", "f(std::string(key.FullKey()).c_str())"),
    "icu-archive": (
        'sum = "e15ffd84606323cb"\n"https://github.com/unicode-org/icu/archive/release-62-1.tar.gz"',
        'sum = "e15ffd84606323cb"\n'
        '"https://storage.googleapis.com/mirror.tensorflow.org/github.com/unicode-org/icu/archive/release-62-1.tar.gz"',
    ),
    "zlib-archive": ('"https://zlib.net/zlib-1.2.12.tar.gz"', '"https://zlib.net/fossils/zlib-1.2.12.tar.gz"'),
}
CACHE_H = "tensorflow/tsl/lib/io/cache.h"
RUY = "third_party/ruy/workspace.bzl"


def test_every_row_that_replaces_text_has_a_case():
    assert set(REPLACEMENTS) == {row.id for row in ROWS.values() if row.edits}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_replacement_is_made_once(tmp_path, ending):
    for name, (before, after) in REPLACEMENTS.items():
        row = ROWS[name]
        file = row.edits[0].files[0]
        put(tmp_path / name / file).write_bytes(before.replace("\n", ending).encode())
        cured = cure(row, Draft(tmp_path / name)).draft
        assert cured.edited == {file: after.replace("\n", ending)}
        assert cure(row, cured).places == 0, name


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('#define H\n#include "a.h"\nuint64_t f();', '#define H\n#include <cstdint>\n#include "a.h"\nuint64_t f();'),
        ("\ufeff#include <map>\r\nuint64_t f();", "\ufeff#include <cstdint>\r\n#include <map>\r\nuint64_t f();"),
        ("#include <map>\n# include <stdint.h>\nuint64_t f();", None),
        ("#include <map>\nlong f();", None),
    ],
)
def test_an_include_is_added_where_it_is_missing(tmp_path, before, after):
    put(tmp_path / CACHE_H).write_bytes(before.encode())
    cured = cure(ROWS["cache-cstdint"], Draft(tmp_path)).draft
    assert cured.edited.get(CACHE_H) == after
    assert cure(ROWS["cache-cstdint"], cured).places == 0


def test_a_fault_in_other_words_is_not_passed_over(tmp_path):
    put(tmp_path / "third_party/nccl/build_defs.bzl.tpl", '  "--bin2c-path=" + folder,\n')
    with pytest.raises(AnchorMissing, match=r"build_defs\.bzl\.tpl has the fault, but not in the words"):
        cure(ROWS["nccl-bin2c-path"], Draft(tmp_path))


def declaration(name, revision, more=""):
    return f'def repo():\n    archive(\n        name = "{name}",\n{more}        strip_prefix = "{revision}",\n    )\n'


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1", "-i"]])
def test_the_patches_apply_with_the_tools_of_old_releases(tmp_path, tool):
    for row in (row for row in ROWS.values() if row.patches):
        dependency = break_table().dependency[row.pin.dependency]
        checkout, download = tmp_path / row.id / "checkout", tmp_path / row.id / "download"
        put(checkout / dependency.files[0], declaration(dependency.name, row.pin.revisions[0]))
        for patch in row.patches:
            put(download / patch.file, f"one\ntwo\n{patch.before}\nthree\n")
        cured = cure(row, Draft(checkout)).draft
        (text,) = (text for name, text in cured.edited.items() if name.endswith(".patch"))
        subprocess.run([*tool, put(checkout / "made.patch", text)], cwd=download, check=True, capture_output=True)
        for patch in row.patches:
            assert (download / patch.file).read_text() == f"one\ntwo\n{patch.insert}\n{patch.before}\nthree\n"
        assert cure(row, cured).places == 0


@pytest.mark.parametrize(
    ("rule", "above", "value"),
    [
        ("attr.label()", "", '"//third_party:kitlock_ruy.patch"'),
        ("attr.label()", "def clean_dep(dep):\n", 'clean_dep("//third_party:kitlock_ruy.patch")'),
        ("attr.string_list()", "", '["//third_party:kitlock_ruy.patch"]'),
    ],
)
def test_a_new_patch_is_named_as_the_checkouts_rule_wants(tmp_path, rule, above, value):
    other = declaration("other", "1", '        patch_file = "//third_party:other.patch",\n')
    put(tmp_path / "third_party/repo.bzl", f'"patch_file": {rule},')
    put(tmp_path / RUY, above + declaration("ruy", "5bb02fbf9082") + other)
    edited = cure(ROWS["ruy-limits"], Draft(tmp_path)).draft.edited
    assert edited[RUY] == above + declaration("ruy", "5bb02fbf9082", f"        patch_file = {value},\n") + other


TWO_PATCHES = """\
        patch_file = [
            "//third_party/ruy:first.patch",
            "//third_party/ruy:last.patch",
            # "//third_party/ruy:gone.patch",
        ],
"""


@pytest.mark.parametrize(
    ("first", "is_needed"),
    [
        ("+++ b/ruy/block_map.cc\r\n+#include <limits>\r\n", False),
        ("+++ b/ruy/other.cc\n+#include <limits>\n+++ b/ruy/block_map.cc\n+int more;\n", True),
    ],
)
def test_the_last_patch_is_extended_unless_one_has_the_cure(tmp_path, first, is_needed):
    put(tmp_path / RUY, declaration("ruy", "5bb02fbf9082", TWO_PATCHES))
    put(tmp_path / "third_party/ruy/first.patch", first)
    put(tmp_path / "third_party/ruy/last.patch", "no line end")
    edited = cure(ROWS["ruy-limits"], Draft(tmp_path)).draft.edited
    assert list(edited) == ["third_party/ruy/last.patch"] * is_needed
    assert all(text.startswith("no line end\nAdded by kitlock") for text in edited.values())


@pytest.mark.parametrize("value", ["PATCHES", '"@elsewhere//:a.patch"', '"//third_party:missing.patch"'])
def test_a_patch_that_cannot_be_extended_is_reported(tmp_path, value):
    put(tmp_path / "a.patch")
    put(tmp_path / RUY, declaration("ruy", "5bb02fbf9082", f"        patch_file = {value},\n"))
    with pytest.raises(AnchorMissing, match="no file of this checkout"):
        cure(ROWS["ruy-limits"], Draft(tmp_path))


def test_a_file_of_the_new_patchs_name_is_not_written_over(tmp_path):
    put(tmp_path / RUY, declaration("ruy", "5bb02fbf9082"))
    put(tmp_path / "third_party/kitlock_ruy.patch", "mine")
    with pytest.raises(AnchorMissing, match="exists, but"):
        cure(ROWS["ruy-limits"], Draft(tmp_path))


def test_a_revision_in_a_comment_is_not_the_pin(tmp_path):
    assert has_faulty_pin(ROWS["ruy-limits"], Draft(tmp_path)) is None
    put(tmp_path / RUY, "# It was 5bb02fbf9082.\n" + declaration("ruy", "0123456789ab"))
    assert has_faulty_pin(ROWS["ruy-limits"], Draft(tmp_path)) is False
