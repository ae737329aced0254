"""Reads named columns from a table as people save it, and names the row of anything that is wrong."""

import csv
import dataclasses
import functools
import itertools
import os
import re
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd

from jaxgac.errors import InputError
from jaxgac.limits import parquet_file

TableSource: TypeAlias = str | os.PathLike | pd.DataFrame
_HEADER_LINES = 50  # How far down a title can push the header.
_CHUNK = 2**16  # Rows.
_GROUPED = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 is a thousand to some and a fraction to others.


@functools.lru_cache(typed=True)
def canonical(name: Hashable) -> str:
    """The spelling by which names and labels are compared: `White Collar` is `white_collar`, `1.0` is `1`."""
    text = re.sub(r"^([+-]?\d+)[.,]0*$", r"\1", str(name).strip().casefold())
    return re.sub(r"(?<=\w)[\s-]+", "_", text)


@dataclasses.dataclass(frozen=True)
class Table:
    """Columns by canonical name, without blank rows."""

    columns: Mapping[str, np.ndarray]
    rows: np.ndarray  # How the user knows each row: a line number, or a DataFrame's index.
    source: str
    separator: str | None  # Of a text file.

    @property
    def unit(self) -> str:
        return "line" if self.separator else "row"

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> "Table":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return dataclasses.replace(self, columns=columns, rows=self.rows[rows])

    def refuse(self, row: Any, cause: str) -> NoReturn:
        raise InputError(f"{self.source}, {self.unit} {self.rows[row]}: {cause}")

    def numbers(self, name: str) -> np.ndarray:
        values = self._present(name)
        if values.dtype.kind in "biuf":
            numbers = values.astype(float)
        else:
            text = pd.Series(values).astype(str).str.normalize("NFKC").str.strip().str.replace("\u2212", "-")
            for group, decimal in ((",", r"\.\d+"), (".", r",\d+"), (" ", r"([.,]\d+)?")):  # As in 1,234.5
                clear = text.str.fullmatch(rf"[+-]?\d{{1,3}}([{group}]\d{{3}})+{decimal}")
                text = text.mask(clear, text.str.replace(group, "", regex=False))
            self._check_marks(name, text)
            numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").to_numpy(float)
        if not (finite := np.isfinite(numbers)).all():
            self.refuse(
                finite.argmin(), f"{name} is {str(values[finite.argmin()])!r}, which is not a number."
            )
        return numbers

    def integers(self, name: str) -> np.ndarray:
        if (values := self.columns[canonical(name)]).dtype.kind == "i":
            return values.astype(np.int64, copy=False)
        numbers = self.numbers(name)
        if not (whole := (numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)).all():
            self.refuse(
                whole.argmin(), f"{name} is {numbers[whole.argmin()]:g}, which is not a whole number."
            )
        return numbers.astype(np.int64)

    def identifiers(self, name: str) -> np.ndarray:
        """Numbers the distinct values from 0, in order of appearance."""
        values = self._present(name)
        return pd.factorize(pd.Series(values).astype(str).str.strip() if values.dtype == object else values)[
            0
        ]

    def choices(self, name: str, labels: Sequence[Sequence[Hashable]]) -> np.ndarray:
        """Finds each value among `labels`, which lists the spellings of each choice."""
        codes, distinct = pd.factorize(self._present(name))
        known = {canonical(label): index for index, spellings in enumerate(labels) for label in spellings}
        found = np.array([known.get(canonical(value), -1) for value in distinct])[codes]
        if found.min() < 0:
            value = str(distinct[codes[found.argmin()]])
            self.refuse(found.argmin(), f"{name} is {value!r}, which is not one of: {', '.join(known)}.")
        return found

    def _check_marks(self, name: str, text: pd.Series) -> None:
        """Refuses a column in which a comma or a point may be grouping thousands."""
        commas, points = (text.str.contains(mark, regex=False) for mark in ",.")
        # Semicolons come from spreadsheets that write a decimal comma, and so group with a point.
        marked = commas | (points & (self.separator == ";" or commas.any()))
        grouped = text.str.fullmatch(_GROUPED)
        if marked.any() and (grouped[marked].all() or (commas.any() and points.any())):
            row = (grouped if grouped.any() else marked).argmax()
            advice = "Save the file with decimal points, no grouping of thousands, and commas between cells."
            self.refuse(row, f"{name} is {text[row]!r}, which can be read two ways. {advice}")

    def _present(self, name: str) -> np.ndarray:
        values = self.columns[canonical(name)]
        if (empty := pd.isna(values)).any():
            self.refuse(empty.argmax(), f"{name} is empty.")
        return values


