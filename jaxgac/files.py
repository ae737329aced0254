"""Writing files so that a crash leaves the old one or the new one, and reading our own formats back."""

import contextlib
import json
import os
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from jaxgac.errors import InputError
from jaxgac.limits import MAX_DEPTH, MAX_TEXT

T = TypeVar("T")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_new_file(path: str | os.PathLike, overwrite: bool, flag: str) -> Path:
    """Refuses, before any work is done, a path that is not ours to write."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the file to write, with {flag}.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or add --overwrite.")
    return path


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    return _parsed(path, tomllib.loads, f"the {kind} {path}")


def read_json(path: Path) -> dict[str, Any]:
    return _parsed(path, json.loads, str(path))


def _parsed(path: Path, parse: Callable[[str], Any], name: str) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            if len(text := file.read(MAX_TEXT + 1)) > MAX_TEXT:
                raise ValueError(f"it is larger than the limit of {MAX_TEXT >> 20} MB.")
        if not isinstance(tree := parse(text), dict):
            raise ValueError("it holds no named values.")
        _check_depth(tree, MAX_DEPTH)
    except RecursionError:
        raise InputError(f"Cannot read {name}: it is nested more than {MAX_DEPTH} deep.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {name}: {error}") from error
    return tree


def _check_depth(tree: Any, room: int) -> None:
    if isinstance(tree, dict | list):
        if not room:
            raise RecursionError
        for part in tree.values() if isinstance(tree, dict) else tree:
            _check_depth(part, room - 1)


def read_versioned(path: Path, cls: type[T] | Callable[[dict], type[T]], newest: int) -> T:
    """Reads a dataclass from JSON, and refuses a `format_version` above `newest`.

    In place of the class, a function may choose it from what is stored.
    """
    import pydantic  # Slow to import, and writing does not need it.

    stored = read_json(path)
    try:
        if stored["format_version"] <= newest:
            return pydantic.TypeAdapter(cls if isinstance(cls, type) else cls(stored)).validate_python(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is not from jaxgac: {error}") from error
    version = stored["format_version"]
    raise InputError(
        f"{path} has format version {version}, and this jaxgac reads up to {newest}. Upgrade jaxgac."
    )
