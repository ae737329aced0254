import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import sparse, special

from jaxgac import InputError, tabular
from jaxgac.tabular import MDP, Sparse

pytestmark = pytest.mark.filterwarnings("error")  # JAX warns whenever it narrows a float64.
X, A = 6, 3


def problem(seed, horizon=None, discount=0.9, kind="dense"):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(X), (X, A)) * (rng.random((X, A, X)) < 0.5) + 0.1 * np.eye(X)[:, None]
    transitions /= transitions.sum(-1, keepdims=True)
    available = (rng.random((X, A)) < 0.8) | (np.arange(A) == 0)
    features, theta = rng.normal(size=(X, A, 2)), {"w": rng.normal(size=(2, 2)), "b": rng.normal()}
    given = sparse.csr_array(transitions.reshape(-1, X)) if kind == "sparse" else transitions
    mdp = MDP(given, rng.dirichlet(np.ones(X)), discount, horizon, available)
    return mdp, transitions, lambda theta: jnp.sin(features @ theta["w"]).sum(-1) * jnp.exp(theta["b"]), theta


def plain_q(mdp, transitions, reward, temperature, sweeps=400):
    """Value iteration, which JAX can differentiate sweep by sweep."""

    def sweep(value, _):
        q = reward + mdp.discount * transitions @ value
        return temperature * jax.nn.logsumexp(q / temperature, 1, where=mdp.available), q

    return jax.lax.scan(sweep, jnp.zeros(X), length=mdp.horizon or sweeps)[1][::-1]


def flat(tree, axes=2):
    return np.concatenate([np.reshape(leaf, (*leaf.shape[:axes], -1)) for leaf in jax.tree.leaves(tree)], -1)


@pytest.mark.parametrize("kind", ["dense", "sparse"])
@pytest.mark.parametrize("horizon", [None, 1, 7])
def test_theorem_1(horizon, kind):
    """Score iteration equals differentiation through value iteration, through `solve`, and by differences."""
    for seed in range(3):
        mdp, transitions, reward_fn, theta = problem(seed, horizon, kind=kind)
        result, mask = tabular.score_iteration(mdp, reward_fn, theta, 0.7), mdp.available
        assert result.score["w"].shape == result.q_gradient["w"].shape == (X, A, 2, 2)
        assert result.score["b"].dtype == np.float64
        assert not flat(result.score)[~mask].any()
        assert not result.solution.policy[~mask].any()
        with jax.enable_x64():
            vector, unravel = ravel_pytree(theta)

            def solved(vector, mdp=mdp, reward_fn=reward_fn, unravel=unravel):
                return tabular.solve(mdp, reward_fn(unravel(vector)), 0.7)

            def swept(vector, mdp=mdp, transitions=transitions, reward_fn=reward_fn, unravel=unravel):
                return plain_q(mdp, transitions, reward_fn(unravel(vector)), 0.7)

            np.testing.assert_allclose(result.solution.q[mask], swept(vector)[0][mask], atol=1e-10)
            unrolled = np.asarray(jax.jacfwd(swept)(vector))
            automatic = np.asarray(jax.jacrev(lambda vector: solved(vector).log_policy)(vector))
            ends = [[np.asarray(solved(vector + h * e).policy) for h in (1e-6, -1e-6)] for e in np.eye(5)]
        differences = np.stack([(up - down) / 2e-6 for up, down in ends], -1)
        np.testing.assert_allclose(flat(result.q_gradient)[mask], unrolled[0][mask], atol=1e-9)
        np.testing.assert_allclose(flat(result.score)[mask], automatic[mask], atol=1e-9)
        np.testing.assert_allclose(
            flat(result.score) * result.solution.policy[..., None], differences, atol=1e-7
        )
        if horizon:
            np.testing.assert_allclose(
                flat(result.periods.q_gradient, 3)[:, mask], unrolled[:, mask], atol=1e-9
            )


