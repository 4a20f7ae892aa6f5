"""Print docs/compatibility.md from the rules. `make docs` runs this, and a test keeps the page current."""

import re

from kitlock import Options, compat
from kitlock.knowledge.known_breaks import break_table
from kitlock.knowledge.releases import known_releases
from kitlock.knowledge.rules import builtin_rules
from kitlock.model.install import title

INTRODUCTION = """\
# Compatibility

Generated from the [rules](rules.md) by `make docs`. `kitlock compat --tf VERSION` gives the same answers with
their sources, and takes pins. None of these combinations was built here: the rules record what others publish.

## Building TensorFlow on Linux

Each cell has the known releases for which no rule sees a risk, then in bold the officially tested version.
Some of those releases need a [cure](#breaks-with-a-cure).
The columns are independent: a GPU build also needs a compiler that its CUDA accepts, from the next table.
"""
CURES = """\
## Breaks with a cure

[Known breaks](known-breaks.md) says how kitlock makes these cures. What the last column names failed before the cure,
and passed after it.
"""


def markdown_table(head, rows):
    lines = []
    for cells in (head, ["---"] * len(head), *rows):
        # A bar separates the alternatives of a range, but here it would end the cell.
        text = " | ".join(cell.replace("|", ", ") for cell in cells)
        lines.append(f"| {text} |\n")
    return "".join(lines)


def tensorflow_table():
    """What `compat` advises for each TensorFlow release."""
    kinds = ("python", "bazel", "gcc", "clang", "cuda", "cudnn")
    rows = []
    for release in reversed(known_releases()["tensorflow"]):
        advice = compat(str(release), Options(environ={})).advice
        rows.append([str(release), *(advice_cell(advice[kind]) for kind in kinds)])
    return markdown_table(["TensorFlow", *map(title, kinds)], rows)


def advice_cell(advice):
    works = advice.works or "-"
    return f"{works} **{advice.tested}**" if advice.tested else works


def cuda_table():
    """What each CUDA release needs, by the rules that depend on nothing else."""
    subjects = ("gcc", "clang", "gpu_arch", "driver", "xcode")
    cuda_rules = [rule for rule in builtin_rules() if list(rule.when) == ["cuda"] and rule.cuda_compiler != "clang"]
    rows = []
    for release in reversed(known_releases()["cuda"]):
        rules = [rule for rule in cuda_rules if release in rule.when["cuda"]]
        rows.append([str(release), *(needs_cell(rules, subject) for subject in subjects)])
    return markdown_table(["CUDA", "gcc", "clang as nvcc's host", *map(title, subjects[2:])], rows)


def needs_cell(rules, subject):
    ranges = [rule.needs[subject].in_words() for rule in rules if subject in rule.needs]
    return ", ".join(ranges) or "-"


def breakage_table():
    """The combinations that a rule warns of without naming a better version."""
    rows = []
    for rule in builtin_rules():
        if rule.level == "risk" and not rule.needs:
            combination = ", ".join(f"{title(name)} {versions.in_words()}" for name, versions in rule.when.items())
            rows.append([combination, rule.why, rule.source])
    return markdown_table(["Combination", "Why", "Source"], rows)


def cures_table():
    rows = []
    for row in break_table().breaks:
        cure = " ".join(f"`{flag}`" for flag in row.flags) or f"An edit {row.cure}"
        words = [row.releases.in_words(), row.condition_in_words() or "any", row.fault, cure, row.run or "not run"]
        rows.append([f"`{row.id}`", *(re.sub("<[a-z]+>", r"`\g<0>`", text) for text in words)])
    return markdown_table(["Id", "TensorFlow", "With", "Fault", "Cure", "Tried on"], rows)


def page():
    sections = [INTRODUCTION, tensorflow_table(), "## CUDA\n", cuda_table(), "## Known to break\n", breakage_table()]
    return "\n".join([*sections, CURES, cures_table()])


if __name__ == "__main__":
    print(page(), end="")
