"""A pattern with which a driver tells, without starting Python, that a CUDA source may need porting."""

from __future__ import annotations

import re

from kitlock.knowledge.rewrites import rewrites
from kitlock.model.install import Install

_CAPTURE = re.compile(r"\$\w+(?:\.\.\.)?")


def old_cuda_pattern(cuda: Install) -> str:
    """Return a POSIX regular expression that matches a line of any code that this toolkit's rewrites match."""
    alternatives = []
    for row in rewrites("cuda"):
        versions = row.when.range_of("cuda")
        if versions is None or cuda.version in versions:
            for text in row.find:
                alternatives += [
                    _longest_literal(text.replace("$old", name)) for name in row.names or row.renames or [""]
                ]
    return "|".join(dict.fromkeys(alternatives))


def _longest_literal(pattern: str) -> str:
    """Return an expression for the longest run of a rewrite's pattern that has no capture."""
    tokens = re.findall(r"\w+|\S", max(_CAPTURE.split(pattern), key=len))
    return "[ \t]*".join(token if token.isidentifier() else f"[{token}]" for token in tokens)
