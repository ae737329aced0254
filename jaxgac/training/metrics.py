"""A run's metrics, as `metrics.jsonl` and as TensorBoard events."""

import json
import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

from tensorboardX import SummaryWriter

from jaxgac.files import write_text

logger = logging.getLogger(__name__)
Row = dict[str, float]
METRICS_FILE = "metrics.jsonl"


def read_metrics(run: Path) -> list[Row]:
    """Reads every sound line. A kill can tear only the last, which then has no line end."""
    path, rows = run / METRICS_FILE, []
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1] if path.exists() else [], 1):
        try:
            row = json.loads(line)
            rows.append({name: float(x) for name, x in row.items()} | {"env_steps": int(row["env_steps"])})
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
            logger.warning("Note: line %d of %s is damaged, and is left out.", number, path)
    return rows


class MetricsLog:
    """Writes both logs afresh from the `earlier` rows, so that a resumed run repeats none, and appends."""

    def __init__(self, run: Path, earlier: Iterable[Row]) -> None:
        rows, self._path = list(earlier), run / METRICS_FILE
        write_text(self._path, "".join(json.dumps(row) + "\n" for row in rows))
        events = run.resolve() / "tensorboard"
        shutil.rmtree(events, ignore_errors=True)
        self._events = SummaryWriter(str(events))
        for row in rows:
            self._add_events(row)

    def write(self, row: Row) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(row) + "\n")
        self._add_events(row)
        self._events.flush()

    def close(self) -> None:
        self._events.close()

    def _add_events(self, row: Row) -> None:
        for name, value in row.items():
            if name != "env_steps":
                self._events.add_scalar(name, value, int(row["env_steps"]))
