"""How code is generated: for which processor, and for speed, for a debugger or with sanitizers."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple, cast, get_args

from kitlock.model.errors import InputError, suggest

CudaCompiler = Literal["nvcc", "clang"]
#: The CPU architecture that takes back a locked one.
DEFAULT_CPU_ARCH = "default"
SANITIZERS = ("address", "undefined")


class Profile(NamedTuple):
    """The switches that are for one run, and so are not kept in the lock. The default is a release build."""

    debug: bool = False
    sanitizers: tuple[str, ...] = ()

    @classmethod
    def parse(cls, debug: bool, sanitize: str | None) -> Profile:
        if sanitize is None:
            return cls(debug)
        names = re.split(r"[,\s]+", sanitize.strip().lower())
        for name in names:
            if name not in SANITIZERS:
                raise InputError(f"--sanitize cannot be {name!r}", hint=suggest(name, SANITIZERS))
        return cls(debug, tuple(name for name in SANITIZERS if name in names))

    @property
    def suffix(self) -> str:
        """What sets the profile's build folder apart, such as `-debug-address`. A release build has none."""
        names = ["debug"] if self.debug else []
        return "".join(f"-{name}" for name in (*names, *self.sanitizers))


class CpuTarget(NamedTuple):
    """What a CPU architecture's name means to a plan's compiler."""

    flags: tuple[str, ...]
    #: Its x86 instruction sets. None where they are not known.
    features: tuple[str, ...] | None = None
    #: The instruction sets that this machine is known to lack, so that it cannot run the result.
    lacking: tuple[str, ...] = ()
    #: For `native`, a digest that differs between processors.
    native_id: str = ""


def parse_cuda_compiler(text: str, origin: str) -> CudaCompiler:
    name = text.strip().lower()
    if name not in get_args(CudaCompiler):
        raise InputError(f"{origin} cannot be {text!r}", hint=suggest(name, get_args(CudaCompiler)))
    return cast(CudaCompiler, name)


def parse_cpu_arch(text: str, origin: str) -> str:
    """Return a name for `-march`. Only the compiler knows them all, so this checks only that it is one word."""
    name = text.strip().lower().removeprefix("-march=")
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.+-]{0,99}", name):
        hint = "write native, x86-64, x86-64-v2 to x86-64-v4, or any other name that -march takes"
        raise InputError(f"{origin} cannot be {text!r}", hint=hint)
    return name.replace("x86_64_", "x86-64-").replace("x86_64", "x86-64")


RELEASE = Profile()
