"""Theorem 2's gradient inside your own Optax step, with your own reward and your own policy.

    python -m examples.theorem2

A point on a line moves by its action, and the expert heads for 0.5. The reward's peak is unknown.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax

import jaxgac
from jaxgac.data import Replay, expert_replay
from jaxgac.envs import JaxTask
from jaxgac.score import Problem, adjoint_estimator
from jaxgac.types import Policy, Transition

LINE = JaxTask(
    start=lambda key: jax.random.uniform(key, (1,), minval=-1),
    step=lambda x, action, key: x + 0.5 * action,
    observe=lambda x: x,
    action_low=[-1],
    action_high=[1],
    episode_length=50,
)


def reward(peak: jax.Array, steps: Transition) -> jax.Array:
    return -jnp.square(steps.next_observation[..., 0] - peak)


def policy(peak: jax.Array) -> Policy:
    """Stands in for your agent, trained on the reward. Q-gradients must be near linear in the features."""
    return Policy(
        sample=lambda x, key: (peak - x) / 2 + 0.1 * jax.random.normal(key, x.shape),
        features=lambda x, action: jnp.concatenate([x, action, jnp.ones_like(x)], -1),
        discount=0.9,
        temperature=1.0,
    )


def main() -> float:
    env = jaxgac.make_env(LINE, 20)

    def episodes(act: Callable) -> Replay:
        return expert_replay(jaxgac.record(env, act), env.spec)

    # The learner's data come from erratic actions, and not its own. The estimator corrects for that.
    expert, learner = episodes(lambda x: (0.5 - x) / 2), episodes(lambda x: jnp.sin(100 * x))
    estimator = adjoint_estimator(1024, 1e-6, start_share=1, clip_weights=False)
    optimizer = optax.sgd(0.1)

    def step(carry: tuple, key: jax.Array) -> tuple[tuple, None]:
        peak, state = carry
        uphill = estimator.gradient(None, Problem(reward, peak, policy(peak), learner, expert), key)
        updates, state = optimizer.update(-uphill, state)
        return (optax.apply_updates(peak, updates), state), None

    (peak, _), _ = jax.lax.scan(
        step, (jnp.zeros(()), optimizer.init(0.0)), jax.random.split(jax.random.key(0), 100)
    )
    print(f"The reward peaks at {peak:.2f}")
    return float(peak)


if __name__ == "__main__":
    main()
