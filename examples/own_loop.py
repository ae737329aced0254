"""Your own `lax.scan` loop, from jaxgac's `init`, `act` and `update`: GAC on the cartpole, in short.

python -m examples.own_loop [ITERATIONS]
"""

import sys

import jax

import jaxgac
from jaxgac.data import Replay, expert_replay, n_step_batch


def main(iterations: int = 24_000, overrides: dict | None = None) -> jax.Array:
    settings, env = jaxgac.load_settings("fast", overrides), jaxgac.make_env("cartpole_swingup", num_envs=2)
    agent = jaxgac.agents.make_sac(settings.agent, env.spec)
    gac = jaxgac.rewards.make_gac(settings.reward, env.spec)
    expert = expert_replay(jaxgac.load_demos("cartpole_swingup", 1), env.spec)
    discount = settings.agent.discount

    def iterate(carry: tuple, index: jax.Array) -> tuple[tuple, jax.Array]:
        agent_state, reward_state, env_state, replay = carry
        keys = jax.random.split(jax.random.fold_in(jax.random.key(0), index), 5)
        action = agent.act(agent_state, env_state.observation, keys[0])  # In [-1, 1].
        env_state, row = env.step(env_state, env.spec.to_task_units(action))
        replay = replay.add(row._replace(action=action, reward=None))

        own, shown = replay.sample(keys[1], 96, 3), expert.sample(keys[2], 32, 3)
        window = jax.tree.map(lambda *parts: jax.numpy.concatenate(parts), own, shown)
        rewards = gac.payoff(gac.parameters(reward_state), window.transitions, discount)
        agent_state, _ = agent.update(agent_state, n_step_batch(window, rewards, discount), keys[3])
        reward_state = jax.lax.cond(
            index % 16 == 15,
            lambda: gac.update(reward_state, agent.policy(agent_state), replay, expert, keys[4])[0],
            lambda: reward_state,
        )
        return (agent_state, reward_state, env_state, replay), row.reward.mean()

    @jax.jit
    def train(key: jax.Array) -> jax.Array:
        keys = jax.random.split(key, 3)
        env_state = env.reset(keys[0])
        _, row = jax.eval_shape(env.step, env_state, jax.numpy.zeros((2, 1)))
        replay = Replay.empty(row._replace(reward=None), 2 * iterations)
        first = agent.init(keys[1]), gac.init(keys[2]), env_state, replay
        return jax.lax.scan(iterate, first, jax.numpy.arange(iterations))[1]

    rewards = train(jax.random.key(1))
    print(f"The task's return over the last 1,000 steps: {rewards[-1000:].sum():.0f}")
    return rewards


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
