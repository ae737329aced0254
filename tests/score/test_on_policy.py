import jax
import numpy as np

from jaxgac import score
from jaxgac.score.on_policy import advantage_coefficients
from tests.helpers import cosine, relative_error
from tests.score import small_mdp as mdp


def test_scores_from_the_policys_own_episodes_match_the_exact_ones():
    policy = np.exp(mdp.log_policy(mdp.THETA))
    steps = mdp.episodes(policy)

    def features(observation, action):
        typical = mdp.pair_features(observation, observation @ policy)
        return typical, mdp.pair_features(observation, action) - typical

    data = *features(steps.observation, steps.action), score.reward_jacobian(mdp.reward_fn, mdp.THETA, steps)
    valid = np.ones((4000, 30), bool)
    found = jax.jit(advantage_coefficients)(
        *(x.reshape(4000, 30, -1) for x in data), mdp.DISCOUNT * valid, valid
    )
    # Each pair counts by how often it is met, since nothing can be learned of the others.
    weights = np.sqrt(mdp.occupancy(policy).reshape(-1, 1))
    learned = weights * features(*mdp.PAIRS)[1] @ found / mdp.TEMPERATURE
    exact = weights * mdp.exact_jacobian(mdp.log_policy)
    assert cosine(learned, exact) > 0.95
    assert relative_error(learned, exact) < 0.35
