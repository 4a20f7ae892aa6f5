"""Whether a source may start from TensorFlow's precompiled headers, and with which macros.

Those headers then come before its first line. That changes nothing unless the source configures them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

#: The macros that TensorFlow's headers, its dependencies' and the C library's may look at.
CONFIGURING = re.compile(r"_[A-Z_]|(EIGEN|TF|TSL|XLA|TENSORFLOW|ABSL|GOOGLE|PROTOBUF|PLATFORM|IS_\w+)_|NDEBUG$")
_HEADERS = ("op", "op_kernel", "shape_inference", "common_shape_fns", "register_types")
_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(\w+)[ \t]*([^\r\n]*)", re.MULTILINE)
_COMMENT = re.compile(rb"/\*.*?\*/|//[^\n]*", re.DOTALL)
_ON_GPU = re.compile(r"(defined\s*\(?\s*)?GOOGLE_CUDA\s*\)?(\s*\|\|\s*(defined\s*\(?\s*)?TENSORFLOW_USE_ROCM\s*\)?)?")


def precompilable(source: Path, include_dirs: Sequence[Path], on_gpu: bool) -> str | None:
    """The text to precompile, or None where it is not certain to be safe."""
    defines: dict[str, str] = {}
    has_begun = is_op = False
    for word, rest, is_certain in _directives(source, include_dirs, on_gpu, set()):
        if word == "include":
            is_op |= is_certain and rest[1:].startswith("tensorflow/core/framework/")
            has_begun |= not re.fullmatch(r"<\w+(\.h)?>", rest)
        elif CONFIGURING.match(rest) and not re.fullmatch(r"\w+_(H|HPP|CUH)_*", rest):
            name = re.split(r"\W", rest)[0]
            if defines.get(name) != rest or word == "undef":
                if has_begun or not is_certain or word == "undef" or rest.endswith("\\"):
                    return None
                defines[name] = rest
    lines = [f"#define {text}" for text in sorted(defines.values())]
    lines += [f'#include "tensorflow/core/framework/{name}.h"' for name in _HEADERS]
    return "".join(f"{line}\n" for line in lines) if is_op else None


def _directives(
    file: Path, include_dirs: Sequence[Path], on_gpu: bool, seen: set[Path]
) -> Iterator[tuple[str, str, bool]]:
    """The includes and definitions in order, the project's own headers in place, and whether each is sure to count."""
    seen.add(file)
    conditions: list[bool | None] = []
    for match in _DIRECTIVE.finditer(_COMMENT.sub(b"", file.read_bytes().removeprefix(b"\xef\xbb\xbf"))):
        word, rest = (part.decode(errors="replace").strip() for part in match.groups())
        if word in ("if", "ifdef", "ifndef"):
            is_guard = word == "ifndef" and re.fullmatch(r"\w+_(H|HPP|CUH)_*", rest)
            conditions.append(True if is_guard else on_gpu if word != "ifndef" and _ON_GPU.fullmatch(rest) else None)
        elif word in ("else", "elif", "endif") and conditions:
            was = conditions.pop()
            conditions += [] if word == "endif" else [not was if word == "else" and was is not None else None]
        elif word in ("include", "define", "undef") and False not in conditions:
            places = (folder / rest[1:-1] for folder in (file.parent, *include_dirs) if word == "include")
            if (own := next(filter(Path.is_file, places), None)) is None:
                yield word, rest, all(conditions)
            elif (own := own.resolve()) not in seen:
                inner = _directives(own, include_dirs, on_gpu, seen)
                yield from ((each, text, is_certain and all(conditions)) for each, text, is_certain in inner)
