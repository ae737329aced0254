"""Every method, on every kind of task and observation, works or is refused with the reason."""

import functools

import jax
import numpy as np
import pytest

import jaxgac
from jaxgac import InputError
from jaxgac.data import expert_replay
from jaxgac.training.devices import find_hardware
from jaxgac.training.loop import Loop
from jaxgac.training.methods import METHODS, PIXEL_METHODS, find_method, make_learner
from jaxgac.training.planning import Request, plan_run

pytestmark = pytest.mark.exhaustive

DRAWN = ("cartpole_swingup", "Hopper-v5", "brax/inverted_pendulum", "examples.arm:task")
TASKS = (*DRAWN, "gymnasium/Pendulum-v1", "examples.own_environment:task")
FROM_PIXELS = ("gac", "dac", "dacfo", "airl", "gcl", "drqv2")  # As docs/pixels.md has it.
PAIRS = [(method, obs) for method in METHODS | PIXEL_METHODS for obs in ("state", "pixels")]


@functools.cache
def standing_still(task):
    env = jaxgac.make_env(task, 2)
    return jaxgac.record(env, lambda observation: np.zeros((2, env.spec.action_size)))


def request(task, method, obs, changes=()):
    demos = None if find_method(method).reads == "nothing" else standing_still(task)
    repeat = {"pixels.action_repeat": 5} if (task, obs) == ("examples.arm:task", "pixels") else {}  # Of 150.
    return {"task": task, "method": method, "obs": obs, "demos": demos, "overrides": repeat | dict(changes)}


def refusal(task, method, obs):
    if (obs == "state" and method == "drqv2") or (obs == "pixels" and method not in FROM_PIXELS):
        return f"does not work with --obs={obs}"
    if task.startswith("examples") and method in ("sac", "drqv2"):
        return "has none"
    return "MuJoCo model" if obs == "pixels" and task not in DRAWN else None


@pytest.mark.parametrize(("method", "obs"), PAIRS)
@pytest.mark.parametrize("task", TASKS)
def test_the_default_loop_is_built_or_refused(task, method, obs):
    asked = Request(**request(task, method, obs))
    if reason := refusal(task, method, obs):
        with pytest.raises(InputError, match=reason):
            plan_run(asked, None, find_hardware())
        return
    config, shown, *_ = plan_run(asked, None, find_hardware())
    settings, demos = config.settings, shown and expert_replay(shown, config.spec)
    loop = Loop(
        settings, config.make_env(settings.loop.num_envs), make_learner(method, settings, config.spec)
    )
    state = jax.eval_shape(loop.init, jax.random.key(0), demos)
    assert jax.eval_shape(loop.run, state, demos, np.int32(1)) == state


@pytest.mark.parametrize(
    ("task", "method", "obs"),
    [(TASKS[-i % 6], method, "state") for i, method in enumerate(METHODS)]
    + [(DRAWN[i % 4], method, "pixels") for i, method in enumerate(PIXEL_METHODS)],
)
def test_each_method_takes_steps_on_one_kind_of_task(task, method, obs, tmp_path):
    brief = {"loop.random_steps": 1_024, "loop.replay_size": 4_096, "loop.eval_episodes": 1}
    run = jaxgac.train(**request(task, method, obs, brief), steps=2_048, out=tmp_path / "run", progress=False)
    assert any(name.endswith("/loss") and value > 0 for name, value in run.metrics[-1].items())
    assert np.isfinite(
        run.policy(np.full(run.config.spec.image or run.config.spec.observation_size, 2))
    ).all()
