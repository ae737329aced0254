"""The lemmas and theorems of Zhu et al. 2020 on finite MDPs, and `dice_objective` at its exact optimum."""

from typing import NamedTuple

import jax
import numpy as np
import pytest
from scipy.special import rel_entr, xlogy

from jaxgac.agents import dice_objective

STATES, ACTIONS, DISCOUNT = 5, 3, 0.99
S, A, NEXT = 0, 1, 2


class World(NamedTuple):
    start: np.ndarray
    moves: np.ndarray  # [s, a, s']
    policies: np.ndarray  # The learner's, the expert's and the replay buffer's.

    def occupancies(self):
        """Of (s, a, s'), under each policy."""
        for policy in self.policies:
            flow = policy[..., None] * self.moves
            visits = np.linalg.solve(np.eye(len(self.start)) - DISCOUNT * flow.sum(A).T, self.start)
            yield (1 - DISCOUNT) * visits[:, None, None] * flow


def random_world(rng):
    return World(
        rng.dirichlet(np.ones(STATES)),
        rng.dirichlet(np.ones(STATES), (STATES, ACTIONS)),
        rng.dirichlet(np.ones(ACTIONS), (3, STATES)),
    )


@pytest.fixture
def worlds():
    return [random_world(np.random.default_rng(seed)) for seed in range(50)]


def without(axis, joint):
    return joint.sum(axis, keepdims=True)


def kl(p, q, summed=()):
    return rel_entr(without(summed, p), without(summed, q)).sum()


def conditional(joint, axis):
    total = without(axis, joint)
    return joint / np.where(total > 0, total, 1)


def conditional_kl(p, q, axis):
    """Of what lies along `axis` given the rest, weighted by `p`."""
    return (without(axis, p) * rel_entr(conditional(p, axis), conditional(q, axis))).sum()


def divergence(p, q):
    return (p**2 / q).sum() / 2


def test_lemma_1_the_successor_adds_nothing_to_the_divergence(worlds):
    for own, expert, _ in map(World.occupancies, worlds):
        assert kl(own, expert) == pytest.approx(kl(own, expert, NEXT), abs=1e-12)


def test_lemma_2_and_theorem_2_pairs_of_states_lose_just_the_inverse_models_disagreement(worlds):
    for own, expert, _ in map(World.occupancies, worlds):
        slack = kl(own, expert, NEXT) - kl(own, expert, A)
        assert slack > 0
        assert slack == pytest.approx(conditional_kl(own, expert, A), abs=1e-12)


def injective(world, rng):
    successors = np.stack([rng.permutation(STATES)[:ACTIONS] for _ in range(STATES)])
    return world._replace(moves=np.eye(STATES)[successors])


def test_theorem_2_nothing_is_lost_where_each_action_has_its_own_successor(worlds):
    for seed, world in enumerate(worlds):
        own, expert, _ = injective(world, np.random.default_rng(seed)).occupancies()
        assert kl(own, expert, A) == pytest.approx(kl(own, expert, NEXT), abs=1e-12)


def test_theorem_1_bounds_the_divergence_with_any_replay_buffer(worlds):
    for own, expert, replay in map(World.occupancies, worlds):
        bound = (own * np.log(without(A, replay) / without(A, expert))).sum() + kl(own, replay, NEXT)
        assert bound > kl(own, expert, A)
        assert bound - kl(own, expert, A) == pytest.approx(conditional_kl(own, replay, A), abs=1e-12)


def test_theorem_3_holds_as_stated_but_not_for_the_centred_divergence():
    pairs = np.random.default_rng(0).dirichlet(np.full(4, 0.5), (5_000, 2))
    assert min(divergence(p, q) - kl(p, q) for p, q in pairs) >= 1 - np.log(2)
    p, q = np.array([1.0, 0.0]), np.array([0.5, 0.5])
    assert divergence(q, q) == 0.5
    assert kl(p, q) > (q * (p / q - 1) ** 2).sum() / 2


def test_theorem_4_splits_the_policies_divergence(worlds):
    for own, expert, _ in map(World.occupancies, worlds):
        policies = conditional_kl(without(NEXT, expert), without(NEXT, own), A)
        successors = conditional_kl(without(A, expert), without(A, own), NEXT)
        assert policies == pytest.approx(successors + conditional_kl(expert, own, A), abs=1e-12)


