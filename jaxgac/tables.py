"""Reads named columns from a table as people save it, and names the row of anything that is wrong."""

import csv
import dataclasses
import functools
import io
import itertools
import os
import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd

from jaxgac.errors import InputError

TableSource: TypeAlias = str | os.PathLike | pd.DataFrame
_HEADER_LINES = 50  # How far down a title can push the header.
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
            text = pd.Series(values).astype(str).str.strip()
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


def read_table(source: TableSource, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Reads a DataFrame, or a CSV, Parquet or Stata file. Other columns than those named are ignored."""
    if isinstance(source, pd.DataFrame):
        frame, separator, name = source, None, "The data"
    else:
        frame, separator = _read_file(Path(source).expanduser(), required)
        name = str(source)
    rows = frame.index.to_numpy()
    frame = _index_as_columns(frame)
    have = [canonical(column) for column in frame.columns]
    if missing := [column for column in required if canonical(column) not in have]:
        raise InputError(f"{name} has no column {', '.join(missing)}. It has: {', '.join(have)[:300]}.")
    columns = {}
    for column in filter(have.__contains__, map(canonical, (*required, *optional))):
        if have.count(column) > 1:
            raise InputError(f"{name} has {have.count(column)} columns named {column}.")
        columns[column] = frame[frame.columns[have.index(column)]].to_numpy()
    table = Table(columns, rows, name, separator)
    blank = np.logical_and.reduce([pd.isna(values) for values in columns.values()])
    if blank.all():
        raise InputError(f"{name} has no rows of data.")
    return table.take(~blank) if blank.any() else table


def _index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Panels are often indexed by person and period."""
    levels = [level for level in frame.index.names if level and level not in frame]
    return frame.reset_index(levels) if levels else frame


def _read_file(path: Path, required: Sequence[str]) -> tuple[pd.DataFrame, str | None]:
    if not path.is_file():
        raise InputError(f"The data file {path} does not exist.")
    reader = {".parquet": pd.read_parquet, ".pq": pd.read_parquet, ".dta": pd.read_stata}.get(
        path.suffix.lower()
    )
    try:
        if reader is None:
            return _read_text(path.read_text("utf-8-sig", "backslashreplace"), required)
        frame = reader(path)
    except Exception as error:  # Each reader has its own errors for a damaged file.
        raise InputError(f"Cannot read {path}: {str(error).strip()}") from error
    return _index_as_columns(frame).set_axis(range(1, len(frame) + 1)), None


def _read_text(text: str, required: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """The header is the first line, under any separator, that has the most of the required names."""
    if "\0" in text:
        raise ValueError("it is not UTF-8 text. Save it as CSV (UTF-8), Parquet or Stata.")
    lines, wanted = io.StringIO(text), set(map(canonical, required))
    candidates = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for number, line in enumerate(itertools.islice(lines, _HEADER_LINES))
        for separator in ",;\t|"
    ]
    if not candidates:
        raise ValueError("it is empty.")
    header, separator, names = max(candidates, key=lambda found: len(wanted & set(map(canonical, found[2]))))
    lines.seek(0)
    # Cells stay text, so that an identifier such as 007 or NA keeps its meaning.
    frame = pd.read_csv(
        lines,
        sep=separator,
        skiprows=header,
        header=None,
        names=range(len(names) + 1),  # One spare, for a separator that ends each line.
        index_col=False,
        dtype=object,
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,
        skipinitialspace=True,
    ).iloc[1:]
    frame.index += header + 1
    if (spare := frame.pop(len(names)).notna()).any():
        raise ValueError(f"line {spare.idxmax()} has more cells than the header.")
    return frame.set_axis(names, axis=1), separator
