"""The imitation library's folders. `infos` holds jsonpickle, which can run code, and is never decoded."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxgac.data.episode import Episode
from jaxgac.data.readers import arrow
from jaxgac.files import read_json

STATE_FILE = "state.json"


def read(folder: Path) -> Iterator[Episode]:
    import pyarrow as pa

    shards = [Path(shard["filename"]).name for shard in read_json(folder / STATE_FILE)["_data_files"]]
    table = pa.concat_tables(arrow.read_table(folder / name) for name in shards)

    def cell(key: str, row: int) -> np.ndarray | None:
        return arrow.rows(table[key][row].values) if key in table.column_names else None

    for row, finished in enumerate(table["terminal"].to_pylist()):
        columns = cell("obs", row), cell("acts", row), cell("rews", row)
        yield Episode(*columns, terminals=None if finished else False, name=f"episode {row}")
