"""An update that is split over devices equals one device's update on the joined batch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

from jaxgac import load_settings
from jaxgac.data.normalizer import Normalizer
from jaxgac.data.replay import Replay
from jaxgac.parallel import DeviceSource, anywhere, mean_gradient
from jaxgac.training.methods import make_learner
from jaxgac.types import Batch, EnvSpec, Experience
from tests.helpers import TINY, transitions

DEVICES, KEY = 4, jax.random.key(0)
SPEC = EnvSpec((("x", 3),), (-1.0,) * 2, (1.0,) * 2, 20, terminates=True)
SETTINGS = TINY | {"agent.precision": "float32", "reward.ridge": 0.1}
rng = np.random.default_rng(0)


def store():
    x, step = rng.normal(size=(101, 3)), np.arange(100) % 20
    return Replay.of(
        transitions(x[:-1], x[1:], rng.uniform(-1, 1, (100, 2)), terminated=step == 19, step=step)
    )


class Joined(NamedTuple):
    """Gives one device the rows that the devices draw from their own stores."""

    stores: Replay

    def _join(self, draw, key):
        parts = jax.vmap(lambda own, index: draw(own, jax.random.fold_in(key, index)))(
            self.stores, jnp.arange(DEVICES)
        )
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), parts)

    def sample(self, key, size, length=1, recent=None):
        return self._join(lambda own, key: own.sample(key, size // DEVICES, length), key)

    def sample_starts(self, key, size):
        return self._join(lambda own, key: own.sample_starts(key, size // DEVICES), key)


def assert_replicas_match(split, joined):
    for (path, replicas), alone in zip(
        jax.tree.leaves_with_path(split), jax.tree.leaves(joined), strict=True
    ):
        assert (replicas == replicas[0]).all()
        np.testing.assert_allclose(replicas[0], alone, atol=2e-4 * np.abs(alone).max(), err_msg=str(path))


def test_the_agent():
    agent = make_learner("sac", load_settings("paper", SETTINGS), SPEC).agent
    state = jax.jit(agent.init)(KEY)
    batch = Batch(*(rng.uniform(-1, 1, (32, *shape)).astype("f") for shape in ((3,), (2,), (), (), (3,))))

    def update(batch, axis_name=None):
        after, metrics = agent.update(state, batch, KEY, axis_name)
        return after.actor_optimizer, after.critic_optimizer, metrics  # Adam's moments hold the gradients.

    rows = jax.tree.map(lambda x: x.reshape(DEVICES, -1, *x.shape[1:]), batch)
    assert_replicas_match(
        jax.jit(jax.vmap(lambda x: update(x, "d"), axis_name="d"))(rows), jax.jit(update)(batch)
    )


@pytest.mark.parametrize("estimator", ["adjoint", "td", "rollout"])
def test_each_reward_estimator(estimator):
    changes = {"reward.estimator": estimator, "reward.gradient_penalty": 1e-3, "reward.td.learning_rate": 0.1}
    learner = make_learner("gac", load_settings("fast", SETTINGS | changes), SPEC)
    model = jax.jit(learner.init)(KEY)
    stores = [jax.tree.map(lambda *x: np.stack(x), *(store() for _ in range(DEVICES))) for _ in range(2)]

    def update(own, shown, axis_name=None):
        arguments = learner.agent.policy(model.agent, axis_name), own, shown, KEY, axis_name
        state, tracked = learner.reward.track(model.reward, *arguments)
        state, metrics = learner.reward.update(state, *arguments)
        return state.optimizer, state.estimator and state.estimator.q_gradient_optimizer, tracked, metrics

    split = jax.jit(jax.vmap(lambda *sides: update(*sides, "d"), axis_name="d"))(*stores)
    assert_replicas_match(split, jax.jit(update)(*map(Joined, stores)))


@pytest.mark.parametrize("method", ["opolo", "gail"])
def test_the_other_agents_and_the_discriminator(method):
    narrow = {"reward.widths": "8", "reward.standardize": "both", "reward.updates": 1}
    narrow |= (
        {"agent.value_epochs": 1, "agent.batch_size": 160, "agent.widths": "8"} if method == "gail" else {}
    )
    learner = make_learner(method, load_settings("fast", narrow, method=method), SPEC)
    agent, model = learner.agent, jax.jit(learner.init)(KEY)
    stores = [jax.tree.map(lambda *x: np.stack(x), *(store() for _ in range(DEVICES))) for _ in range(2)]

    def update(own, shown, axis_name=None):
        sides = DeviceSource(own, axis_name), DeviceSource(shown, axis_name)
        steps = sides[0].sample(KEY, 160).at(0)
        steps = steps._replace(reward=steps.action[:, 0])
        batch = Batch(*steps[:3], 0.9 * ~steps.terminated, steps.next_observation)
        experience = Experience(sides[1], lambda *_: batch, lambda: jax.tree.map(lambda x: x[None], steps))
        after, metrics = agent.learn(model.agent, experience, KEY, axis_name)
        if agent.study:
            studied = agent.study.step(model.agent, sides[0], KEY, axis_name)[0].inverse
            after = after.actor.optimizer, after.critic_optimizer, studied.moments, studied.optimizer
        else:
            after = after.policy, after.value_optimizer
        reward, _ = learner.reward.update(model.reward, None, own, shown, KEY, axis_name)
        return after, metrics, reward.moments, reward.optimizer

    split = jax.jit(jax.vmap(lambda *sides: update(*sides, "d"), axis_name="d"))(*stores)
    assert_replicas_match(split, jax.jit(update)(*map(Joined, stores)))


def test_observation_statistics():
    x = rng.normal(2, 3, (DEVICES, 10, 3)).astype("f")

    def fit(x, axis_name=None):
        return Normalizer.fit([(1.0, x)], axis_name).follow(x**2, 0.1, axis_name)

    assert_replicas_match(jax.vmap(lambda x: fit(x, "d"), axis_name="d")(x), fit(x.reshape(-1, 3)))


@pytest.mark.parametrize("check_vma", [False, True])
def test_shard_map_does_not_sum_the_gradient(check_vma):
    mesh = jax.sharding.AbstractMesh((DEVICES,), ("d",), axis_types=(jax.sharding.AxisType.Auto,))

    def gradient(w, x):
        return mean_gradient(lambda w: (jnp.mean(w * x), None), w, "d")[0]

    mapped = jax.shard_map(gradient, mesh=mesh, in_specs=(P(), P("d")), out_specs=P(), check_vma=check_vma)
    assert str(jax.make_jaxpr(mapped)(1.0, np.ones(8, "f"))).count("psum") == 1


def test_a_branch_on_anywhere_stays_a_branch_under_vmap():
    branch = jax.vmap(lambda mask: jax.lax.cond(anywhere(mask), lambda: 1, lambda: 0))
    assert "cond[" in str(jax.make_jaxpr(branch)(np.zeros((2, 3), bool)))
    assert branch(np.eye(2, 3, 2, bool)).tolist() == [1, 1]
