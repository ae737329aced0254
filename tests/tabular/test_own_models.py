"""Models from a TOML file and from code, and counterfactuals after estimating them."""

import csv
import dataclasses
import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import jaxgac
from jaxgac import InputError, tabular
from jaxgac.cli.main import main
from jaxgac.text import columns

ROOT = Path(__file__).parents[2]
TOML = (ROOT / "examples/machines.toml").read_text()
MODEL = runpy.run_path(ROOT / "examples/machines.py")["model"]()


@pytest.fixture(scope="module")
def panel():
    return tabular.simulate(MODEL, people=400, periods=30)


@pytest.fixture
def from_toml(panel, tmp_path):
    def estimate(text=TOML, data=panel, **options):
        (tmp_path / "model.toml").write_text(text)
        firms = data.rename(columns={"person": "firm", "period": "year", "choice": "action"})
        return jaxgac.estimate(tmp_path / "model.toml", firms, **options)

    return estimate


def test_toml_and_code_agree_and_recover_the_truth(panel, from_toml):
    fit, known = from_toml(), jaxgac.estimate(MODEL, panel)
    assert "age, from the panel: step under run, reset under replace" in str(fit)
    assert "price, from the panel: markov under every choice" in str(fit)
    assert fit.parameters == pytest.approx(known.parameters, rel=0.02)
    for name, truth in MODEL.parameters.items():
        assert abs(fit.parameters[name] - truth) < 3 * fit.standard_errors[name] < truth / 3


def test_a_finite_horizon_with_codes_and_an_unavailable_choice(from_toml):
    available = np.stack([MODEL.states["age"] < 4, np.ones(30, bool)], 1)
    model = dataclasses.replace(MODEL, mdp=dataclasses.replace(MODEL.mdp, horizon=8, available=available))
    panel = tabular.simulate(model, people=1500)
    coded = panel.assign(period=panel.period + 2001, choice=panel.choice.map({"run": 1.0, "replace": 2.0}))
    text = (
        "horizon = 8\nfirst_period = 2001\n"
        + TOML
        + '[codes]\nrun = 1\nreplace = 2\n[available]\nrun = "age < 4"'
    )
    fit = from_toml(text, coded)
    for name, truth in MODEL.parameters.items():
        assert abs(fit.parameters[name] - truth) < 3 * fit.standard_errors[name]
    with pytest.raises(InputError, match=r"row \d+: run cannot be chosen at age = 3"):
        from_toml(text.replace("age < 4", "age < 3"), coded)


def test_redundant_parameters_are_named_and_the_others_keep_their_errors(from_toml):
    plain, fit = from_toml(), from_toml(TOML.replace('upkeep = "-age"', 'upkeep = "-age"\nbase = 1'))
    assert set(fit.unidentified) == {"base", "fitting"}
    assert fit.standard_errors["upkeep"] == pytest.approx(plain.standard_errors["upkeep"], rel=1e-4)
    # A payment that comes whatever is chosen has scores that are zero but for rounding.
    fit = from_toml(TOML.replace('upkeep = "-age"', 'upkeep = "-age"\nrent = "price"') + '\nrent = "price"')
    assert list(fit.unidentified) == ["rent"]
    assert fit.parameters["upkeep"] == pytest.approx(plain.parameters["upkeep"], rel=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("states =", "state =", "Did you mean 'states'"),
        ('"price"]', '"Age"]', "names a column twice"),
        ('"-age"', r'"\u0000"', "Cannot read the term"),
        ("discount = 0.9", "", "discount: Field required"),
        ('"-age"', '"-aeg"', "Did you mean 'age'"),
        ('"-age"', "\"__import__('os')\"", "Cannot read the term"),
        ('"-age"', '"log(age)"', "not a finite number at age = 0"),
        ("[utility.run]", "[transitions]\nage = 'steps'\n[utility.run]", "Did you mean 'step'"),
        ("[utility.run]", "[utility.sell]\n[utility.run]", "after choosing sell"),
        ('"firm"', '"company"', "no column company"),
        ("[utility.run]", "[utility.run", "Cannot read the model"),
    ],
)
def test_bad_model_files_are_refused(from_toml, old, new, message):
    with pytest.raises(InputError, match=message):
        from_toml(TOML.replace(old, new))


