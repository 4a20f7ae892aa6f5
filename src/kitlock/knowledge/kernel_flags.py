"""How kernels are compiled with either CUDA compiler: the rows of `data/kernel_flags.toml`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from kitlock.knowledge.op_flags import Capability
from kitlock.knowledge.schema import Regex, Template, Vocabulary, load_table
from kitlock.model.errors import InputError
from kitlock.model.install import Install

VOCABULARY = Vocabulary(versions=("cuda", "clang"), facts=("value",))


@dataclass(frozen=True, kw_only=True)
class NvccOption:
    """One of nvcc's options, and what stands for it on the clang route."""

    names: tuple[str, ...]
    #: The values that the row is for. None for an option that takes no value.
    value: Regex | None = None
    #: Where the value is a list, the characters between its items. The flags are then for each item.
    separators: str = ""
    #: The items that the device passes do not get.
    host_only: Regex | None = None
    #: The flags for both of clang's passes, for only one of them, and for ptxas.
    both: tuple[Template, ...] = ()
    host: tuple[Template, ...] = ()
    device: tuple[Template, ...] = ()
    ptxas: tuple[Template, ...] = ()


@dataclass(frozen=True)
class KernelFlagsTable:
    """The contents of `kernel_flags.toml`."""

    nvcc_threads: Capability
    fatbinary_image3: Capability
    clang_guards_libstdcxx: Capability
    option: tuple[NvccOption, ...]


@dataclass
class ClangFlags:
    """The flags for clang's host pass, its device passes and ptxas."""

    host: list[str] = field(default_factory=list)
    device: list[str] = field(default_factory=list)
    ptxas: list[str] = field(default_factory=list)


@cache
def kernel_flags_table() -> KernelFlagsTable:
    return load_table("kernel_flags", KernelFlagsTable, VOCABULARY)


def nvcc_takes_threads(cuda: Install) -> bool:
    """Whether nvcc can compile for several architectures at once."""
    return kernel_flags_table().nvcc_threads.when.holds({"cuda": cuda.version})


def fatbinary_needs_image3(cuda: Install) -> bool:
    return kernel_flags_table().fatbinary_image3.when.holds({"cuda": cuda.version})


def clang_guards_libstdcxx(clang: Install) -> bool:
    """Whether clang itself keeps CUDA's `__noinline__` macro out of libstdc++'s headers."""
    return kernel_flags_table().clang_guards_libstdcxx.when.holds({"clang": clang.version})


def translate_for_clang(nvcc_flags: Sequence[str]) -> ClangFlags:
    """Return what nvcc's flags mean for clang. Raises InputError for one that has no counterpart."""
    flags = ClangFlags()
    pending = list(nvcc_flags)
    while pending:
        row, value = _take_option(pending)
        for item in _items(value, row.separators) if row.separators else [value]:
            facts = {"value": item}
            flags.host += [template.fill(facts) for template in (*row.both, *row.host)]
            if row.host_only and re.fullmatch(row.host_only, item):
                continue
            flags.device += [template.fill(facts) for template in (*row.both, *row.device)]
            flags.ptxas += [template.fill(facts) for template in row.ptxas]
    return flags


def _items(value: str, separators: str) -> list[str]:
    """Split a list as nvcc does: not inside double quotes, and not at a comma that follows a backslash."""
    items = re.findall(rf'(?:"[^"]*"|\\,|[^{separators}])+', value)
    return [item.replace("\\,", ",") for item in items]


def _take_option(pending: list[str]) -> tuple[NvccOption, str]:
    """Take the first option, with its value, off a list of words."""
    word = pending.pop(0)
    rows = kernel_flags_table().option
    name, sign, value = word.partition("=")
    if not any(name in row.names for row in rows):
        name, sign, value = word[:2], "=", word[2:]  # As in -DNAME.
    candidates = [row for row in rows if name in row.names]
    if candidates and candidates[0].value is not None and not sign and pending:
        value = pending.pop(0)
    for row in candidates:
        if re.fullmatch(row.value or "", value):
            return row, value
    raise InputError(
        f"clang has no counterpart of nvcc's option {word}",
        hint="take it out of nvcc-flags and NVCCFLAGS, or build with --cuda-compiler nvcc",
    )
