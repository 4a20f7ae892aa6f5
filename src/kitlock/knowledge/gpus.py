"""GPU names, for drivers too old to report an architecture."""

from __future__ import annotations

import re

from kitlock.knowledge.builtin import builtin
from kitlock.model.gpu import GpuArch


def architecture_of(name: str) -> GpuArch | None:
    patterns: dict[str, str] = builtin("gpus").values["names"]
    found = (arch for arch, pattern in patterns.items() if re.search(rf"\b({pattern})\b", name, re.IGNORECASE))
    return next(map(GpuArch.parse, found), None)
