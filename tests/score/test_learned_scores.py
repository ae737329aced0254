import jax.numpy as jnp
import numpy as np
import pytest

import jaxgac
from tests.helpers import cosine, relative_error
from tests.score.learned import CASES


@pytest.mark.parametrize("case", CASES)
def test_learned_scores_follow_the_true_ones(case):
    learned, true = case(seed=0)
    assert cosine(learned, true) > 0.95
    assert relative_error(learned, true) < 0.3


def test_offline_learning_stops_at_terminals_and_skips_time_limits():
    """A corridor of three cells that pays theta in each. Half of the logs stop early, in the second cell."""
    cells, ends = np.array([0, 1, 2, 0, 1]), np.arange(5)
    logs = {
        "observations": np.eye(4)[cells],
        "next_observations": np.eye(4)[cells + 1],
        "actions": np.zeros(5),
        "terminals": ends == 2,
        "timeouts": ends == 4,
    }
    learned = jaxgac.learn_scores(
        logs, lambda theta, x, a: theta["pay"], {"pay": 2.0}, discount=0.5, steps=1000, width=16
    )
    np.testing.assert_allclose(
        learned.q_gradient(jnp.eye(4)[:3], jnp.zeros(1))["pay"], [1.75, 1.5, 1], atol=0.02
    )
    with pytest.raises(jaxgac.InputError, match="no actions"):
        jaxgac.learn_scores(logs | {"actions": None}, None, None, discount=0.5)
