"""jaxgac's update functions inside your own `jax.pmap`.

Each device passes its own rows of the batch and the same key, and `axis_name` averages the gradients:

    XLA_FLAGS=--xla_force_host_platform_device_count=4 python examples/data_parallel.py
"""

import functools

import jax
import numpy as np

import jaxgac
from jaxgac.data import expert_replay, n_step_batch
from jaxgac.types import Key, PyTree

devices, settings = jax.local_device_count(), jaxgac.load_settings("fast")
spec = jaxgac.make_env("cartpole_swingup").spec
agent, gac = jaxgac.agents.make_sac(settings.agent, spec), jaxgac.rewards.make_gac(settings.reward, spec)

# Two stores of transitions. In a real loop the learner's is a replay buffer, one on each device.
demos = jaxgac.load_demos("cartpole_swingup")
expert, learner = (expert_replay(demos.select([episode]), spec) for episode in (0, 1))
window = learner.sample(jax.random.key(0), 64 * devices)
batch = n_step_batch(window, window.transitions.observation[..., 1], settings.agent.discount)


@functools.partial(jax.pmap, axis_name="devices", in_axes=(None, None, 0, None))
def update(agent_state: PyTree, reward_state: PyTree, rows: PyTree, key: Key) -> PyTree:
    policy = agent.policy(agent_state, "devices")
    reward_state, _ = gac.update(reward_state, policy, learner, expert, key, "devices")
    agent_state, metrics = agent.update(agent_state, rows, key, "devices")
    return agent_state, reward_state, metrics


key = jax.random.key(1)
agent_state, reward_state = jax.jit(agent.init)(key), jax.jit(gac.init)(key)
split = jax.tree.map(lambda x: x.reshape(devices, -1, *x.shape[1:]), batch)
*states, metrics = jax.device_get(update(agent_state, reward_state, split, key))

_, alone = jax.jit(agent.update)(agent_state, batch, key)
print("Replicas are equal:", all(np.all(leaf == leaf[0]) for leaf in jax.tree.leaves(states)))
print(
    f"Critic loss on {devices} devices: {metrics['critic/loss'][0]:.4f}; on one: {alone['critic/loss']:.4f}"
)
