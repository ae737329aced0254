"""Arrow's tables and columns. pyarrow is slow to import, so that waits for a file that needs it."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from jaxgac.errors import InputError
from jaxgac.limits import check_unpacked

_FILE_MARK = b"ARROW1\0\0"  # A file is a stream between this and an index.


def read_table(path: Path) -> Any:
    import pyarrow as pa

    data = pa.memory_map(str(path)).read_buffer()
    data = data[len(_FILE_MARK) :] if data[: len(_FILE_MARK)] == _FILE_MARK else data
    check_unpacked(sum(map(_unpacked_size, pa.ipc.MessageReader.open_stream(data))), len(data))
    table = pa.ipc.open_stream(data).read_all()
    table.validate(full=True)  # Arrow trusts a file's offsets, and a wrong one crashes the process.
    return table


def rows(column: Any) -> np.ndarray:
    """An Arrow array of numbers, bytes or evenly nested lists, as a NumPy array."""
    import pyarrow as pa

    if not hasattr(column.type, "value_type"):
        return column.to_numpy(zero_copy_only=False)
    if not pa.types.is_fixed_size_list(column.type) and len(column.value_lengths().unique()) > 1:
        lengths = column.value_lengths().to_numpy(zero_copy_only=False)
        raise InputError(f"row {(lengths != lengths[0]).argmax()} of an episode is not as long as its first.")
    inner = rows(column.flatten())
    return inner.reshape(len(column), -1, *inner.shape[1:])


def _unpacked_size(message: Any) -> int:
    """pyarrow tells no size before it unpacks, so this follows the FlatBuffers of Arrow's Message.fbs."""
    head = message.metadata

    def number(kind: str, place: int) -> int:
        return struct.unpack_from(f"<{kind}", head, place)[0]

    def field(table: int, index: int) -> int:
        """Where a table's field points, or 0 if it is absent."""
        slots, slot = table - number("i", table), 4 + 2 * index
        offset = number("H", slots + slot) if slot < number("H", slots) else 0
        return offset and table + offset + number("I", table + offset)

    if message.type == "schema":
        return 0
    header = field(number("I", 0), 2)
    batch = field(header, 1) if message.type == "dictionary" else header
    if not field(batch, 3):  # Its compression.
        return len(message.body or b"")
    count = number("I", buffers := field(batch, 2))
    spans = np.frombuffer(head, "<i8", 2 * count, buffers + 4).reshape(-1, 2)
    # A buffer begins with its unpacked size, which is -1 if it was left as it is.
    return sum(max(struct.unpack_from("<q", message.body, start)[0], size) for start, size in spans if size)