def read_table(
    source: TableSource, required: Sequence[str], optional: Sequence[str] = (), numeric: str = "(?!)"
) -> Table:
    """Reads a DataFrame, or a CSV, Parquet or Stata file. Other columns than those named are ignored.

    Columns whose canonical names match the pattern `numeric` are read too, straight to numbers, and from
    text to the precision of float32.
    """
    named, is_numeric = [*map(canonical, (*required, *optional))], re.compile(numeric).fullmatch
    if isinstance(source, pd.DataFrame):
        frame, separator, name = source, None, "The data"
    else:
        frame, separator = _read_file(Path(source).expanduser(), set(named), is_numeric)
        name = str(source)
    rows = frame.index.to_numpy()
    frame = _index_as_columns(frame)
    have = [canonical(column) for column in frame.columns]
    if missing := [column for column in required if canonical(column) not in have]:
        raise InputError(f"{name} has no column {', '.join(missing)}. It has: {', '.join(have)[:300]}.")
    columns = {}
    for column in (*filter(have.__contains__, named), *filter(is_numeric, have)):
        if have.count(column) > 1:
            raise InputError(f"{name} has {have.count(column)} columns named {column}.")
        columns[column] = frame[frame.columns[have.index(column)]].to_numpy()
    if not columns:
        raise InputError(f"{name} has none of the expected columns. It has: {', '.join(have)[:300]}.")
    table = Table(columns, rows, name, separator)
    blank = np.ones(len(table), bool)
    for values in columns.values():
        if not (blank := blank & pd.isna(values)).any():
            break
    if blank.all():
        raise InputError(f"{name} has no rows of data.")
    return table.take(~blank) if blank.any() else table


def _index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Panels are often indexed by person and period."""
    levels = [level for level in frame.index.names if level and level not in frame]
    return frame.reset_index(levels) if levels else frame


def _read_file(path: Path, named: set[str], is_numeric: Callable) -> tuple[pd.DataFrame, str | None]:
    if not path.is_file():
        raise InputError(f"The data file {path} does not exist.")
    try:
        with path.open("rb") as file:
            parquet = file.read(4) == b"PAR1" or path.suffix.lower() in (".parquet", ".pq")
        reader = _read_parquet if parquet else pd.read_stata if path.suffix.lower() == ".dta" else None
        if reader is None:
            return _read_text(path, named, is_numeric)
        frame = reader(path)
    except Exception as error:  # Each reader has its own errors for a damaged file.
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error
    return _index_as_columns(frame).set_axis(range(1, len(frame) + 1)), None


def _read_parquet(path: Path) -> pd.DataFrame:
    """Unlike `pandas.read_parquet`, this holds the data only once."""
    with parquet_file(path) as file:
        return file.read().to_pandas(split_blocks=True)


def _read_text(path: Path, named: set[str], is_numeric: Callable) -> tuple[pd.DataFrame, str]:
    """The header is the first line, under any separator, that has the most of the expected names."""
    encoding: dict[str, Any] = {"encoding": "utf-8-sig", "errors": "backslashreplace"}
    with path.open(**encoding) as file:
        head = list(itertools.islice(file, 2 * _HEADER_LINES))
    if any("\0" in line for line in head):
        raise ValueError("it is not UTF-8 text. Save it as CSV (UTF-8), Parquet or Stata.")
    if not head:
        raise ValueError("it is empty.")

    def cells(line: str, separator: str) -> list[str]:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])

    header, separator, names = max(
        (
            (number, mark, cells(line, mark))
            for number, line in enumerate(head[:_HEADER_LINES])
            for mark in ",;\t|"
        ),
        key=lambda found: sum(x in named or bool(is_numeric(x)) for x in set(map(canonical, found[2]))),
    )
    numeric = [index for index, name in enumerate(names) if is_numeric(canonical(name))]
    rows = [cells(line, separator) for line in head[header + 1 :]]
    decimal = _decimal_mark([row[index] for row in rows for index in numeric if index < len(row)], separator)
    with warnings.catch_warnings(action="ignore"), path.open(**encoding) as file:
        list(itertools.islice(file, header + 1))  # `skiprows` would trip over a quotation mark in a title.
        chunks = pd.read_csv(
            file,
            sep=separator,
            decimal=decimal or ".",
            header=None,
            names=range(len(names) + 1),  # One spare, for a separator that ends each line.
            index_col=False,
            # Other cells stay text, so that an identifier such as 007 or NA keeps its meaning.
            dtype={index: object for index in range(len(names)) if not (decimal and index in numeric)},
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=_CHUNK,
        )
        frame = pd.concat(map(_narrowed, chunks))
    frame.index += header + 2
    if (spare := frame.pop(len(names)).notna()).any():
        raise ValueError(f"line {spare.idxmax()} has more cells than the header.")
    return frame.set_axis(names, axis=1), separator


def _narrowed(chunk: pd.DataFrame) -> pd.DataFrame:
    """Measurements become float32 at once, which halves the memory. Whole numbers may be identifiers."""
    floats = chunk.select_dtypes(np.float64)
    return chunk.astype({name: np.float32 for name in floats if (floats[name].iloc[:100] % 1 > 0).any()})


def _decimal_mark(cells: list[str], separator: str) -> str | None:
    """The one mark that some cell shows beyond doubt. Without it, each column is checked by itself."""
    clear = [cell for cell in cells if not re.fullmatch(_GROUPED, cell)]
    marks = [mark for mark in ",." if any(re.fullmatch(rf"[+-]?\d*[{mark}]\d+([eE].*)?", x) for x in clear)]
    return marks[0] if len(marks) == 1 else "." if separator == "," else None
