import pytest

from kitlock import InputError
from kitlock.sources import starlark
from kitlock.sources.starlark import UNKNOWN, Interpreter


def run(text, files=None):
    """Return a file's symbols, and the arguments of each rule that it calls."""
    rules = []
    symbols = Interpreter(rules.append).run(text, "test.bzl", lambda label: (files or {}).get(label, {}))
    return symbols, rules


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ('"v%s-%d" % ("a", 2)', "va-2"),
        ('"{v}.zip".format(v = "1.2".replace(".", "_"))', "1_2.zip"),
        ('"https://host/x"[8:]', "host/x"),
        ('[m + "/a" for m in ["x", "y"] if m != "x"]', ["y/a"]),
        ('{k: v for k, v in {"a": 1}.items()}', {"a": 1}),
        ('"" or None or "c"', "c"),
        ('"a" if not "b".startswith("b") else "z"', "z"),
        ('struct(url = "u").url', "u"),
        ('str(Label("//a:b"))', "//a:b"),
        ('dict({"a": 1}, b = -2)', {"a": 1, "b": -2}),
    ],
)
def test_expressions_have_their_values_in_starlark(expression, value):
    assert run(f"x = {expression}")[0]["x"] == value


@pytest.mark.parametrize(
    "expression",
    [
        '"a" + missing',
        '"%s" % missing',
        '"{}".format([missing])',
        "str(missing)",
        'missing == "a"',
        '"a" if missing else "b"',
        '"a".__class__',
        'open("/etc/passwd")',
        '"a" * 1000000000000',
        "[][0]",
    ],
)
def test_what_cannot_be_worked_out_is_unknown(expression):
    assert run(f"x = {expression}")[0]["x"] is UNKNOWN


def test_macros_pass_their_arguments_on_to_rules():
    text = """
def archive(name, suffix = ".zip", *mirrors, flag = True, **rest):
    if native.existing_rule(name):
        return
    urls = []
    for mirror in mirrors:
        if mirror == "skip":
            continue
        if mirror == "stop":
            break
        urls += [mirror + name + suffix]
    rule(name = name, urls = urls, flag = flag, **rest)

archive("a", ".tar", "x/", "skip", "y/", "stop", "z/", sha256 = "1")
"""
    assert run(text)[1][-1] == {"name": "a", "urls": ["x/a.tar", "y/a.tar"], "flag": True, "sha256": "1"}


def test_a_load_may_mix_aliases_and_plain_names():
    text = 'load(\n  "//a:b.bzl",  # (why)\n  first = "one",\n  "two",\n  "absent",\n)\n'
    symbols, _ = run(text, {"//a:b.bzl": {"one": 1, "two": 2}})
    assert (symbols["first"], symbols["two"]) == (1, 2) and symbols["absent"] is UNKNOWN


def test_a_file_that_is_not_starlark_defines_nothing():
    assert run("def (") == ({}, [])


def test_a_file_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(starlark, "MAX_STEPS", 1000)
    with pytest.raises(InputError, match="limit of 1000 steps"):
        run("def f():\n  f()\n  f()\nf()")