def test_lemma_3_the_buffers_inverse_model_repeats_a_deterministic_experts_moves(worlds):
    for seed, world in enumerate(worlds):
        rng = np.random.default_rng(seed)
        successors = rng.integers(STATES, size=(STATES, ACTIONS))  # Several actions may share one.
        chosen = rng.integers(ACTIONS, size=STATES)
        world = world._replace(moves=np.eye(STATES)[successors])
        *_, replay = world.occupancies()
        inferred = conditional(replay, A)[range(STATES), :, successors[range(STATES), chosen]]
        own, expert = world._replace(policies=[inferred, np.eye(ACTIONS)[chosen]]).occupancies()
        assert conditional_kl(without(A, expert), without(A, own), NEXT) == pytest.approx(0, abs=1e-12)


def test_theorem_5_likelihood_fits_the_inverse_model(worlds):
    for model, _, replay in map(World.occupancies, worlds):
        entropy = -xlogy(replay, conditional(replay, A)).sum()
        likelihood = xlogy(replay, conditional(model, A)).sum()
        assert -conditional_kl(replay, model, A) == pytest.approx(entropy + likelihood, abs=1e-12)


def residuals(world, reward, q):
    values = (world.policies[0] * q).sum(A)
    return (world.moves * (reward + DISCOUNT * values)).sum(NEXT) - q


def test_equation_8_telescopes_for_any_q(worlds):
    rng = np.random.default_rng(0)
    for world in worlds:
        own, *_ = world.occupancies()
        q, reward = rng.normal(size=(STATES, ACTIONS)), rng.normal(size=(STATES, 1, STATES))
        left = (own * (reward - residuals(world, reward, q)[..., None])).sum()
        assert left == pytest.approx((1 - DISCOUNT) * world.start @ (world.policies[0] * q).sum(A), abs=1e-12)


@pytest.mark.parametrize("alpha", [0.1, 1.0])
def test_the_dice_objective_at_its_minimum_is_the_on_policy_bound(alpha, worlds):
    def objective(q, world, reward, replay):
        q = q.reshape(STATES, ACTIONS)
        starts = (world.policies[0] * q).sum(A)
        return dice_objective(starts, residuals(world, reward, q), DISCOUNT, alpha, world.start, replay)

    slope, curvature = jax.jit(jax.grad(objective)), jax.jit(jax.hessian(objective))
    with jax.enable_x64():
        for world in worlds:
            own, expert, replay = world.occupancies()
            reward = np.log(without(A, expert) / without(A, replay))
            given, zero = (world, reward, replay.sum(NEXT)), np.zeros(STATES * ACTIONS)
            best = -np.linalg.solve(curvature(zero, *given), slope(zero, *given))  # It is quadratic in Q.
            found = residuals(world, reward, best.reshape(STATES, ACTIONS))
            np.testing.assert_allclose(found, alpha * own.sum(NEXT) / replay.sum(NEXT), rtol=1e-5, atol=1e-8)
            bound = (own * reward).sum() - alpha * divergence(own.sum(NEXT), replay.sum(NEXT))
            assert float(objective(best, *given)) == pytest.approx(bound, abs=1e-8)


def test_the_non_injective_example_matches_states_with_other_actions():
    moves = np.eye(3)[[[1, 0, 1, 2], [0, 0, 1, 2], [0, 0, 1, 2]]]
    shown = np.eye(4)[[2, 3, 1]]
    own, expert = World(np.eye(3)[0], moves, [np.vstack([[0.5, 0, 0.5, 0], shown[1:]]), shown]).occupancies()
    cycle = DISCOUNT ** np.arange(3)
    np.testing.assert_allclose(own.sum((A, NEXT)), cycle / cycle.sum())
    assert kl(own, expert, A) == pytest.approx(0, abs=1e-12)
    assert conditional_kl(own, expert, A) == np.inf  # The paper says only that it is positive.
    assert conditional_kl(expert, own, A) == pytest.approx(0.233375, abs=1e-6)
