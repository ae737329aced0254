"""Minari datasets, in HDF5, Arrow or Parquet. The `entry_point` that they name is never imported."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxgac.data.episode import Episode
from jaxgac.data.readers import arrow
from jaxgac.errors import InputError
from jaxgac.files import read_json
from jaxgac.limits import check_unpacked, parquet_file, read_dataset

HDF5_FILE, METADATA_FILE = "main_data.hdf5", "metadata.json"


def read(folder: Path) -> Iterator[Episode]:
    """`folder` is the dataset's `data`."""
    metadata = read_json(folder / METADATA_FILE) if (folder / METADATA_FILE).exists() else {}
    if (folder / HDF5_FILE).exists():
        import h5py

        with h5py.File(folder / HDF5_FILE) as file:
            yield from hdf5(file, metadata)
    else:
        yield from _counted(_arrow(folder, metadata), metadata)


def hdf5(file: Any, metadata: Mapping[str, Any] | None = None) -> Iterator[Episode]:
    metadata = metadata or dict(file.attrs)  # Where versions before 0.5 keep it.
    names = sorted(filter(re.compile(r"episode_\d+").fullmatch, file), key=lambda name: int(name[8:]))
    spaces = _spaces(metadata)
    episodes = (
        _episode(name, *(_values(file[name][key], space, read_dataset) for key, space in spaces.items()))
        for name in names
    )
    return _counted(episodes, metadata)


def _arrow(folder: Path, metadata: Mapping[str, Any]) -> Iterator[Episode]:
    spaces = _spaces(metadata)
    for part in sorted((x for x in folder.iterdir() if x.name.isdecimal()), key=lambda x: int(x.name)):
        if not (files := [*part.glob("part-0.arrow"), *part.glob("part-0.parquet")]):
            raise InputError(f"episode {part.name} has no part-0 file.")
        table = arrow.read_table(files[0]) if files[0].suffix == ".arrow" else parquet_file(files[0]).read()
        observations, *padded = (
            _values(_fields(table[key].combine_chunks()), space, arrow.rows) for key, space in spaces.items()
        )
        yield _episode(f"episode {part.name}", observations, *map(_without_last, padded))


def _without_last(values: Any) -> Any:
    return {key: _without_last(x) for key, x in values.items()} if isinstance(values, dict) else values[:-1]


def _fields(column: Any) -> Any:
    import pyarrow as pa

    if not pa.types.is_struct(column.type):
        return column
    return {field.name: _fields(column.field(field.name)) for field in column.type}


def _spaces(metadata: Mapping[str, Any]) -> dict[str, dict]:
    spaces = {
        f"{name}s": json.loads(metadata.get(f"{name}_space", "{}")) for name in ("observation", "action")
    }
    return spaces | {"rewards": {}, "terminations": {}}


def _values(node: Any, space: dict, load: Any) -> Any:
    """Follows the stored space, whose order of keys the containers do not keep."""
    if isinstance(node, Mapping):
        parts = space.get("subspaces") or dict.fromkeys(node, {})  # noqa: RUF024
        if isinstance(parts, list):
            parts = {(f"_index_{i}" if "_index_0" in node else str(i)): part for i, part in enumerate(parts)}
        return {key: _values(node[key], part, load) for key, part in parts.items()}
    values, shape = load(node), space.get("shape")
    if shape and len(shape) > 1 and values.size != len(values) * np.prod(shape):  # One JPEG a frame.
        from PIL import Image

        frames = [Image.open(io.BytesIO(bytes(frame))) for frame in values]
        check_unpacked(sum(4 * x.width * x.height for x in frames), sum(map(len, values)), "its images")
        values = np.stack([np.asarray(x) for x in frames])
    return values.reshape(-1, *shape) if shape else values


def _episode(name: str, observations: Any, actions: Any, rewards: Any, terminations: Any) -> Episode:
    return Episode(observations, actions, rewards, terminals=bool(terminations[-1:].any()), name=name)


def _counted(episodes: Iterator[Episode], metadata: Mapping[str, Any]) -> Iterator[Episode]:
    spec, count = json.loads(metadata.get("env_spec") or "{}"), 0
    for count, episode in enumerate(episodes, 1):  # noqa: B007
        yield episode._replace(origin={"task": spec.get("id") and f"gymnasium/{spec['id']}"})
    if count < metadata.get("total_episodes", 0):
        raise InputError(f"it holds {count} of the {metadata['total_episodes']} episodes that it lists.")