@pytest.mark.parametrize("horizon", [None, 5])
def test_theorem_2(horizon):
    """Eq 7, Eq 8 and the gradient of the expert's discounted log-likelihood agree."""
    mdp, transitions, reward_fn, theta = problem(3, horizon)
    expert = special.softmax(
        np.where(mdp.available, np.random.default_rng(0).normal(size=(X, A)), -np.inf), 1
    )
    result, steps = tabular.score_iteration(mdp, reward_fn, theta, 0.7), horizon or 400

    def visits(policies):
        state, found = mdp.initial, []
        for t, policy in enumerate(np.broadcast_to(policies, (steps, X, A))):
            found.append(mdp.discount**t * state[:, None] * policy)
            state = np.einsum("x,xa,xay->y", state, policy, transitions)
        return np.array(found)

    def likelihood(theta):
        solution = tabular.solve(mdp, reward_fn(theta), 0.7)
        return (visits(expert) * jnp.where(mdp.available, (solution.periods or solution).log_policy, 0)).sum()

    with jax.enable_x64():
        own = flat(jax.grad(likelihood)(theta), 0)
        jacobian = flat(jax.jacfwd(reward_fn)(theta))
    expert_g = np.zeros_like(jacobian)
    for _ in range(steps):
        expert_g = jacobian + mdp.discount * np.einsum("xay,yb,ybp->xap", transitions, expert, expert_g)
    at_start = expert[..., None] * expert_g - result.solution.policy[..., None] * flat(result.q_gradient)
    eq7 = np.einsum("x,xap->p", mdp.initial, at_start)
    eq8 = np.einsum(
        "txa,xap->p", visits(expert) - visits((result.periods or result).solution.policy), jacobian
    )
    np.testing.assert_allclose([eq7 / 0.7, eq8 / 0.7], [own, own], atol=1e-9)


@pytest.mark.parametrize("horizon", [None, 4])
def test_transformations_keep_float64_inside_for_a_float32_caller(horizon):
    # At this discount values reach 10,000, where float32 would leave three digits of the policy.
    mdp, _, reward_fn, theta = problem(4, horizon, discount=0.9999)
    with jax.enable_x64():
        reward = np.float32(reward_fn(theta))
    exact = tabular.score_iteration(mdp, lambda r: r, reward)
    policy, slope = exact.solution.policy[0, 0], exact.solution.policy[0, 0] * exact.score[0, 0]

    def f(reward):
        return tabular.solve(mdp, reward).policy[0, 0]

    for value in (jax.jit(f)(reward), jax.vmap(jax.jit(f))(reward[None])[0], jax.jit(lambda: f(reward))()):
        assert value == pytest.approx(policy, rel=1e-6)
    for gradient in (jax.grad(f), jax.jit(jax.grad(f)), jax.grad(jax.jit(f)), jax.jacfwd(f)):
        np.testing.assert_allclose(gradient(reward), slope, atol=1e-6)
    assert jax.jit(lambda mdp: tabular.solve(mdp, reward).policy[0, 0])(mdp) == pytest.approx(
        policy, rel=1e-5
    )

    def score(scale):  # The traced value reaches the solver through the reward function's closure.
        return tabular.score_iteration(mdp, lambda b: scale * b * reward, 1.0).score[0, 0]

    difference = (score(1.00001) - score(0.99999)) / 2e-5
    np.testing.assert_allclose(jax.jit(jax.vmap(jax.grad(score)))(jnp.ones(2)), [difference] * 2, rtol=1e-4)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("moves", ["local", "anywhere"])
