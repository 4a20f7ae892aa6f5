"""The GPU code inside a shared library, read without cuobjdump, which many toolkits lack.

The layout is that of nvcc's fat binaries, checked against cuobjdump for CUDA 12.2 to 13.0.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from kitlock.model.gpu import GpuArch

_MAGIC = struct.pack("<I", 0xBA55ED50)
_CONTAINER = struct.Struct("<6xHQ")  # The sizes of its header and of its entries.
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # Kind, header size, payload size, architecture, flags.
_FORMS = {1: "compute", 2: "sm"}
_SUFFIX_FLAGS = {1 << 20: "a", 1 << 21: "f"}


def gpu_code(library: Path) -> tuple[GpuArch, ...]:
    """Machine code as `sm`, and PTX as `compute`."""
    with library.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".nv_fatbin")
        return tuple(sorted(set(_entries(section.data())))) if section else ()


def _entries(data: bytes) -> Iterator[GpuArch]:
    start = data.find(_MAGIC)
    while 0 <= start <= len(data) - _CONTAINER.size:
        header_size, size = _CONTAINER.unpack_from(data, start)
        at, end = start + header_size, min(start + header_size + size, len(data))
        while at + _ENTRY.size <= end:
            kind, entry_header_size, payload_size, number, flags = _ENTRY.unpack_from(data, at)
            if kind in _FORMS:
                suffix = "".join(letter for flag, letter in _SUFFIX_FLAGS.items() if flags & flag)
                yield GpuArch(number // 10, number % 10, suffix, _FORMS[kind])
            at += max(entry_header_size + payload_size, _ENTRY.size)
        start = data.find(_MAGIC, max(end, start + len(_MAGIC)))
