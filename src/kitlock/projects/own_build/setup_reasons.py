"""What a project's setup.py does for an op that inference cannot."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from kitlock.projects.op.infer.files import UNKNOWN, Place, path_in
from kitlock.projects.op.infer.python_modules import PythonModules, called_name, named_arguments
from kitlock.projects.op.infer.python_values import Evaluator
from kitlock.projects.op.infer.targets import DeclaredTarget
from kitlock.projects.op.tree import SOURCE_SUFFIXES
from kitlock.projects.own_build.generated import made_by_command, why_generated, written_by
from kitlock.projects.own_build.op_code import OpCode, is_library_of_the_plan, is_real_option, shown

_RUNNING_CALLS = ("check_call", "check_output", "call", "run", "Popen", "system", "spawn")
_CMAKE_PACKAGES = re.compile(r"(?m)^\s*(from|import)\s+(skbuild|cmake_build_extension|cmake_setuptools)\b")
_COMPILERS = {"g++", "c++", "gcc", "clang++", "nvcc"}
_BUILD_TOOLS = {"make", "cmake", "ninja", "meson", "configure"}
_TENSORFLOW_FLAGS = re.compile(r"\bsysconfig\.get_(compile_flags|link_flags|include|lib)\b|tensorflow_framework")


class SetupScript:
    """One setup.py, which is read but never run."""

    def __init__(self, path: Path, modules: PythonModules) -> None:
        self.path = path
        self._modules = modules
        self._module = modules.at(path)
        self._evaluator = Evaluator(modules)

    @cached_property
    def _commands(self) -> list[tuple[Place, list[str]]]:
        """The command lines that it runs, as far as their words are known."""
        calls = [call for name in _RUNNING_CALLS for call in self._module.calls(name) if call.args]
        return [(self._place(call), self._evaluator.strings(call.args[0], self._module)) for call in calls]

    def _place_running(self, programs: set[str]) -> Place | None:
        for place, words in self._commands:
            if any(word.rpartition("/")[2] in programs for word in " ".join(words).split()):
                return place
        return None

    @cached_property
    def runs_cmake(self) -> bool:
        if _CMAKE_PACKAGES.search(self._module.text) or self._place_running({"cmake"}):
            return True
        # The program is often looked up first, by code that cannot be followed.
        return bool(self._commands) and not {"cmake", "cmake3"}.isdisjoint(self._strings_outside_setup())

    def _strings_outside_setup(self) -> set[str]:
        """Return its strings, but not those of `setup(...)`, where "cmake" is only a requirement."""
        inside = {node for call in self._module.calls("setup") for node in ast.walk(call)}
        return {text for node in self._module.nodes if node not in inside and (text := _text(node))}

    @property
    def compiles_against_tensorflow(self) -> bool:
        """Whether it asks for TensorFlow's flags, and has an extension or runs a compiler."""
        compiles = self._module.calls("Extension") or self._place_running(_COMPILERS | _BUILD_TOOLS)
        return bool(compiles and _TENSORFLOW_FLAGS.search(self._module.text))

    def why_generated(self, targets: Sequence[DeclaredTarget], code: OpCode) -> str | None:
        generated = list(written_by(self._module, self.path.parent, self._modules))
        for place, words in self._commands:
            generated += made_by_command(words, self.path.parent, place, self._modules)
        if why := why_generated(generated, [path for target in targets for path in target.inputs], code):
            return why
        for macro, node in self._computed_macros:
            if code.needs(macro) and any(UNKNOWN in text for text in self._evaluator.strings(node, self._module)):
                where = shown(self._place(node), code.tree)
                return f"{where} computes the value of {macro}, which the op's sources need"
        return None

    def why_bundled(self, targets: Sequence[DeclaredTarget], code: OpCode) -> str | None:
        if not targets:
            return None
        for call in self._module.calls("setup"):
            # setuptools links these into every extension.
            if libraries := named_arguments(call).get("libraries"):
                for name in self._evaluator.strings(libraries, self._module)[:1]:
                    name = "a library" if UNKNOWN in name else name
                    return f"the op links {name}, which {shown(self._place(libraries), code.tree)} builds"
        place = self._place_running(_BUILD_TOOLS)
        if place and (names := self._own_libraries(targets, code.tree.root)):
            return f"the op links {names[0]}, which the command at {shown(place, code.tree)} builds"
        return None

    def _own_libraries(self, targets: Sequence[DeclaredTarget], root: Path) -> list[str]:
        """Return the libraries and archives that the op's extensions link from inside the project."""
        names = []
        for target in targets:
            if any(folder.is_relative_to(root) for folder in target.library_dirs):
                names += [name for name in target.libraries if not is_library_of_the_plan(name)]
        for call in self._module.calls("Extension"):
            arguments = named_arguments(call, ("name", "sources"))
            if "extra_objects" in arguments and "sources" in arguments:
                sources = self._evaluator.strings(arguments["sources"], self._module)
                paths = {path_in(self.path.parent, source) for source in sources}
                if any(paths.intersection(target.inputs) for target in targets):
                    objects = self._evaluator.strings(arguments["extra_objects"], self._module)
                    names += [Path(name).name for name in objects if name.endswith(".a")]
        return names

    def why_optional(self, targets: Sequence[DeclaredTarget], code: OpCode) -> str | None:
        for node, variable, what in self._decisions(targets, code):
            return f"the environment variable {variable} ({shown(self._place(node), code.tree)}) decides {what}"
        return None

    def _decisions(self, targets: Sequence[DeclaredTarget], code: OpCode) -> Iterator[tuple[ast.expr, str, str]]:
        """Yield each expression that reads a switch from the environment, with its name and what it decides."""
        for macro, value in self._computed_macros:
            if (variable := self._switch_in(value, set())) and code.uses(macro):
                yield value, variable, f"the macro {macro}, which the op's sources use"
        for node in self._module.nodes:
            if isinstance(node, ast.If | ast.IfExp) and (variable := self._switch_in(node.test, set())):
                in_test = set(ast.walk(node.test))
                for part in ast.walk(node):
                    if part not in in_test and (what := self._effect_of(_text(part), targets, code)):
                        yield node.test, variable, what

    def _effect_of(self, text: str, targets: Sequence[DeclaredTarget], code: OpCode) -> str | None:
        """Return what a string does to the op, if it is one of its defines, sources or libraries."""
        define = re.fullmatch(r"(-D)?(\w+)(=.*)?", text)
        if define:
            macro = define[2]
            is_define = define[1] or any(name.partition("=")[0] == macro for t in targets for name in t.defines)
            if is_define and code.uses(macro):
                return f"the macro {macro}, which the op's sources use"
        for target in targets:
            if text.endswith(SOURCE_SUFFIXES) and any(path.name == Path(text).name for path in target.inputs):
                return f"whether {text} is in the op library"
            library = text.removeprefix("-l")
            if library in target.libraries and not is_library_of_the_plan(library):
                return f"whether the op links {library}"
        return None

    def _switch_in(self, expression: ast.AST, seen: set[ast.AST]) -> str | None:
        """Return an environment variable on which an expression depends, if it is one of the op's options."""
        for node in ast.walk(expression):
            if node in seen:
                continue
            seen.add(node)
            name = self._variable_read_by(node)
            if name and is_real_option(name):
                return name
            if isinstance(node, ast.Name):
                for binding in self._module.bindings_before(node, node.id):
                    if variable := self._switch_in(binding.node, seen):
                        return variable
        return None

    def _variable_read_by(self, node: ast.AST) -> str:
        match node:
            case ast.Subscript(value=reader, slice=key) | ast.Compare(left=key, comparators=[reader]):
                return _text(key) if _reads_environment(reader) else ""
            case ast.Call(func=reader, args=[key, *_]):
                helper = self._module.top_level_function(called_name(node))
                return _text(key) if _reads_environment(helper.node if helper else reader) else ""
        return ""

    @cached_property
    def _computed_macros(self) -> list[tuple[str, ast.expr]]:
        """The macros whose values are expressions: `("SIZE", size)`, `f"-DSIZE={size}"` and the like."""
        found = []
        for node in self._module.nodes:
            match node:
                case ast.Tuple(elts=[name, value]) if not isinstance(value, ast.Constant):
                    if _text(name).isidentifier() and _text(name).isupper():
                        found.append((_text(name), value))
                case ast.BinOp(left=first) | ast.JoinedStr(values=[first, *_]) | ast.Call(func=ast.Attribute(first)):
                    if define := re.match(r"-D(\w+)=", _text(first)):
                        found.append((define[1], node))
        return found

    def _place(self, node: ast.expr) -> Place:
        return Place(self.path, node.lineno)


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _reads_environment(node: ast.AST) -> bool:
    names = (getattr(part, "attr", None) or getattr(part, "id", None) for part in ast.walk(node))
    return not {"environ", "getenv"}.isdisjoint(names)
