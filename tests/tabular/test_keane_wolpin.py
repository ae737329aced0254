"""The career model against values from two independent backward inductions."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxgac
from jaxgac import InputError
from jaxgac.tabular.engine import Cells, Engine
from jaxgac.tabular.likelihood import Likelihood
from jaxgac.tabular.models import keane_wolpin
from jaxgac.tabular.models.family import Dynamics
from jaxgac.tabular.panel import type_candidates
from jaxgac.tabular.simulation import simulate_panel

TUITION = "nonpec_school.hs_graduate"
DYNAMICS = Dynamics(0.9363, 10)
MODEL = keane_wolpin.build(DYNAMICS)


def cell(period, *state):
    variables = {name: np.array([x]) for name, x in zip(keane_wolpin.VARIABLES, state, strict=True)}
    return Cells(np.array([period]), type_candidates(MODEL, variables)[0])


def test_parameters_are_respys(data_file):
    table = pd.read_csv(data_file("discrete_choice/kw97_parameters.csv"))
    assert list(MODEL.parameters.items()) == list(zip(table.name, table.value, strict=True))


def test_states_rewards_policy_and_score():
    assert MODEL.reach == [36, 100, 400, 1016, 2080, 3740, 6160, 9520, 14016, 19860]
    assert sum(keane_wolpin.build(Dynamics(0.9363, 20)).reach) == 1_031_688
    with jax.enable_x64():
        engine, theta, first = Engine.of(MODEL), MODEL.theta, cell(0, 0, 0, 0, 10, 3, 0)
        for cells, expected in (
            (first, (7885.1744, 6904.4754, 6541.7748, 14663, 20242)),
            (cell(6, 2, 1, 1, 12, 0, 1), (27349.1214, 13462.5921, 13164.0033, -18934, 15579)),
            (cell(7, 1, 0, 0, 16, 3, 2), (15950.2692, 8703.2602, 16229.2374, -16772, 6566)),
        ):
            np.testing.assert_allclose(engine.reward(theta, cells)[0], expected, atol=1e-4)
        values = engine.solve(theta)
        solution, scores = engine.decide(theta, values, first), engine.scores(theta, values, first)
        assert solution.value[0] == pytest.approx(224413.81438, abs=1e-5)
        np.testing.assert_allclose(
            solution.policy[0], [0.173834, 0.088191, 0.053734, 0.445049, 0.239193], atol=1e-6
        )
        expected = [9.365748, -17.736349, -28.747564, 15.518546, -22.683369]
        np.testing.assert_allclose(scores[0, :, 1], expected, atol=1e-6)
        starts = engine.decide(theta, values, Cells(np.zeros(36, int), np.arange(36))).policy
        expected = [0.162268, 0.163602, 0.130532, 0.308459, 0.235139]
        np.testing.assert_allclose(MODEL.mdp.initial[:36] @ starts, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("horizon", "subsidy", "values", "shares", "predicted"),
    [
        (10, 2000, (190696.02823, 190748.66600), (2.5415, 3.1220), 3.1103),
        (10, 8000, (190696.02823, 191008.17349), (2.5415, 5.8311), 5.4399),
        (20, 2000, (310401.44269, 310694.82298), (11.3545, 13.8250), None),
        (20, 8000, (310401.44269, 312308.37618), (11.3545, 24.4944), None),
    ],
)
def test_subsidies(horizon, subsidy, values, shares, predicted):
    result = jaxgac.counterfactual(
        model="keane_wolpin", change={TUITION: subsidy}, exact=True, overrides={"horizon": horizon}
    )
    both = result.baseline, result.exact
    assert tuple(x["mean_value"] for x in both) == pytest.approx(values, abs=1e-5)
    assert tuple(100 * x["college_share"] for x in both) == pytest.approx(shares, abs=1e-4)
    if predicted:
        assert 100 * result.predicted["college_share"] == pytest.approx(predicted, abs=1e-4)
    assert result.trust.verdict == ("good" if subsidy == 2000 else "rough")


def test_the_real_panels_likelihood_and_three_forms_of_its_gradient(data_file):
    path = data_file("discrete_choice/kw97_nlsy.csv")
    with jax.enable_x64():
        data = keane_wolpin.read(path, DYNAMICS)
        likelihood, theta = Likelihood(Engine.of(MODEL), data.panel), MODEL.theta
        point, (value, adjoint) = likelihood.at(theta), likelihood.value_and_gradient(theta)
        step = 1e-6 * theta * np.random.default_rng(0).normal(size=63)
        up, down = (likelihood.value_and_gradient(theta + h)[0] for h in (step, -step))
    assert len(data.panel.action) == 12_097
    assert (value, likelihood.value(point)) == pytest.approx((-18247.3569,) * 2, abs=1e-4)
    np.testing.assert_allclose(likelihood.gradient(point), adjoint, rtol=1e-8)
    np.testing.assert_allclose(likelihood.person_scores(point).sum(0), adjoint, rtol=1e-8)
    assert (up - down) / 2 == pytest.approx(adjoint @ step, rel=1e-5)

    fit = jaxgac.estimate("keane_wolpin", path, max_iterations=3)
    assert fit.log_likelihood > fit.start_log_likelihood + 1000
    assert "past the horizon" in str(fit)


def test_a_fit_to_simulated_lifetimes_recovers_the_policy_and_the_subsidies():
    start = dict(
        zip(MODEL.parameters, MODEL.theta * np.random.default_rng(0).uniform(0.95, 1.05, 63), strict=True)
    )
    fit = jaxgac.estimate("keane_wolpin", start=start, people=5000, max_iterations=40)

    with jax.enable_x64():
        engine = Engine.of(MODEL)
        fresh = Likelihood(engine, simulate_panel(MODEL, engine, 5000, 10, seed=1))

    def held_out(parameters):
        with jax.enable_x64():
            return fresh.value_and_gradient(np.array(list(parameters.values())))[0] / 50_000

    best = held_out(MODEL.parameters)
    assert best - held_out(fit.parameters) < 0.002 < 0.01 < best - held_out(start)
    for subsidy, share in ((2000, 0.031220), (8000, 0.058311)):
        result = jaxgac.counterfactual(fit, {TUITION: subsidy})
        assert result.predicted["college_share"] == pytest.approx(share, rel=0.25)


HISTORY = pd.DataFrame(
    {
        "person_id": 1,
        "age": [15, 16, 17],
        "schooling": [9, 10, 11],
        "choice": ["school", "School", "White collar"],
    }
)


def test_impossible_histories_and_oversized_models_are_refused():
    assert keane_wolpin.read(HISTORY, DYNAMICS).panel.action.tolist() == [3, 0]
    for panel, message in (
        (HISTORY.assign(schooling=[9, 10, 10]), "row 2: .*schooling = 10.* cannot follow school"),
        (
            HISTORY.assign(schooling=[13, 14, 15]),
            "row 1: the model has no state .*schooling = 14.* in period 0",
        ),
        (HISTORY.assign(choice=["school", "home", "college"]), "row 2: choice is 'college'"),
        (HISTORY.iloc[1:], "row 1: a history must begin at age 15"),
    ):
        with pytest.raises(InputError, match=message):
            jaxgac.estimate("keane_wolpin", panel)
    with pytest.raises(InputError, match=r"horizon 1000 needs about .* GB"):
        jaxgac.estimate("keane_wolpin", overrides={"horizon": 1000})


def test_simulated_moments_move_towards_the_truth():
    start = {"wage_white_collar.constant": 8.5, "nonpec_home.constant": 23_000}
    fit = jaxgac.estimate("keane_wolpin", method="msm", start=start, people=500, max_iterations=2)
    assert fit.log_likelihood > fit.start_log_likelihood + 20
    assert not fit.converged
