"""How large a file may be, or say that it is. docs/files.md lists these."""

import math
from typing import Any

from jaxgac.errors import InputError
from jaxgac.machine import free_memory

MAX_TEXT, MAX_DEPTH = 2**28, 32  # Of TOML and JSON.
MAX_UNPACKED = 64e9
_ALWAYS_ALLOWED, _MOST_EXPANSION = 2**27, 500


def check_unpacked(size: float, stored: float, what: str = "it") -> None:
    """Refuses, before they are read, contents that unpack from `stored` bytes to an unlikely `size`."""
    if size <= _ALWAYS_ALLOWED:
        return
    limits = {
        f"{_MOST_EXPANSION} times its stored size": _MOST_EXPANSION * stored,
        f"the limit of {MAX_UNPACKED / 1e9:.0f} GB": MAX_UNPACKED,
        "the free memory": free_memory(),
    }
    for name, limit in limits.items():
        if size > limit:
            raise InputError(f"{what} would unpack to {size / 1e9:,.1f} GB, which is more than {name}.")


def read_dataset(dataset: Any) -> Any:
    """An HDF5 dataset's values. Such a file can declare any shape, and can point into other files."""
    if dataset.external or dataset.is_virtual:
        raise InputError(f"{dataset.name} is stored in another file.")
    if (size := math.prod(dataset.shape or ()) * dataset.dtype.itemsize) > _ALWAYS_ALLOWED:
        check_unpacked(size, dataset.id.get_storage_size(), dataset.name)
    return dataset[()]


def parquet_file(path: Any) -> Any:
    from pyarrow import parquet

    file = parquet.ParquetFile(path, pre_buffer=False)
    groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    # Asking for a column's own figures aborts the process if they are damaged.
    size = sum(max(4 * group.num_rows * group.num_columns, group.total_byte_size) for group in groups)
    check_unpacked(size, path.stat().st_size)
    return file
