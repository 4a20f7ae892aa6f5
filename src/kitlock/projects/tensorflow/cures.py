"""Finding a known break in a checkout's files, and making the edits that cure it. Nothing here writes a file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kitlock.knowledge.known_breaks import Break, Dependency, Include, Patch, TextEdit, break_table
from kitlock.sources.lexer import read_source
from kitlock.sources.port.results import line_ending

_INCLUDE_LINE = re.compile(r"^\ufeff?(?=[ \t]*#[ \t]*include\b)", re.MULTILINE)
_PATCH_ARGUMENT = re.compile(r"^[ \t]*patch_file\s*=\s*(\[[^\]]*\]|.*)", re.MULTILINE)
_LABEL = re.compile(r"""["']([@\w.-]*)//([\w./-]*):([\w./-]+)["']""")
_COMMENT = re.compile(r"#.*")
#: Where a patch's part for the next file starts.
_NEXT_FILE = re.compile(r"^(?=\+\+\+ )", re.MULTILINE)


class AnchorMissing(Exception):
    """A file has the fault, but not the text that the cure starts from."""

    def __init__(self, file: str, problem: str) -> None:
        super().__init__(f"{file} {problem}")
        self.file = file


class Draft:
    """The files of a checkout, with the edits so far."""

    def __init__(self, root: Path) -> None:
        self.root = root
        #: By name. None is a file that does not exist.
        self.originals: dict[str, str | None] = {}
        self.edited: dict[str, str] = {}

    def read(self, name: str) -> str | None:
        if name not in self.originals:
            path = self.root / name
            self.originals[name] = read_source(path) if path.is_file() else None
        return self.edited.get(name, self.originals[name])

    def fork(self) -> Draft:
        """Return a copy whose edits leave this one alone. They share what has been read."""
        other = Draft(self.root)
        other.originals = self.originals
        other.edited = dict(self.edited)
        return other


class _Declaration(NamedTuple):
    """The call that declares a dependency."""

    file: str
    text: str
    #: From the end of the line with its name to its closing parenthesis.
    start: int
    end: int
    indent: str


@dataclass(frozen=True)
class Outcome:
    """A checkout after one row's edits."""

    draft: Draft
    #: How many places the edits changed. With none, the checkout does not have the fault.
    places: int


def has_faulty_pin(row: Break, draft: Draft) -> bool | None:
    """Whether the checkout pins a revision that has the fault. None means that its files do not settle it."""
    if row.pin is None:
        return None
    dependency = break_table().dependency[row.pin.dependency]
    declaration = _find_declaration(dependency, draft)
    if declaration is None:
        return None
    # A revision may be in a variable above the call. A comment may name an earlier one.
    code = _COMMENT.sub("", declaration.text)
    return any(revision in code for revision in row.pin.revisions)


def is_ruled_out(row: Break, draft: Draft) -> bool:
    """Whether the checkout has the text that makes a row needless."""
    if row.unless is None:
        return False
    return re.search(row.unless.pattern, draft.read(row.unless.file) or "", re.MULTILINE) is not None


def cure(row: Break, draft: Draft) -> Outcome:
    """Make a row's edits in a copy of a draft. Raises AnchorMissing."""
    draft = draft.fork()
    places = sum(_replace(edit, draft) for edit in row.edits)
    places += sum(_add_include(include, draft) for include in row.includes)
    if row.patches and row.pin:
        places += _patch_dependency(row, break_table().dependency[row.pin.dependency], draft)
    return Outcome(draft, places)


def _existing(names: tuple[str, ...], draft: Draft) -> Iterator[tuple[str, str]]:
    for name in names:
        if (text := draft.read(name)) is not None:
            yield name, text


def _replace(edit: TextEdit, draft: Draft) -> int:
    places = 0
    for name, text in _existing(edit.files, draft):
        if not re.search(edit.if_text or edit.old, text, re.MULTILINE):
            continue
        draft.edited[name], count = re.subn(edit.old, edit.new, text, flags=re.MULTILINE)
        if not count:
            raise AnchorMissing(name, "has the fault, but not in the words that the edit replaces")
        places += count
    return places


def _add_include(include: Include, draft: Draft) -> int:
    headers = "|".join(re.escape(header) for header in (include.header, include.or_header) if header)
    places = 0
    for name, text in _existing(include.files, draft):
        if include.for_text not in text or re.search(rf"^\ufeff?[ \t]*#[ \t]*include\s*(?:{headers})", text, re.M):
            continue
        first = _INCLUDE_LINE.search(text)
        if first is None:
            raise AnchorMissing(name, f"has no #include to put {include.header} beside")
        draft.edited[name] = f"{text[: first.end()]}#include {include.header}{line_ending(text)}{text[first.end() :]}"
        places += 1
    return places


def _find_declaration(dependency: Dependency, draft: Draft) -> _Declaration | None:
    name_line = re.compile(rf"""^([ \t]+)name\s*=\s*["']{re.escape(dependency.name)}["'],.*\n""", re.MULTILINE)
    for file, text in _existing(dependency.files, draft):
        if named := name_line.search(text):
            # The call ends at the first parenthesis that is indented less than its arguments.
            closing = re.compile(rf"^[ \t]{{0,{len(named[1]) - 1}}}\)", re.MULTILINE).search(text, named.end())
            return _Declaration(file, text, named.end(), closing.start() if closing else len(text), named[1])
    return None


def _patch_dependency(row: Break, dependency: Dependency, draft: Draft) -> int:
    """Add to the last patch that Bazel applies to a dependency. Older rules take no second one."""
    declaration = _find_declaration(dependency, draft)
    if declaration is None:
        return 0
    patch_files = _patch_files(declaration, dependency, draft)
    applied = "".join(f"{draft.read(name)}\n" for name in patch_files)
    needed = [patch for patch in row.patches if not _is_made(patch, applied)]
    if not needed:
        return 0
    name = patch_files[-1] if patch_files else _declare_patch_file(declaration, dependency, draft)
    text = draft.read(name) or ""
    if text and not text.endswith("\n"):
        text += "\n"
    draft.edited[name] = text + "".join(_hunk(row, patch) for patch in needed)
    return len(needed)


def _patch_files(declaration: _Declaration, dependency: Dependency, draft: Draft) -> list[str]:
    """Return the names of the patches that a declaration lists."""
    argument = _PATCH_ARGUMENT.search(_COMMENT.sub("", declaration.text[declaration.start : declaration.end]))
    if argument is None:
        return []
    labels = _LABEL.findall(argument[1])
    names = [str(Path(package, file)) for _, package, file in labels]
    is_own = all(repository in ("", "@", "@org_tensorflow") for repository, _, _ in labels)
    if not names or not is_own or any(draft.read(name) is None for name in names):
        raise AnchorMissing(declaration.file, f"gives {dependency.name} a patch_file that is no file of this checkout")
    return names


def _is_made(patch: Patch, applied: str) -> bool:
    """Whether a patch of the checkout's already adds the lines to the file, or replaces the faulty one."""
    signs = {f"-{patch.before}", *(f"+{line}" for line in patch.insert.splitlines()[-2:])}
    for part in _NEXT_FILE.split(applied):
        header, *lines = part.splitlines() or [""]
        if header.startswith("+++ ") and f"/{patch.file}" in header and not signs.isdisjoint(lines):
            return True
    return False


def _declare_patch_file(declaration: _Declaration, dependency: Dependency, draft: Draft) -> str:
    """Give a declaration a new patch, in the form that the checkout's rule takes, and return the file's name."""
    file = f"kitlock_{dependency.name.lower()}.patch"
    name = f"third_party/{file}"
    if draft.read(name) is not None:
        raise AnchorMissing(name, f"exists, but {declaration.file} does not use it")
    value = f'"//third_party:{file}"'
    if re.search(r'"patch_file":\s*attr\.string_list', draft.read("third_party/repo.bzl") or ""):
        value = f"[{value}]"
    elif "def clean_dep(" in declaration.text:
        value = f"clean_dep({value})"  # This keeps the label right in a workspace that depends on the checkout.
    text, start = declaration.text, declaration.start
    line = f"{declaration.indent}patch_file = {value},{line_ending(text)}"
    draft.edited[declaration.file] = text[:start] + line + text[start:]
    return name


def _hunk(row: Break, patch: Patch) -> str:
    """Return a patch for one file. Releases apply it with `patch`, with `git apply`, or with Bazel's own code.

    Git needs a line of context after the change, and Bazel a line of prose between two files.
    """
    added = patch.insert.splitlines()
    lines = [
        f"Added by kitlock ({row.id}): {row.fault}.",
        f"--- a/{patch.file}",
        f"+++ b/{patch.file}",
        f"@@ -{patch.line},1 +{patch.line},{len(added) + 1} @@",
        *(f"+{line}" for line in added),
        f" {patch.before}",
    ]
    return "".join(f"{line}\n" for line in lines)
