"""Keeps each run's result in results/, and writes tables and figures for docs/benchmarks.md."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxgac.files import write_text

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def read_results(name: str) -> list[dict]:
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else []


def merge_results(name: str, new: Sequence[dict]) -> None:
    """A new result replaces that of the same experiment and seed."""
    by_run = {(result["experiment"], result["seed"]): result for result in (*read_results(name), *new)}
    lines = ",\n".join(json.dumps(by_run[key]) for key in sorted(by_run))
    write_text(RESULTS / f"{name}.json", f"[\n{lines}\n]\n")


def write_table(marker: str, rows: Sequence[Sequence[str]]) -> None:
    """Prints a table whose first row is its header, and puts it between the page's comments for `marker`."""
    table = "".join(f"| {' | '.join(row)} |\n" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))
    place = rf"(?<=<!-- {marker} -->\n).*(?=<!-- /{marker} -->)"
    write_text(DOCS, re.sub(place, table, DOCS.read_text(), flags=re.S))
    print(table)


@contextlib.contextmanager
def chart(name: str, panels: int = 1) -> Iterator[Sequence[Any]]:
    """Yields axes side by side, and saves them in the docs with one legend."""
    import matplotlib  # The other benchmarks run without it.
    from matplotlib.figure import Figure

    from jaxgac.outputs.figures import STYLE

    with matplotlib.rc_context(STYLE):
        figure = Figure((10, 3.8), layout="constrained")
        yield (axes := figure.subplots(1, panels, squeeze=False)[0])
        marks = {x.get_label(): x for panel in axes for x in panel.get_legend_handles_labels()[0]}
        figure.legend(marks.values(), marks, loc="outside right center")
        figure.savefig(DOCS.parent / "media" / f"{name}.png", dpi=100)
