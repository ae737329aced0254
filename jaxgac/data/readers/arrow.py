"""Arrow's tables and columns. pyarrow is slow to import, so that waits for a file that needs it."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from flatbuffers.table import Table

from jaxgac.errors import InputError
from jaxgac.limits import check_unpacked

_FILE_MARK = b"ARROW1\0\0"  # A file is a stream between this and an index.
_HEADER, _DATA, _BUFFERS, _COMPRESSION = 8, 6, 8, 10  # Slots in a message, a dictionary and a batch.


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
    """pyarrow tells no size before it unpacks, so this reads the fields of Arrow's Message.fbs."""
    if message.type == "schema":
        return 0
    head = message.metadata.to_pybytes()
    header = _child(Table(head, int.from_bytes(head[:4], "little")), _HEADER)
    batch = _child(header, _DATA) if message.type == "dictionary" else header
    if not batch.Offset(_COMPRESSION):
        return len(message.body or b"")
    buffers = batch.Offset(_BUFFERS)
    spans = np.frombuffer(head, "<i8", 2 * batch.VectorLen(buffers), batch.Vector(buffers)).reshape(-1, 2)
    # A buffer begins with its unpacked size, which is -1 if it was left as it is.
    return sum(max(struct.unpack_from("<q", message.body, start)[0], size) for start, size in spans if size)


def _child(table: Table, slot: int) -> Table:
    return Table(table.Bytes, table.Indirect(table.Pos + table.Offset(slot)))
