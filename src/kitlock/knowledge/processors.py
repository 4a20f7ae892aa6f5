"""Instruction sets, the levels of x86-64, how compilers name a processor, and what the official wheels need.

These tables are Python and not TOML because `scan` reads them, and `scan` does not load a TOML parser.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from kitlock.model.version import Version, VersionRange

#: What each level adds to the one before it. An instruction set has the name of its `-m` flag in gcc and clang.
#: Source: the x86-64 psABI's levels, checked against the macros that gcc 12 and clang 22 define for each.
LEVELS: dict[str, tuple[str, ...]] = {
    "x86-64": (),
    "x86-64-v2": ("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "cx16", "sahf"),
    "x86-64-v3": ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"),
    "x86-64-v4": ("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
}
#: The first release that takes a level's name. Source: https://www.phoronix.com/news/GCC-11-x86-64-Feature-Levels
KNOWS_LEVELS_FROM = {"gcc": 11, "clang": 12}
#: Sets of no level, which compilers use in ordinary code or Eigen uses wherever they are on.
_OTHER_SETS = (
    "sse4a", "fma4", "xop", "tbm", "gfni", "avxvnni", "avx512er", "avx512ifma", "avx512vbmi", "avx512vbmi2",
    "avx512vnni", "avx512bitalg", "avx512vpopcntdq", "avx512bf16", "avx512fp16",
)  # fmt: skip
INSTRUCTION_SETS = (*(name for names in LEVELS.values() for name in names), *_OTHER_SETS)

#: Where Linux's /proc/cpuinfo or macOS's `sysctl machdep.cpu` has another name, without its dots and underscores.
_SYSTEM_NAMES = {"sse3": "pni", "sahf": "lahflm lahf", "avx": "avx10", "bmi": "bmi1", "lzcnt": "abm"}
#: Where the compiler's macro is not the set's name in capitals.
_MACROS = {"cx16": "__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16", "sahf": "__LAHF_SAHF__"}
#: A flag that stands for several sets, with the last of them. Source: gcc 12's `--help=target`.
_FLAG_ALIASES = {"sse4": "sse4.2", "abm": "lzcnt"}


class Family(NamedTuple):
    """How compilers are told of the processors of one architecture."""

    #: The options that take a processor's name, each with a pattern for the names that it is tried first with.
    options: tuple[tuple[str, str], ...]
    #: The flag for code that runs on all of them.
    baseline: str | None = None
    #: A pattern for the macros that say which instructions are on, where `INSTRUCTION_SETS` does not list them.
    macros: str | None = None


#: By `uname -m`. Source: clang 22 with each `--target`; for POWER also TensorFlow's configure.py, 2.14.1.
_FAMILIES = {
    "x86_64": Family((("-march", ".*"),), "-march=x86-64"),
    "aarch64": Family((("-march", "native|armv.*"), ("-mcpu", ".*")), "-march=armv8-a", r"__ARM_FEATURE_(\w+)"),
    "ppc64le": Family((("-mcpu", ".*"),), "-mcpu=power8", r"_ARCH_(PWR[0-9]+)"),
}
_OTHER_FAMILY = Family((("-march", ".*"),))


class WheelNeed(NamedTuple):
    """An instruction set that the official x86-64 wheels of some releases are compiled with throughout."""

    tensorflow: str
    instruction_set: str
    source: str


WHEEL_NEEDS = (
    WheelNeed(">=1.6", "avx", "TensorFlow's RELEASE.md, 1.6.0"),
    WheelNeed("2.4.0", "avx2", "TensorFlow's RELEASE.md, 2.4.1"),
    WheelNeed(">=2.21", "f16c", "the code of the 2.21.0 and 2.22.0 wheels"),
)
#: The distributions that TensorFlow's own release builds make, as a `.dist-info` folder spells them.
OFFICIAL_WHEELS = (
    "tensorflow", "tensorflow_cpu", "tensorflow_gpu", "tf_nightly", "tf_nightly_cpu", "tf_nightly_gpu",
)  # fmt: skip


def family(machine: str) -> Family:
    return _FAMILIES.get(machine, _OTHER_FAMILY)


def sets_of_level(level: str) -> tuple[str, ...]:
    """Return every instruction set that a level has beyond plain x86-64."""
    last = list(LEVELS).index(level)
    return tuple(name for names in list(LEVELS.values())[: last + 1] for name in names)


def level_of(sets: Collection[str]) -> str:
    """Return the highest level of which a processor has every instruction set."""
    return [level for level in LEVELS if all(name in sets for name in sets_of_level(level))][-1]


def sets_in_system_report(report: str) -> tuple[str, ...]:
    """Return the instruction sets among the flags that Linux or macOS lists for a processor."""
    words = set(report.lower().replace(".", "").replace("_", "").split())
    return tuple(
        name
        for name in INSTRUCTION_SETS
        if name.replace(".", "") in words or words.intersection(_SYSTEM_NAMES.get(name, "").split())
    )


def sets_in_macros(macros: Collection[str]) -> tuple[str, ...]:
    """Return the instruction sets that a compiler's predefined macros say are on."""
    return tuple(
        name for name in INSTRUCTION_SETS if _MACROS.get(name, f"__{name.upper().replace('.', '_')}__") in macros
    )


def set_of_flag(flag: str) -> str | None:
    """Return the instruction set that a flag such as `-mavx` turns on, if it is such a flag."""
    name = flag[2:] if flag.startswith("-m") else ""
    name = _FLAG_ALIASES.get(name, name)
    return name if name in INSTRUCTION_SETS else None


def undoing_flags(flags: Iterable[str]) -> list[str]:
    """Return `-mno-avx` for `-mavx`, and so on for each flag that turns on an instruction set."""
    return list(dict.fromkeys(f"-mno-{flag[2:]}" for flag in flags if set_of_flag(flag)))


def wheel_needs(version: Version) -> list[WheelNeed]:
    return [need for need in WHEEL_NEEDS if version in VersionRange.parse(need.tensorflow)]


def in_words(sets: Iterable[str]) -> str:
    """Return names for a message, such as `AVX, AVX2`."""
    return ", ".join(name.upper() for name in sets)
