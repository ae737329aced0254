"""The bus model against Rust (1987), Table IX."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import jaxgac
from jaxgac import InputError, tabular
from jaxgac.cli.main import main
from jaxgac.tabular.models import rust_bus
from jaxgac.tabular.models.family import Dynamics


@pytest.fixture(scope="module")
def buses(data_file):
    return pd.read_csv(data_file("discrete_choice/rust_bus.csv"))


def test_the_solver_at_the_published_estimates():
    mdp = rust_bus.build(Dynamics(0.9999, None), {"p0": 1682 / 4292, "p1": 2555 / 4292, "p2": 55 / 4292}).mdp
    design = np.stack([np.outer(np.ones(90), [0, -1]), np.outer(np.arange(90), [-0.001, 0])], -1)
    result = tabular.score_iteration(mdp, lambda theta: design @ theta, np.array([10.0750, 2.2930]))
    assert result.solution.value[0] == pytest.approx(-1278.50622, abs=1e-5)
    expected = [4.21177e-5, 0.00434816, 0.0345203, 0.0727027]
    np.testing.assert_allclose(result.solution.policy[[0, 30, 60, 89], 1], expected, rtol=2e-6)
    np.testing.assert_allclose(result.score[30, 1], [-0.504587, 0.802751], atol=1e-6)


@pytest.mark.parametrize(
    ("groups", "parameters", "errors", "moves", "likelihoods", "size"),
    [
        ([4], (10.0750, 2.2930), (1.582, 0.639), (0.3919, 0.5953), (-3304.155, -163.5843), 4292),
        ([1, 2, 3, 4], (9.7558, 2.6275), (1.227, 0.618), (0.3489, 0.6394), (-6055.250, -300.2502), 8156),
    ],
)
@pytest.mark.parametrize("start", [{}, {"RC": 0, "theta11": 0}, {"RC": 40, "theta11": -5}])
def test_table_ix(buses, groups, parameters, errors, moves, likelihoods, size, start):
    fit = jaxgac.estimate(model="rust_bus", data=buses[buses.group.isin(groups)], start=start)
    assert (fit.converged, fit.observations, fit.unidentified) == (True, size, {})
    assert fit.parameters == pytest.approx(dict(zip(("RC", "theta11"), parameters, strict=True)), abs=2e-4)
    assert tuple(fit.standard_errors.values()) == pytest.approx(errors, abs=1e-3)
    assert (fit.learned["p0"], fit.learned["p1"]) == pytest.approx(moves, abs=2e-4)
    assert (fit.log_likelihood, fit.choice_log_likelihood) == pytest.approx(likelihoods, abs=1e-3)


def test_without_a_discount_it_is_a_logit_with_textbook_errors(buses):
    some = buses[buses.bus_id % 3 == 0].sample(frac=1, random_state=0)  # Rows in any order.
    used = some[some.period > 0]
    x, y = np.stack([-np.ones(len(used)), 0.001 * used.state], 1), used.decision.to_numpy()
    theta = optimize.root(lambda theta: x.T @ (y - special.expit(x @ theta)), [5, 50], tol=1e-12).x
    p = special.expit(x @ theta)
    scores, bread = x * (y - p)[:, None], np.linalg.inv(x.T * p * (1 - p) @ x)
    by_bus = pd.DataFrame(scores).groupby(used.bus_id.to_numpy()).sum().to_numpy()
    sandwich = bread @ by_bus.T @ by_bus @ bread * len(by_bus) / (len(by_bus) - 1)

    for cluster, covariance in ((False, np.linalg.inv(scores.T @ scores)), (True, sandwich)):
        fit = jaxgac.estimate("rust_bus", some, overrides={"discount": 0}, cluster=cluster)
        np.testing.assert_allclose(list(fit.parameters.values()), theta, rtol=1e-5)
        np.testing.assert_allclose(fit.covariance, covariance, rtol=1e-4)
    assert fit.choice_shares["replace"] == pytest.approx(
        {"observed": y.mean(), "predicted": y.mean()}, rel=1e-4
    )


def test_without_a_replacement_rc_is_not_identified(buses, tmp_path):
    fit = jaxgac.estimate("rust_bus", buses[buses.group <= 2], out=tmp_path)
    assert "RC is not identified" in str(fit)
    assert fit.standard_errors["RC"] is None
    prediction = jaxgac.counterfactual(tmp_path, {"RC": -1})
    assert prediction.interval is None
    assert "unidentified" in str(prediction)


def test_fixed_parameters_and_an_unfinished_search(buses):
    fit = jaxgac.estimate("rust_bus", buses, fix={"RC": 9.75572})
    assert fit.parameters == pytest.approx({"RC": 9.75572, "theta11": 2.62761}, abs=1e-4)
    assert fit.standard_errors["RC"] is None
    assert fit.standard_errors["theta11"] < 0.4
    everything = jaxgac.estimate("rust_bus", buses, fix=fit.parameters, cluster=True)
    assert everything.log_likelihood == pytest.approx(fit.log_likelihood)
    unfinished = jaxgac.estimate("rust_bus", buses, start={"RC": 1}, max_iterations=1)
    assert not unfinished.converged
    assert "has not converged" in str(unfinished)


def test_every_file_format_through_the_command(buses, tmp_path, capsys):
    buses.to_parquet(tmp_path / "a.parquet")
    buses.set_index(["bus_id", "period"]).to_parquet(tmp_path / "b.parquet")
    buses.to_stata(
        tmp_path / "a.dta", write_index=False, value_labels={"decision": {0: "Keep", 1: "Replace"}}
    )
    buses.to_csv(tmp_path / "a.csv")
    for name in ("a.parquet", "b.parquet", "a.dta", "a.csv"):
        assert main(["estimate", "--model=rust_bus", f"--data={tmp_path / name}", "--json"]) == 0
        result = json.loads(capsys.readouterr().out)
        assert result["parameters"] == pytest.approx({"RC": 9.75572, "theta11": 2.62761}, abs=1e-4)
        assert not result["simulated"]


@pytest.mark.parametrize("method", ["mle", "msm"])
def test_a_simulated_panel_gives_back_its_parameters(method):
    fit = jaxgac.estimate("rust_bus", method=method, start={"RC": 7, "theta11": 1})
    assert fit.converged
    assert "simulated" in str(fit)
    for name, truth in rust_bus.PARAMETERS.items():
        assert abs(fit.parameters[name] - truth) < 3 * fit.standard_errors[name] < truth * 0.7


PANEL = pd.DataFrame({"bus_id": 7, "period": range(5), "state": [0, 1, 2, 0, 1], "decision": [0, 0, 1, 0, 0]})


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("state", 90, "line 6: state is 90, outside the bins 0 to 89"),
        ("state", 1.5, "line 6: state is 1.5, which is not a whole number"),
        ("state", "many", "line 6: state is 'many', which is not a number"),
        ("state", None, "line 6: state is empty"),
        ("decision", 2, "line 6: decision is '2', which is not one of: 0, keep, 1, replace"),
        ("period", 3, r"line 6: bus_id 7 has period 3 twice \(also line 5\)"),
        ("period", 6, "line 6: bus_id 7 has a gap: period goes from 3 to 6"),
    ],
)
def test_a_bad_panel_is_refused_with_the_row(tmp_path, column, value, message):
    panel = PANEL.astype(object)
    panel.loc[4, column] = value
    panel.to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(InputError, match=message):
        jaxgac.estimate("rust_bus", tmp_path / "bad.csv")


def test_other_bad_requests_are_refused():
    for arguments, message in (
        ({"data": PANEL.drop(columns="state")}, "no column state"),
        ({"data": PANEL.assign(decision=0)}, "row 3: state falls from 2 to 0"),
        ({"overrides": {"discount": "1"}}, "discount must be from 0"),
        ({"overrides": {"discont": 0.5}}, "Did you mean 'discount'"),
        ({"data": PANEL, "fix": {"rc": 1}}, "Did you mean 'RC'"),
        ({"data": PANEL, "cluster": True}, "more histories than parameters"),
        ({"data": PANEL, "overrides": {"horizon": 3}}, "row 3: period 3 is outside the horizon"),
    ):
        with pytest.raises(InputError, match=message):
            jaxgac.estimate("rust_bus", **arguments)
