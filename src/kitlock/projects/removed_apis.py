"""Uses of C++ that the installed TensorFlow has removed. No configuration cures them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from kitlock.knowledge.builtin import builtin, rows_for
from kitlock.model.install import TensorFlow
from kitlock.projects.texts import MAX_BYTES, text_of

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)(?:\*/|\Z)")
#: Conditions that hold or not whichever TensorFlow is installed: include guards, and the device.
_PLAIN_CONDITION = re.compile(r"\s*#\s*(ifndef\s+\w+_H_*|if(def)?\s+(defined\(?)?GOOGLE_CUDA\b.*)\s*")


class Use(NamedTuple):
    file: Path
    line: int
    message: str
    #: False under an `#if`, which may be there for this very reason, and for a name that others use too.
    is_certain: bool


def removed_uses(root: Path, sources: Sequence[Path], tensorflow: TensorFlow) -> Iterator[Use]:
    include = tensorflow.include_dir
    assert include
    rows = [
        row
        for row in rows_for(builtin("removed").values["api"], "tensorflow", tensorflow.version)
        if not any(re.search(row["declared"], text_of(include / header)) for header in row["headers"])
    ]
    for file in sources if rows else ():
        text = text_of(file) if file.is_file() and file.stat().st_size <= MAX_BYTES else ""
        if "tensorflow" not in text or not any(re.search(row["pattern"], text) for row in rows):
            continue
        conditions: list[bool] = []
        for number, line in enumerate(_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text).split("\n"), 1):
            if re.match(r"\s*#\s*if", line):
                conditions.append(bool(_PLAIN_CONDITION.fullmatch(line)))
            elif re.match(r"\s*#\s*endif", line):
                del conditions[-1:]
            for row in rows:
                if used := re.search(row["pattern"], line):
                    where = f"{os.path.relpath(file, root)}:{number}"
                    message = f"{where}: {tensorflow.label} has no {used[0]}; write {row['use']} instead"
                    yield Use(file, number, message, all(conditions) and not row.get("ambiguous"))