def test_a_large_sparse_process_at_a_high_discount(moves):
    size, rng = 1500, np.random.default_rng(0)
    jumps = rng.integers(0, 3 if moves == "local" else size, (size, 2, 3))
    transitions = Sparse(
        (np.arange(size)[:, None, None] + jumps) % size, rng.dirichlet(np.ones(3), (size, 2))
    )
    mdp, features = MDP(transitions, discount=0.9999), rng.normal(size=(size, 2, 2))
    result = tabular.score_iteration(mdp, lambda theta: features @ theta, np.array([1.0, -0.5]))

    def expect(values):
        return np.einsum("xak,xak...->xa...", transitions.probability, values[transitions.next_state])

    q, g = result.solution.q, result.q_gradient
    np.testing.assert_allclose(q, features @ [1, -0.5] + 0.9999 * expect(special.logsumexp(q, 1)), atol=1e-8)
    following = expect(np.einsum("xa,xap->xp", result.solution.policy, g))
    np.testing.assert_allclose(g, features + 0.9999 * following, atol=1e-7)
    gradient = jax.grad(lambda t: tabular.solve(mdp, np.float32(features) @ t).log_policy[0, 0])(
        jnp.array([1, -0.5])
    )
    np.testing.assert_allclose(gradient, result.score[0, 0], rtol=1e-3)


def test_closed_forms():
    reward, stay = np.array([[1.0, 2.0, -np.inf]]), np.ones((1, 3, 1))
    total = np.logaddexp(1, 2)
    assert tabular.solve(MDP(stay, discount=0.9999), reward).value[0] == pytest.approx(
        total * 10_000, rel=1e-11
    )
    assert tabular.solve(MDP(stay, discount=0), reward).value[0] == pytest.approx(total)
    changing = tabular.solve(MDP(stay, discount=1, horizon=2), np.stack([reward, reward + 5]))
    np.testing.assert_allclose(changing.periods.value[:, 0], [2 * total + 5, total + 5])
    np.testing.assert_allclose(changing.policy, [[1 / (1 + np.e), np.e / (1 + np.e), 0]])


EVEN = np.full((2, 2, 2), 0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transitions": EVEN * [[[1]], [[0.9]]]}, "transitions from state 1 under action 0 sum to 0.9"),
        ({"transitions": EVEN + np.array([1, -1])}, "include -0.5"),
        ({"transitions": EVEN * np.nan}, "sum to nan"),
        ({"transitions": np.ones((2, 2, 1))}, r"shape \[X, A, X\]"),
        ({"transitions": Sparse(np.full((2, 2, 2), 2), EVEN)}, "outside the states"),
        ({"discount": 1.0}, "discount must be from 0 to just under 1"),
        ({"discount": -0.1, "horizon": 3}, "discount must be from 0 to 1"),
        ({"horizon": 0}, "horizon must be"),
        ({"initial": [0.5, 0.6]}, "initial probabilities sum to 1.1"),
        ({"available": [[True, False], [False, False]]}, "state 1 without any action"),
    ],
)
def test_bad_processes_are_refused_by_name(arguments, message):
    with pytest.raises(InputError, match=message):
        MDP(**{"transitions": EVEN} | arguments)


def test_bad_rewards_and_oversized_work_are_refused():
    with pytest.raises(InputError, match=r"shape \(2,\), but must have \(2, 2\)"):
        tabular.solve(MDP(EVEN), np.zeros(2))
    with pytest.raises(InputError, match=r"reward at \[1, 0\]"):
        tabular.solve(MDP(EVEN), [[0, 0], [np.nan, 0]])
    with pytest.raises(InputError, match="GB is free"):
        tabular.score_iteration(MDP(EVEN, horizon=10**6), lambda t: t[:4].reshape(2, 2), np.zeros(10**6))


def test_arrays_can_be_shared_with_the_callers_float32_code():
    before, after = np.full((2, 2), 0.25), np.full((2, 2), 0.5)
    earlier = jax.jit(lambda x: x * before)
    earlier(1.0)
    mdp = MDP(EVEN, discount=0)
    later = jax.jit(
        lambda s: tabular.score_iteration(mdp, lambda t: s * t * before + t * after, 1.0).q_gradient
    )
    assert later(2.0).tolist() == [[1, 1], [1, 1]]
    assert jax.jit(lambda x, y: x + y)(after, EVEN).dtype == np.float32
