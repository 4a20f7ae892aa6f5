"""Why an op build cannot start, or has failed, in terms of the project's own files."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kitlock.knowledge.system_headers import provider_of
from kitlock.model.command_line import kitlock_argv
from kitlock.model.diagnostic import Advice, Command, Diagnostic
from kitlock.model.errors import BuildError
from kitlock.model.options import Options
from kitlock.model.plan import Fix, Plan
from kitlock.projects.op.compile import LibraryCompiler
from kitlock.projects.op.infer.files import read_project_file
from kitlock.projects.op.missing_headers import (
    MissingHeader,
    explain_missing_headers,
    headers_not_found,
    suggest_gpu_build,
)
from kitlock.projects.op.requirement import unmet_requirement
from kitlock.projects.op.sources import is_gpu_source
from kitlock.projects.op.tree import Tree
from kitlock.projects.op.user_flags import FLAG_VARIABLES
from kitlock.projects.support.blockers import blocker_diagnostics
from kitlock.projects.support.macros import device_macros
from kitlock.sources.conditions import regions
from kitlock.sources.includes import SourceFile
from kitlock.sources.lexer import line_of
from kitlock.sources.outline import Outline
from kitlock.sources.port.results import Porting
from kitlock.util.fs import read_text
from kitlock.util.process import capture

_SECONDS_FOR_NVCC = 20
# The words of gcc, clang, Ninja, the linkers and the dynamic loader.
_NO_SUCH_HEADER = re.compile(
    r"(?m)^(.+?):([0-9]+):(?:[0-9]+:)? fatal error: '?([^\s:']+)(?:: No such file|' file not found)"
)
_ERROR_IN_FILE = re.compile(r"(?m)^(\S.*?)(?::[0-9]+:[0-9]+|\([0-9]+\)): error")
_NO_SUCH_LIBRARY = re.compile(r"(?:cannot find|library not found for) -l([\w+.-]*\w)")
_UNDEFINED_SYMBOL = re.compile(r"undefined symbol: (\w+)")
_UNDECLARED_MACRO = re.compile(
    r"error: (?:use of undeclared )?(?:identifier )?\W([A-Z][A-Z0-9_]+)\W(?: was not declared| is undefined|$)",
    re.MULTILINE,
)
_UNKNOWN_OPTION = re.compile(
    r"(?:unrecognized (?:command.line )?option|unknown argument:?|Unknown option) \W(-[\w=+.,-]+)"
)
_FAILED_OUTPUT = re.compile(r"(?m)^FAILED: (?:\[code=[0-9]+\] )?(\S+)")
_DEFINED_TWICE = re.compile(r"multiple definition of [`']([^'\n]+)'")


@dataclass(frozen=True, kw_only=True)
class OpDiagnosis:
    """Finds the faults of one op build, before it starts and after it has failed."""

    root: Path
    work_dir: Path
    plan: Plan
    compilers: Sequence[LibraryCompiler]
    porting: Porting
    #: False where the settings have turned porting off.
    is_ported: bool
    #: The environment in which the compiler runs.
    environ: Mapping[str, str]

    def obstacles(self) -> list[Diagnostic]:
        """Return what is certain to stop the build."""
        blockers = [blocker for blocker in self.porting.blockers if blocker.is_certain and self.is_ported]
        # A header that has been removed is among the blockers already.
        blocked_lines = {(blocker.file, blocker.line) for blocker in blockers}
        missing = []
        for compiler in self.compilers:
            missing += self._missing_headers(compiler)
        missing = [header for header in missing if (header.file, header.line) not in blocked_lines]
        if not self.is_ported and any(header.name in self.porting.forwarding_headers for header in missing):
            return [self._not_ported()]
        diagnostics = explain_missing_headers(missing, self.root, self.plan)
        return diagnostics + blocker_diagnostics(blockers, self.plan, self.root)

    def _missing_headers(self, compiler: LibraryCompiler) -> list[MissingHeader]:
        suspects = []
        for include in compiler.resolved.reach.external:
            # The probe cannot spell a name with an angle bracket.
            if not include.is_certain or ">" in include.name or self._is_known_to_exist(include.name):
                continue
            line = compiler.resolved.graph.line(include)
            if not self._is_rewritten(include.file, line):
                suspects.append(MissingHeader(include.name, include.file, line))
        names = sorted({header.name for header in suspects})
        not_found = headers_not_found(names, compiler.preprocessor_command(), self.work_dir, self.environ)
        return [header for header in suspects if header.name in not_found]

    def _is_known_to_exist(self, header: str) -> bool:
        if provider_of(header) == "compiler":
            return True
        return os.path.isfile(self.plan.selected["tensorflow"].path / "include" / header)

    def _is_rewritten(self, file: Path, line: int) -> bool:
        if not self.is_ported or file not in self.porting.files:
            return False
        return any(edit.line == line for edit in self.porting.files[file].edits)

    def causes(self, error: BuildError) -> list[Diagnostic]:
        """Return what the first error shows, where that is about the project and not the toolchain."""
        output = error.details
        if diagnostic := self._unknown_flag_in_a_variable(output) or self._rejected_by_clang(error):
            return [diagnostic]
        if header := self._header_not_found(output):
            return explain_missing_headers([header], self.root, self.plan)
        if match := _UNDEFINED_SYMBOL.search(output):
            return self._undefined_symbol(match[1])
        if diagnostic := _linker_error(output):
            return [diagnostic]
        if diagnostic := self._undefined_macro(output):
            return [diagnostic]
        if not self.is_ported and any(ported.path.name in output for ported in self.porting.files.values()):
            return [self._not_ported()]
        blockers = [blocker for blocker in self.porting.blockers if blocker.file.name in output]
        if blockers:
            return blocker_diagnostics(blockers, self.plan, self.root)
        # An error in a toolchain's own files, or a compiler that was killed, is for the log's signatures to explain.
        match = _ERROR_IN_FILE.search(output)
        if match is None or not Path(match[1]).is_relative_to(self.root):
            return []
        diagnostic = unmet_requirement(self.root, self.plan.selected["tensorflow"])
        return [diagnostic] if diagnostic else []

    def _unknown_flag_in_a_variable(self, output: str) -> Diagnostic | None:
        match = _UNKNOWN_OPTION.search(output)
        if match is None:
            return None
        for name in FLAG_VARIABLES:
            if match[1] in re.split(r"""[\s,'"]+""", self.environ.get(name, "")):
                summary = f"{name} has the option {match[1]}, which this toolchain does not know"
                advice = f"Take it out of {name}, or choose a compiler that has it."
                return Diagnostic.advising("wrong-target-or-flag", summary, f"{name}={self.environ[name]}", advice)
        return None

    def _rejected_by_clang(self, error: BuildError) -> Diagnostic | None:
        """Offer nvcc for a kernel that clang has failed on, unless a quick trial shows that nvcc fails too."""
        if self.plan.cuda_compiler != "clang" or error.log is None or _NO_SUCH_HEADER.search(error.details):
            return None
        failed = _FAILED_OUTPUT.findall(read_text(error.log))
        for compiler in self.compilers:
            for source in compiler.library.cuda_sources.intersection(compiler.objects):
                if any(output.startswith(compiler.objects[source]) for output in failed):
                    return self._offer_nvcc(compiler, source)
        return None

    def _offer_nvcc(self, compiler: LibraryCompiler, source: Path) -> Diagnostic | None:
        edge = compiler.nvcc_edge(source)
        summary = f"clang rejects {source.name}; it is stricter than nvcc, which may take it"
        # With TensorFlow's headers nvcc would need minutes to say.
        if not edge.parses_tensorflow:
            # The plan's clang may be too new to be nvcc's host, so this is a trial with nvcc's default.
            command = list(edge.commands[-1])
            del command[command.index("-ccbin") : command.index("-ccbin") + 2]
            command[-1] = command[command.index("-MF") + 1 if "-MF" in command else -1] = os.devnull
            result = capture(command, cwd=self.work_dir, environ=self.environ, timeout=_SECONDS_FOR_NVCC)
            if result.ok:
                summary = f"clang rejects {source.name}, which nvcc takes"
            elif re.search(rf"{re.escape(source.name)}\([0-9]+\): error", result.text):
                return None
        fix = Fix(cuda_compiler="nvcc", why="goes back to nvcc")
        return Diagnostic("cuda-compiler-mismatch", summary, suggestions=(fix, Advice("Or mend the line for clang.")))

    def _header_not_found(self, output: str) -> MissingHeader | None:
        """Return the include that the compiler failed at, if it is in one of the project's files."""
        match = _NO_SUCH_HEADER.search(output)
        if match is None:
            return None
        file_name, line, header = match.groups()
        file = Path(os.path.normpath(self.work_dir / file_name))
        if not file.is_relative_to(self.root) or provider_of(header) == "compiler":
            return None
        return MissingHeader(header, file, int(line))

    def _not_ported(self) -> Diagnostic:
        first = min(self.porting.files.values(), key=lambda ported: ported.path)
        argv = (*kitlock_argv("port", Options(), self.root), "--write")
        return Diagnostic(
            code="tensorflow-version-mismatch",
            summary="the sources were written for other releases, and `port = false` keeps kitlock from adapting them",
            evidence=f"{os.path.relpath(first.path, self.root)}:{first.edits[0].line}",
            suggestions=(Command(argv, "edits the sources"), Advice("Or remove `port = false` from the settings.")),
        )

    def _undefined_macro(self, output: str) -> Diagnostic | None:
        """Explain an undeclared name that the project's own build defines, with a value that was not inferred."""
        undeclared = _UNDECLARED_MACRO.search(output)
        if undeclared is None:
            return None
        name = undeclared[1]
        tree = Tree.walk(self.root)
        for file in (*tree.build_files, *tree.python, *sorted(self.root.glob("README*"))):
            text = read_project_file(file)
            if match := re.search(rf"-D ?{name}\b.{{0,60}}", text):
                summary = f"the project's own build defines {name} with a value that kitlock cannot work out"
                evidence = f"{tree.shown(file)}:{line_of(text, match.start())} has {match[0]}"
                advice = f'Add it to kitlock.toml with its value: defines = ["{name}=VALUE"]'
                return Diagnostic.advising("define-missing", summary, evidence, advice)
        return None

    def _undefined_symbol(self, symbol: str) -> list[Diagnostic]:
        """Find the project's source that defines a symbol, and say why the library does not have it."""
        names = _names_in_symbol(symbol)
        compiled: set[Path] = set()
        for compiler in self.compilers:
            compiled.update(compiler.resolved.sources)
        cache = self.compilers[0].resolved.graph.cache
        for source in Tree.walk(self.root).sources:
            name = None if source in compiled else _first_defined(names, cache[source])
            if name:
                return [self._source_left_out(source, name, symbol)]
        return []

    def _source_left_out(self, source: Path, name: str, symbol: str) -> Diagnostic:
        shown = os.path.relpath(source, self.root)
        if is_gpu_source(source) and not self.plan.uses_gpu:
            summary = f"{name} is defined in {shown}, which a CPU build leaves out ({self.plan.reasons['device']})"
            return Diagnostic("cuda-not-found", summary, symbol, suggestions=(suggest_gpu_build(self.plan),))
        summary = f"{name} is defined in {shown}, which is not in the library"
        advice = f'Add "{shown}" to the library\'s sources in kitlock.toml, which `kitlock init` writes.'
        return Diagnostic.advising("source-missing", summary, symbol, advice)


def _linker_error(output: str) -> Diagnostic | None:
    if match := _DEFINED_TWICE.search(output):
        advice = "Leave one of them out with `exclude` in kitlock.toml, or give each a [[library]] of its own."
        return Diagnostic.advising("duplicate-symbol", f"two sources define {match[1]}", match[0], advice)
    if match := _NO_SUCH_LIBRARY.search(output):
        summary = f"the linker does not find lib{match[1]}"
        advice = "Install its development package, or add its folder to library-dirs in kitlock.toml."
        return Diagnostic.advising("build-dependency-missing", summary, match[0], advice)
    return None


def _first_defined(names: Sequence[str], file: SourceFile) -> str | None:
    """Return the first of these names that a source defines. A program's definitions do not count."""
    if not any(name in file.text for name in names):
        return None
    symbols = Outline(file, regions(file.directives, device_macros(on_gpu=True))).symbols
    if symbols.has_main:
        return None
    for name in names:
        if name in symbols.defined or name in symbols.implemented_classes:
            return name
    return None


def _names_in_symbol(symbol: str) -> list[str]:
    """Return the name in a mangled symbol, and then that of the class or namespace around it."""
    prefix = re.match(r"_Z(?:T[VI])?N?K?", symbol)
    if prefix is None:
        return [symbol]
    is_nested = "N" in prefix[0]
    names: list[str] = []
    # Each name follows its length, the outermost first: `_ZN2ns6helperEv`.
    rest = symbol[prefix.end() :]
    while length := re.match(r"[0-9]+", rest):
        end = length.end() + int(length[0])
        names.insert(0, rest[length.end() : end])
        rest = rest[end:]
        if not is_nested:
            break
    return names[:2]
