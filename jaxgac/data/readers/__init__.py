"""Recognises a layout from its contents, and calls its reader. Nothing here unpickles."""

import os
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxgac.data.episode import Episode
from jaxgac.data.readers import arrays, hugging_face, minari, robomimic
from jaxgac.errors import InputError
from jaxgac.limits import check_unpacked, read_dataset

_HDF5, _ZIP, _PARQUET, _NPY = b"\x89HDF", b"PK", b"PAR1", b"\x93NUMPY"
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_SUFFIXES = (".npz", ".npy", ".h5", ".hdf5", ".csv", ".tsv", ".parquet", ".pq", ".dta", ".pkl", ".pickle")


class Options(NamedTuple):
    columns: Mapping[str, Sequence[str]]
    episode_length: int | None


class Found(NamedTuple):
    format: str
    source: str  # How messages name the file.
    episode: Episode


def read(source: Any, name: str, options: Options) -> Iterator[Found]:
    """Yields the episodes of a path, a DataFrame, a dict of arrays, an array, or a list of any of these."""
    if isinstance(source, str | os.PathLike):
        yield from _path(Path(source).expanduser(), options)
    elif hasattr(source, "iloc"):
        yield from _table(source, "DataFrame", name, options)
    elif isinstance(source, Mapping):
        yield from _guarded(name, lambda: _named(source, "arrays", options))
    elif _holds_episodes(source):
        for number, part in enumerate(source):
            yield from read(part, f"episode {number} of {name}", options)
    else:
        yield Found("arrays", name, Episode(source, final=True))


def _holds_episodes(source: Any) -> bool:
    if isinstance(source, np.ndarray):
        return source.ndim == 3
    first = source[0] if isinstance(source, list | tuple) and source else 0
    return isinstance(first, str | os.PathLike | Mapping) or np.ndim(first) > 1


def _path(path: Path, options: Options) -> Iterator[Found]:
    if not path.exists():
        raise InputError(f"The demonstration file {path} does not exist.")
    if path.name in (minari.HDF5_FILE, minari.METADATA_FILE, hugging_face.STATE_FILE):
        path = path.parent
    if path.is_file():
        yield from _file(path, options)
    elif (path / hugging_face.STATE_FILE).is_file():
        yield from _guarded(str(path), lambda: _as("imitation", hugging_face.read(path)))
    elif data := next(filter(_is_minari, (path / "data", path)), None):
        yield from _guarded(str(path), lambda: _as("minari", minari.read(data)))
    else:
        yield from _folder(path, options)


def _is_minari(folder: Path) -> bool:
    return (folder / minari.HDF5_FILE).is_file() or (
        (folder / minari.METADATA_FILE).is_file() and (folder / "0").is_dir()
    )


def _folder(path: Path, options: Options) -> Iterator[Found]:
    def number_order(file: Path) -> list:
        name = re.sub(r"^\d{8}T\d{6}_", "", file.name)  # DrQ-v2 puts a time before the episode's number.
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]

    entries = sorted((x for x in path.iterdir() if not x.name.startswith(".")), key=number_order)
    files = [x for x in entries if x.suffix.lower() in _SUFFIXES and x.is_file()]
    if not files:
        raise InputError(f"The folder {path} holds no demonstration file ({', '.join(_SUFFIXES[:7])}).")
    others = [x.name for x in entries if x not in files]
    notes = (f"Left out what is not a demonstration file: {', '.join(others)[:200]}.",) if others else ()
    for file in files:
        for found in _file(file, options):
            yield found._replace(episode=found.episode._replace(notes=found.episode.notes + notes))


def _file(path: Path, options: Options) -> Iterator[Found]:
    with path.open("rb") as file:
        head, suffix = file.read(8), path.suffix.lower()
    if head.startswith(_PICKLES) or suffix in (".pkl", ".pickle"):
        raise InputError(
            f"{path} is a pickle, which can run code as it loads. If it is a replay buffer of GAC's or "
            "pytorch_sac's, convert it once: jaxgac convert FILE --from_pickle --out=FILE.npz"
        )
    if head.startswith(_HDF5):
        return _guarded(str(path), lambda: _hdf5(path, options))
    if head.startswith(_NPY):
        return _guarded(str(path), lambda: _as("arrays", iter([Episode(np.load(path), final=True)])))
    if head.startswith(_ZIP) or suffix == ".npz":
        return _guarded(str(path), lambda: _npz(path, options))
    if suffix in (".h5", ".hdf5"):
        raise InputError(f"{path} is not an HDF5 file.")
    return _table(
        path,
        "parquet" if head.startswith(_PARQUET) else "stata" if suffix == ".dta" else "csv",
        str(path),
        options,
    )


def _table(source: Any, kind: str, name: str, options: Options) -> Iterator[Found]:
    from jaxgac.data.readers import table  # pandas is slow to import.

    return (Found(kind, name, episode) for episode in table.read(source, options.columns))


def _npz(path: Path, options: Options) -> Iterator[tuple[str, Episode]]:
    if not zipfile.is_zipfile(path):
        raise InputError("it is not a whole .npz file. Copy it again, or save the arrays with numpy.savez.")
    with np.load(path, allow_pickle=False) as archive:
        check_unpacked(sum(entry.file_size for entry in archive.zip.infolist()), path.stat().st_size)
        yield from _named(archive, "jaxgac" if "format_version" in archive else "d4rl", options)


def _hdf5(path: Path, options: Options) -> Iterator[tuple[str, Episode]]:
    import h5py

    with h5py.File(path) as file:
        if any(key.startswith("demo_") for key in file.get("data", ()) if isinstance(key, str)):
            yield from _as("robomimic", robomimic.read(file))
        elif any(re.fullmatch(r"episode_\d+", key) for key in file):
            yield from _as("minari", minari.hdf5(file))
        else:
            yield from _named(
                {key: read_dataset(x) for key, x in file.items() if isinstance(x, h5py.Dataset)},
                "d4rl",
                options,
            )


def _named(contents: Mapping[str, Any], plain: str, options: Options) -> Iterator[tuple[str, Episode]]:
    keys = set(contents)
    if "observations" in keys:
        return _as(plain, arrays.flat(contents, options.episode_length))
    for kind, signs, reader in (
        ("opolo", {"obs", "next_obs", "episode_returns"}, arrays.opolo),
        ("stable-baselines", {"obs", "episode_starts"}, arrays.stable_baselines),
        ("imitation", {"obs", "acts", "indices"}, arrays.imitation),
        ("drqv2", {"observation", "discount"}, arrays.drqv2),
    ):
        if signs <= keys:
            return _as(kind, reader(contents))
    raise InputError(f"it lacks observations. It has: {', '.join(map(str, contents))[:300] or 'nothing'}.")


def _as(kind: str, episodes: Iterator[Episode]) -> Iterator[tuple[str, Episode]]:
    return ((kind, episode) for episode in episodes)


def _guarded(name: str, episodes: Callable[[], Iterator[tuple[str, Episode]]]) -> Iterator[Found]:
    try:
        for kind, episode in episodes():
            yield Found(kind, name, episode)
    except Exception as error:  # Each library has its own errors for a damaged file.
        cause = f"it lacks {error}." if isinstance(error, KeyError) else error
        raise InputError(f"Cannot read {name}: {cause}") from error
