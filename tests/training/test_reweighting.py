import json

import pytest

import jaxgac
from jaxgac import InputError
from jaxgac.cli.main import main


def test_paying_for_an_action_brings_more_of_it(gac_run, capsys):
    assert (
        main(["counterfactual", str(gac_run.path), "--change=action[0]=0.02", "--episodes=8", "--json"]) == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert result["predicted"]["mean_action[0]"] > result["baseline"]["mean_action[0]"]
    assert result["change_interval"]["mean_action[0]"][0] > 0
    assert result["trust"]["kl"] > 0
    assert "exact" not in result


def test_paying_for_a_state_moves_the_policy_towards_it(gac_run):
    """The cart's position follows an action only many steps later."""
    result = jaxgac.counterfactual(gac_run, {"position[0]": -0.5}, episodes=32)
    assert result.change_interval["mean_position[0]"][1] < 0


def test_no_change_predicts_the_baseline(gac_run):
    result = jaxgac.counterfactual(gac_run, {"output.bias": 0, "hidden_0.kernel[1, 2]": 0}, episodes=2)
    assert result.predicted == result.baseline
    assert (result.trust.verdict, result.trust.shift) == ("good", 0)


def test_bad_changes_are_refused(gac_run):
    for change, options, message in (
        ({"velocty[0]": 1}, {}, "Did you mean 'velocity'"),
        ({"velocity[2]": 1}, {}, r"velocity has shape \(2,\)"),
        ({"velocity[0]": "more"}, {}, "must be a finite number"),
        ({"velocity[0]": 1}, {"exact": True}, "no exact solution"),
        ({}, {}, "Name a change"),
    ):
        with pytest.raises(InputError, match=message):
            jaxgac.counterfactual(gac_run, change, **options)
