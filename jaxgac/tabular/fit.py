"""The result of an estimation, as tables and as files."""

import csv
import dataclasses
import io
import json
import math
import os
import statistics
from pathlib import Path
from typing import Any

from jaxgac.errors import InputError, check_name
from jaxgac.files import read_versioned, write_text
from jaxgac.text import columns, csv_text, latex_text

FORMAT_VERSION = 1
FIT_FILE, CSV_FILE, LATEX_FILE = "estimate.json", "coefficients.csv", "coefficients.tex"
Z_95 = statistics.NormalDist().inv_cdf(0.975)
FADED = "the fit is best in the limit where its effect vanishes"  # A cause in `Fit.unidentified`.
_METHODS = {"mle": "maximum likelihood", "msm": "simulated moments"}
_HEADER = ("parameter", "estimate", "standard_error", "z", "p_value", "lower_95", "upper_95", "note")


@dataclasses.dataclass(frozen=True, repr=False)
class Fit:
    """Estimates, and all that a counterfactual needs. It holds no row of the panel.

    Attributes:
        parameters: estimates by name.
        standard_errors: likewise, with None for a parameter that is fixed or not identified.
        covariance: rows and columns in the order of `parameters`.
        log_likelihood: of the choices, plus that of the transitions where they were estimated.
        choice_shares: each action's `observed` share, and the share `predicted` in the panel's states.
        unidentified: the parameters that the data leave open, and why.
        notes: what a reader of the table should know.
    """

    model: str
    data: str | None  # None for a simulated panel.
    method: str
    errors: str
    discount: float
    horizon: int | None
    people: int
    observations: int
    parameters: dict[str, float]
    standard_errors: dict[str, float | None]
    log_likelihood: float
    choice_log_likelihood: float
    start_log_likelihood: float
    converged: bool
    iterations: int
    fixed: list[str]
    unidentified: dict[str, str]
    choice_shares: dict[str, dict[str, float]]
    notes: list[str]
    covariance: list[list[float]]
    learned: Any  # The transitions that came from the panel, in the model's own form.
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        sizes = {len(self.parameters), len(self.covariance), *map(len, self.covariance)}
        if len(sizes) > 1 or self.standard_errors.keys() != self.parameters.keys():
            raise ValueError("the errors and the covariance must be those of the parameters")
        if any(list(both) != ["observed", "predicted"] for both in self.choice_shares.values()):
            raise ValueError("each choice needs an observed and a predicted share")
        check_name("method", self.method, _METHODS)

    def rows(self) -> list[tuple]:
        """The coefficient table. A cell that has no meaning is None."""
        rows = []
        for name, value in self.parameters.items():
            error = self.standard_errors[name]
            tests: tuple = (None,) * 4
            if error:
                z = value / error
                tests = z, math.erfc(abs(z) / math.sqrt(2)), value - Z_95 * error, value + Z_95 * error
            note = "fixed" if name in self.fixed else "not identified" if name in self.unidentified else ""
            rows.append((name, None if name in self.unidentified else value, error, *tests, note))
        return rows

    def __repr__(self) -> str:
        header = ("", "estimate", "std. err.", "z", "P>|z|", "[0.025", "0.975]", "")
        formats = (".6g", ".4g", ".2f", ".3f", ".5g", ".5g")
        table = [(name, *map(_number, cells, formats), note) for name, *cells, note in self.rows()]
        shares = [(name, *(f"{x:.4f}" for x in both.values())) for name, both in self.choice_shares.items()]
        split = f" (choices alone: {self.choice_log_likelihood:.4f})" * (
            self.choice_log_likelihood != self.log_likelihood
        )
        status = f"converged in {self.iterations} iterations" if self.converged else "NOT CONVERGED"
        return "\n".join(
            [
                f"{self.model} by {_METHODS[self.method]}, on {self.data or 'a simulated panel'}",
                f"{self.observations:,} choices in {self.people:,} histories; discount {self.discount:g}; "
                f"horizon {self.horizon or 'infinite'}",
                f"Log-likelihood {self.log_likelihood:.4f}{split}; {status}",
                f"Standard errors: {self.errors}\n",
                columns([header, *table]) + "\n",
                columns([("choice share", "observed", "predicted"), *shares]) + "\n" * bool(self.notes),
                *self.notes,
            ]
        )

    def to_csv(self) -> str:
        file = io.StringIO()
        csv.writer(file, lineterminator="\n").writerows(
            [_HEADER, *((csv_text(name), *rest) for name, *rest in self.rows())]
        )
        return file.getvalue()

    def to_latex(self) -> str:
        """A `tabular` that needs no package, with standard errors in parentheses."""
        body = [
            (
                latex_text(name),
                "" if value is None else f"${_plain(value, 6)}$",
                note or f"$({_plain(error, 4)})$",
            )
            for name, value, error, *_, note in self.rows()
        ]
        foot = [
            ("Log-likelihood", f"${self.log_likelihood:.3f}$", "" if self.converged else "not converged"),
            ("Observations", f"${self.observations}$", "simulated" * (self.data is None)),
        ]
        parts = [[("Parameter", "Estimate", "Standard error")], body, foot]
        lines = [line for part in parts for line in (r"\hline", *(" & ".join(row) + r" \\" for row in part))]
        return "\n".join([r"\begin{tabular}{lrr}", *lines, r"\hline", r"\end{tabular}", ""])

    def save(self, folder: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Writes `estimate.json`, `coefficients.csv` and `coefficients.tex`."""
        path = check_destination(folder, overwrite)
        path.mkdir(parents=True, exist_ok=True)
        write_text(path / CSV_FILE, self.to_csv())
        write_text(path / LATEX_FILE, self.to_latex())
        write_text(path / FIT_FILE, json.dumps(dataclasses.asdict(self), indent=1, allow_nan=False) + "\n")


def check_destination(folder: str | os.PathLike, overwrite: bool) -> Path:
    path = Path(folder).expanduser()
    if path.is_file():
        raise InputError(f"{path} is a file. Name a folder for --out.")
    for name in (FIT_FILE, CSV_FILE, LATEX_FILE):
        if (path / name).exists() and not overwrite:
            raise InputError(f"{path / name} exists. Choose another --out, or add --overwrite.")
    return path


def load_fit(folder: str | os.PathLike) -> Fit:
    return read_versioned(Path(folder).expanduser() / FIT_FILE, Fit, FORMAT_VERSION)


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _plain(value: float, digits: int) -> str:
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa
