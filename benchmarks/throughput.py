"""jaxgac's side of `benchmarks.speed`. Each measurement has a process of its own, and prints one JSON object.

python -m benchmarks.throughput sac WIDTH BATCH PRECISION | gac | td | opolo | adjoint | peak | queries RUN
"""

import functools
import json
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import jaxgac
from benchmarks.timing import Training, medians
from jaxgac.data.expert import expert_replay
from jaxgac.score import weighted_reward_gradient
from jaxgac.training.methods import make_learner

TASK, OBSERVATIONS, ACTIONS = "walker_walk", 24, 6


def forward(rows: int, *sizes: int) -> int:
    """The floating-point operations in a network's products. A backward pass takes twice as many."""
    return 2 * rows * int(np.dot(sizes[:-1], sizes[1:]))


def sac_operations(width: int, batch: int) -> int:
    """Two critics: targets, learning, and a pass back to their inputs. The actor: next actions, learning."""
    critic = forward(batch, OBSERVATIONS + ACTIONS, width, width, 1)
    return 2 * (1 + 3 + 2) * critic + (1 + 3) * forward(batch, OBSERVATIONS, width, width, 2 * ACTIONS)


def rates(runs: list[tuple[str, str, dict]], iterations: int, repeats: int) -> list[float]:
    """Steps a second while learning, simulator included. The runs take turns."""
    trainings = [
        Training(TASK, method, jaxgac.load_settings(preset, changes | {"loop.random_steps": 64}))
        for method, preset, changes in runs
    ]
    for training in trainings:
        training.advance(training.loop.random_iterations)
    times = medians([functools.partial(training.advance, iterations) for training in trainings], repeats)
    return [iterations * training.loop.env.num_envs / t for training, t in zip(trainings, times, strict=True)]


def one_update_a_step() -> dict:
    return {"loop.num_envs": jax.device_count(), "loop.updates": jax.device_count()}


def sac(width: str, batch: str, precision: str) -> dict:
    sizes = {"agent.actor_width": width, "agent.critic_width": width, "agent.batch_size": batch}
    changes = one_update_a_step() | sizes | {"agent.target_every": 1, "agent.precision": precision}
    (rate,) = rates([("sac", "paper", changes)], 64 if int(width) <= 256 else 4, 11)
    return {"rate": rate, "operations": sac_operations(int(width), int(batch))}


def gac() -> dict:
    return dict(zip(("gac", "sac"), rates([("gac", "fast", {}), ("sac", "fast", {})], 64, 15), strict=True))


def td() -> dict:
    """Two updates of the Q-gradient with a target pass each, and one of the score on the learner's half."""
    sizes = OBSERVATIONS + ACTIONS + 2, 1024, 1024, (OBSERVATIONS + ACTIONS + 2) * 64 + 1
    operations = sac_operations(1024, 1024) + 2 * 4 * forward(1024, *sizes) + (2 + 3) * forward(512, *sizes)
    return {"rate": rates([("gac", "paper", one_update_a_step())], 2, 5)[0], "operations": operations}


def opolo() -> dict:
    """Whole rounds of 1,000 steps, with the discriminator's and the inverse model's updates in them."""
    shown = jaxgac.record(jaxgac.make_env("HalfCheetah-v5", 4), lambda x: jnp.tanh(x[:, :6]))
    changes = {"loop.random_steps": 1_000, "agent.inverse.first_updates": 1}
    training = Training(
        "HalfCheetah-v5", "opolo", jaxgac.load_settings("paper", changes, method="opolo"), shown=shown
    )
    training.advance(1_000)
    return {"rate": 1_000 / medians([lambda: training.advance(1_000)], 2)[0]}


def adjoint() -> dict:
    """Seconds for a reward step, and for a backward pass through the reward, at 1 and 100 times its size."""
    spec, key, calls = jaxgac.make_env(TASK).spec, jax.random.key(0), []
    demos = expert_replay(jaxgac.load_demos(TASK), spec)
    for scale in (1, 100):
        settings = jaxgac.load_settings("fast", {"reward.width": 64 * scale})
        learner = make_learner("gac", settings, spec)
        model, steps = jax.jit(learner.init)(key), demos.sample(key, settings.reward.batch_size).at(0)

        def step(model, demos, learner=learner):  # noqa: ANN001, ANN202
            return learner.reward.update(model.reward, learner.agent.policy(model.agent), demos, demos, key)

        backward = functools.partial(
            weighted_reward_gradient, functools.partial(learner.reward.payoff, discount=0)
        )
        calls += [
            functools.partial(jax.jit(step), model, demos),
            functools.partial(jax.jit(backward), model.reward.theta, steps, jnp.ones(len(steps.step))),
        ]
    return dict(zip(("step", "backward", "large_step", "large_backward"), medians(calls, 25), strict=True))


def peak() -> dict:
    """The best float32 rate of one large product, by NumPy or by JAX."""
    x, best = np.ones((2048, 2048), np.float32), np.inf
    for product in (lambda: x @ x, functools.partial(jax.jit(jnp.matmul), *[jnp.asarray(x)] * 2)):
        best = min(best, *(medians([product], 1)[0] for _ in range(8)))
    return {"operations": 2 * 2048**3 / best}


def queries(folder: str) -> dict:
    run, rng = jaxgac.load(folder), np.random.default_rng(0)
    observation = rng.random((10**6, OBSERVATIONS), np.float32)
    action = rng.random((10**6, ACTIONS), np.float32)

    def once(function: Callable, *arguments: object) -> float:
        began = time.perf_counter()
        jax.block_until_ready(function(*arguments))
        return time.perf_counter() - began

    functions = {"policy": lambda x, _: run.policy(x), "reward": run.reward, "score": run.score}
    return {
        name: [
            medians([functools.partial(f, observation[0], action[0])], 200)[0],
            once(f, observation, action),
        ]
        for name, f in functions.items()
    }


if __name__ == "__main__":
    print(
        json.dumps(
            {f.__name__: f for f in (sac, gac, td, opolo, adjoint, peak, queries)}[sys.argv[1]](*sys.argv[2:])
        )
    )
