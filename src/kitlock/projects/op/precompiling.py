"""Choosing the precompiled header for each compile command of a build."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from kitlock.projects.op.commands import CommandContext, CommandLine
from kitlock.projects.op.library import ResolvedLibrary
from kitlock.projects.op.preamble import Preamble, Preambles, configures_headers, shared_headers
from kitlock.projects.op.precompiled import PrecompiledHeader
from kitlock.projects.support.plain_paths import PlainPaths
from kitlock.util.cache import area_dir
from kitlock.util.hashing import digest
from kitlock.util.log import Logger

log = Logger(__name__)

#: clang's driver has no language for a CUDA header, so its compiler is asked directly. A C++ header needs -c,
#: or the linker flags in conda's configuration file would make clang try to link.
_CLANG_FLAGS = {"c++": ("-c", "-x", "c++-header"), "cuda": ("-S", "-Xclang", "-emit-pch", "-x", "cuda")}
#: With it clang instantiates the headers' own templates once, and not again for each source.
_INSTANTIATING = ("-fpch-instantiate-templates", 11)


class Precompiling:
    """The precompiled headers of one build. Sources of all its libraries share them where they can."""

    def __init__(self, libraries: Sequence[ResolvedLibrary], context: CommandContext, plain: PlainPaths) -> None:
        self._context = context
        self._plain = plain
        self._preambles: dict[tuple[str, Path], Preamble] = {}
        self._headers: dict[tuple[str, Path], tuple[str, ...]] = {}
        # Kernels are compiled with other flags than the host's sources, and so share no header with them.
        groups: dict[bool, dict[tuple[str, Path], Preamble]] = {False: {}, True: {}}
        for resolved in filter(self._can_precompile, libraries):
            preambles = Preambles(resolved.graph)
            for source in resolved.sources:
                is_kernel = context.plan.uses_gpu and source in resolved.library.cuda_sources
                if preamble := preambles.of(source):
                    groups[is_kernel][resolved.library.name, source] = preamble
        for group in groups.values():
            self._preambles |= group
            self._headers |= shared_headers(group)

    def header_for(
        self,
        resolved: ResolvedLibrary,
        source: Path,
        output: str,
        compiler: CommandLine,
        language: str,
        asked_driver: CommandLine,
    ) -> PrecompiledHeader | None:
        """Return the header for the command that makes `output`. `compiler` has the flags that bear on the header."""
        key = (resolved.library.name, source)
        if key not in self._preambles:
            return None
        context = self._context
        preamble = self._preambles[key]
        text = "".join(
            [*(f"#define {define}\n" for define in preamble.defines), *map(self._include, self._headers[key])]
        )
        argv = (*compiler, *self._making_flags(language))
        own_defines = {re.split(r"\W", define)[0] for define in resolved.defines if not configures_headers(define)}
        return PrecompiledHeader(
            folder=area_dir("headers") / digest(text, *argv, *context.stamps.values()),
            text=text,
            argv=argv,
            cwd=context.overlay.work_dir,
            placeholder=f"headers/{os.path.basename(output)}.h",
            own_macros=preamble.own_macros | own_defines,
            tested_macros=preamble.tested_macros - own_defines,
            asked_driver=asked_driver,
            links=() if "gcc" in context.plan.selected else self._links_for(argv),
        )

    def _include(self, name: str) -> str:
        """Return the line that includes a header. For one that has moved, that is the forwarding header's text."""
        overlay = self._context.overlay
        return overlay.files.get(f"{overlay.forwarding_dir}/{name}", f'#include "{name}"\n')

    def _making_flags(self, language: str) -> CommandLine:
        compiler = self._context.plan.compiler
        if compiler.kind == "gcc":
            return ("-x", "c++-header")
        flag, first_major = _INSTANTIATING
        can_instantiate = compiler.version is not None and compiler.version.major >= first_major
        return (*([flag] if can_instantiate else []), *_CLANG_FLAGS[language])

    def _links_for(self, argv: CommandLine) -> tuple[tuple[str, str], ...]:
        links = dict(self._context.header_links)
        links |= {name: target for name, target in self._plain.links.items() if any(name in word for word in argv)}
        return tuple((name, str(target)) for name, target in links.items())

    def _can_precompile(self, resolved: ResolvedLibrary) -> bool:
        reason = self._why_not(resolved)
        if reason:
            log.debug("%s is compiled without precompiled headers: %s", resolved.library.name, reason)
        return reason is None

    def _why_not(self, resolved: ResolvedLibrary) -> str | None:
        context = self._context
        if context.plan.compiler.kind == "xcode":
            return "they have not been tried with Xcode"
        if context.user.launcher:
            return "a compiler cache does not keep what is compiled with them"
        for define in resolved.defines_in_a_header:
            if configures_headers(define):
                return f"TensorFlow's headers may depend on {define}"
        settings = resolved.library.settings
        flags = [*settings.cxx_flags, *context.user.cxx]
        if context.plan.cuda_compiler == "clang":
            flags += [*settings.nvcc_flags, *context.user.nvcc]
        if any(flag.startswith(("-include", "--pre-include", "-imacros")) for flag in flags):
            return "its flags include a file before the first line"
        assert context.tensorflow.include_dir
        bundled = [name for name in os.listdir(context.tensorflow.include_dir) if name != "include"]
        if context.tensorflow.dependency_prefix:
            bundled += ["absl", "google"]
        for folder in resolved.library.include_dirs:
            for name in bundled:
                if (folder / name).is_dir():
                    return f"{folder / name} may hide TensorFlow's own copy"
        return None
