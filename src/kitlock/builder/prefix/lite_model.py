"""A TensorFlow Lite model that adds two numbers. The field numbers are those of tensorflow/lite/schema/schema.fbs."""

from __future__ import annotations

import struct

#: A number of up to 32 bits, a vector, or a table with its fields by number.
Value = int | list["Value"] | dict[int, "Value"]

_SCHEMA_VERSION = 3
_ADD_OPTIONS = 11


def addition_model() -> bytes:
    """Return the model's file. FLOAT32, ADD and the empty buffer are all number 0, and so are the defaults."""
    tensor: Value = {0: [1]}  # shape
    operator: Value = {1: [0, 1], 2: [2], 3: _ADD_OPTIONS, 4: {}}  # inputs, outputs, the options' type, options
    graph: Value = {0: [tensor] * 3, 1: [0, 1], 2: [2], 3: [operator]}  # tensors, inputs, outputs, operators
    model: Value = {0: _SCHEMA_VERSION, 1: [{}], 2: [graph], 4: [{}]}  # version, operator codes, graphs, buffers
    data = bytearray(b"\0\0\0\0TFL3")
    _fill(data, 0, model)
    return bytes(data)


def _fill(data: bytearray, slot: int, value: Value) -> None:
    """Put a number into four bytes of a FlatBuffer, or append a vector or table and put the distance to it there."""
    if isinstance(value, int):
        struct.pack_into("<I", data, slot, value)
        return
    if isinstance(value, list):
        head = len(value)
        items = value
    else:
        # A table starts with the distance back to its vtable, which has the two sizes and then each field's offset.
        offsets = {number: 4 * position for position, number in enumerate(value, 1)}
        count = (max(value, default=-1) + 2) // 2 * 2  # An even number keeps the table aligned.
        head = 4 + 2 * count
        data += struct.pack(f"<{2 + count}H", head, 4 + 4 * len(value), *(offsets.get(n, 0) for n in range(count)))
        items = list(value.values())
    start = len(data)
    struct.pack_into("<I", data, slot, start - slot)
    data += struct.pack("<I", head) + bytes(4 * len(items))
    for position, item in enumerate(items, 1):
        _fill(data, start + 4 * position, item)
