from kitlock.builder.output_filter import OutputFilter

OUTPUT = """\
In file included from /src/op.cc:1:
/tf/include/a.h: In function 'void f()':
/tf/include/a.h:3:1: warning: theirs [-Wall]
    3 | int x;
/tf/include/b.h:9:1: note: about theirs
/tf/include/c.h(7): warning #177-D: theirs too
  int y;
Remark: The warnings can be suppressed with "-diag-suppress <warning-number>"
links/abc/op.cc: In function 'void g()':
links/abc/op.cc:5:2: \x1b[35mwarning:\x1b[0m mine
    5 | int z;
FAILED: [code=1] op.o
g++ -a -very -long -command
/tf/include/d.h:1:1: error: caused by me
/src/op.cc:8:1: note: here
ld: cannot find -lmissing
ninja: build stopped: subcommand failed.
"""


def test_own_warnings_and_every_error_get_through():
    output = OutputFilter(["/tf/"], {"links/abc": "/my ops"})
    for line in OUTPUT.splitlines():
        output.add(line)
    assert output.warnings == "/my ops/op.cc: In function 'void g()':\n/my ops/op.cc:5:2: warning: mine\n    5 | int z;"
    assert (
        output.errors
        == "/tf/include/d.h:1:1: error: caused by me\n/src/op.cc:8:1: note: here\nld: cannot find -lmissing"
    )


def test_a_flood_is_cut_and_the_unrecognised_shows_its_end():
    flood, odd = OutputFilter(), OutputFilter()
    for number in range(1000):
        flood.add(f"a.cc:{number}:1: error: {'x' * 1000}")
        odd.add(f"line {number}")
    assert flood.errors.startswith("a.cc:0:1") and len(flood.errors) < 60_000
    assert odd.errors.endswith("line 999")


def test_many_warnings_shrink_to_one_of_each_kind():
    output = OutputFilter()
    for number in range(30):
        output.add(f"op.cc:{number}:1: warning: old [-Wdeprecated-declarations]")
    output.add("op.cc:40:1: warning: no return statement [-Wreturn-type]")
    assert output.brief_warnings.splitlines() == [
        "op.cc:0:1: warning: old [-Wdeprecated-declarations]",
        "op.cc:40:1: warning: no return statement [-Wreturn-type]",
        "... and 29 more warnings, which the log has",
    ]


def test_a_traceback_keeps_its_exception_and_is_no_part_of_a_compilers_error():
    traceback = ["Traceback (most recent call last):", *(f"  frame {number}" for number in range(50)), "KeyError: 'x'"]
    alone, after_error = OutputFilter(), OutputFilter()
    after_error.add("op.cc:1:2: error: wrong")
    for line in traceback:
        alone.add(line)
        after_error.add(line)
    assert alone.first_error.splitlines() == [traceback[0], *traceback[-7:]]
    assert after_error.first_error == "op.cc:1:2: error: wrong"
