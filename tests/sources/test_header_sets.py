from kitlock.sources.header_sets import files_under, header_closure
from tests.machines import link, put


def test_the_closure_has_every_branch_under_the_name_that_includes_it(tmp_path):
    put(
        tmp_path / "api/a.h",
        '#include <stdio.h>\n#ifdef __cplusplus\n#include "xla/b.h"\n#endif\n/* #include "no.h" */',
    )
    put(tmp_path / "vendored/xla/b.h", '#include "api/a.h"\r\n#include "c.h"\r\n')
    put(tmp_path / "vendored/xla/c.h")
    put(tmp_path / "api/no.h")
    headers = header_closure(["api/a.h", "api/absent.h"], [tmp_path, tmp_path / "vendored"])
    assert sorted(headers) == ["api/a.h", "xla/b.h", "xla/c.h"]


def test_links_are_followed_unless_they_loop_or_dangle(tmp_path):
    top = put(tmp_path / "top/a.h").parent
    put(top / "skipped/b.h")
    link(top / "linked", put(tmp_path / "other/c.h").parent)
    link(top / "loop", top)
    link(top / "dangling.h", "nowhere")
    assert list(files_under(top, top, ["skip*"])) == ["a.h", "linked/c.h"]