def test_saved_tables_keep_names_as_text_and_are_not_overwritten(from_toml, tmp_path):
    out, text = tmp_path / "fit", TOML.replace("upkeep", '"=50%_up"')
    fit = from_toml(text, out=out)
    assert tabular.load_fit(out).covariance == fit.covariance
    row = next(csv.DictReader((out / "coefficients.csv").read_text().splitlines()))
    assert (row["parameter"], float(row["estimate"])) == ("'=50%_up", fit.parameters["=50%_up"])
    assert float(row["upper_95"]) == pytest.approx(
        float(row["estimate"]) + 1.959964 * float(row["standard_error"])
    )
    assert r"=50\%\_up & $0." in (out / "coefficients.tex").read_text()
    with pytest.raises(InputError, match="--overwrite"):
        from_toml(text, out=out)

    (tmp_path / "model.toml").unlink()  # The result stands alone.
    after = jaxgac.counterfactual(out, {"fitting": -0.3}, exact=True)
    assert after.predicted["replace_share"] == pytest.approx(after.exact["replace_share"], abs=1e-4)
    assert after.predicted["mean_price"] == pytest.approx(after.baseline["mean_price"])

    saved = json.loads((out / "estimate.json").read_text())
    for damage in ({"learned": {"spec": {}}}, {"covariance": [[1.0]]}, {"standard_errors": {}}):
        (out / "estimate.json").write_text(json.dumps(saved | damage))
        with pytest.raises(InputError, match="damaged"):
            jaxgac.counterfactual(out, {"fitting": -0.3})


def test_a_name_cannot_break_a_printed_table_or_steer_the_terminal():
    assert columns([("a\n\x1b[2J", "1"), ("b", "22")]) == "'a\\n\\x1b[2J'   1\nb             22"


def test_long_run_shares_are_the_stationary_distributions():
    result = jaxgac.counterfactual(model=MODEL, change={"upkeep": 0.01}, exact=True)
    reward = MODEL.reward(MODEL.parameters | {"upkeep": 0.31}, None, MODEL.states)
    solution = tabular.solve(MODEL.mdp, reward)
    states = np.linalg.matrix_power(np.einsum("xa,xay->xy", solution.policy, MODEL.mdp.transitions), 2000)[0]
    assert result.exact["replace_share"] == pytest.approx(states @ solution.policy[:, 1], abs=1e-6)
    assert result.exact["mean_value"] == pytest.approx(MODEL.mdp.initial @ solution.value)
    assert result.predicted == pytest.approx(result.exact, rel=1e-3)
    assert jaxgac.counterfactual(model=MODEL, change={"upkeep": 3}).trust.verdict == "poor"


def test_errors_and_intervals_match_the_spread_over_panels():
    fits = [jaxgac.estimate(MODEL, people=20, seed=seed) for seed in range(60)]
    predictions = [jaxgac.counterfactual(fit, {"fitting": -0.5}, model=MODEL) for fit in fits]
    spread = np.std([fit.parameters["upkeep"] for fit in fits])
    assert np.mean([fit.standard_errors["upkeep"] for fit in fits]) == pytest.approx(spread, rel=0.25)
    after, before = (
        np.array([getattr(p, part)["replace_share"] for p in predictions])
        for part in ("predicted", "baseline")
    )
    for part, values in (("interval", after), ("change_interval", after - before)):
        width = np.mean([np.diff(getattr(p, part)["replace_share"]) for p in predictions])
        assert width == pytest.approx(2 * 1.96 * values.std(), rel=0.25)


def test_a_factory_is_imported_only_when_the_user_names_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    model, change = "--model=examples.machines:model", "--change=fitting=-0.5"
    assert main(["estimate", model, "--people=20", "--fix=upkeep=0.3", f"--out={tmp_path}"]) == 0
    assert "simulated" in capsys.readouterr().out
    assert main(["counterfactual", str(tmp_path), change]) == 2
    assert "Name that model again" in capsys.readouterr().err
    assert main(["counterfactual", str(tmp_path), model, change, "--exact", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    low, high = result["interval"]["replace_share"]
    assert result["baseline"]["replace_share"] < low < result["exact"]["replace_share"] < high
    assert main(["estimate", "--model=examples.machines:nothing"]) == 2
