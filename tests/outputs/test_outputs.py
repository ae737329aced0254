import base64
import json
import re
import shutil
import subprocess
import sys

import gymnasium
import imageio.v3 as iio
import jax
import numpy as np
import pytest
from gymnasium import spaces

import jaxgac
from jaxgac import InputError
from jaxgac.cli.main import main
from jaxgac.outputs.analysis import sensitivities

X = np.random.default_rng(0).normal(size=(3, 5)).astype("f")
LOAD = f"""
import json, pathlib, sys, jax, numpy
sys.modules["jaxgac"] = sys.modules["flax"] = None
files = sorted(pathlib.Path().glob("*.jaxexport"))
policy, reward = (jax.export.deserialize(file.read_bytes()).call for file in files)
x = numpy.array({X.tolist()}, "f")
print(json.dumps([policy(x).tolist(), reward(x, policy(x)).tolist(), policy(x[:1]).tolist()]))
"""


def test_an_export_loads_without_jaxgac(gac_run, tmp_path, capsys):
    assert main(argv := ["export", str(gac_run.path), f"--out={tmp_path}"]) == 0
    action, reward, first = json.loads(subprocess.check_output([sys.executable, "-c", LOAD], cwd=tmp_path))
    np.testing.assert_allclose(action, gac_run.policy(X), atol=1e-5)
    np.testing.assert_allclose(reward, gac_run.reward(X, np.array(action)), atol=1e-5)
    np.testing.assert_allclose(first, action[:1], atol=1e-5)
    assert main(argv) == 2
    assert "--overwrite" in capsys.readouterr().err


class Replayed(gymnasium.Env):
    """Shows the rows of X, with the parts in another order than the cartpole's."""

    observation_space = spaces.Dict(
        [("velocity", spaces.Box(-9, 9, (2,))), ("position", spaces.Box(-9, 9, (3,)))]
    )
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, **_):
        self.rows = iter({"velocity": x[3:], "position": x[:3]} for x in X)
        return next(self.rows), {}

    def step(self, action):
        return next(self.rows), 7.0, False, False, {}


def test_a_gymnasium_environment_pays_the_learned_reward(gac_run):
    env = jaxgac.with_reward(Replayed(), gac_run)
    env.reset()
    for row in range(2):
        _, reward, *_, info = env.step([0.3])
        assert (reward, info) == (pytest.approx(float(gac_run.reward(X[row], [0.3]))), {"task_reward": 7})
    with pytest.raises(InputError, match="one Gymnasium or brax environment"):
        jaxgac.with_reward("cartpole", gac_run)


def test_a_brax_environment_pays_it_and_the_absorbing_state(gac_run, monkeypatch):
    from brax import envs

    class Ending(envs.Env):
        observation_size, action_size, backend = 5, 1, None

        def reset(self, key):
            return envs.State(None, X[0], 0.0, 0.0)

        def step(self, state, action):
            return state.replace(obs=X[1], reward=7.0, done=1.0)

    monkeypatch.setattr(type(gac_run), "absorbing_reward", 0.5)
    env, action = jaxgac.with_reward(Ending(), gac_run, discount=0.9), np.array([0.3], "f")
    state = jax.jit(env.step)(env.reset(None), action)
    assert state.reward == pytest.approx(float(gac_run.reward(X[0], action)) + 0.5 * 9)
    assert state.metrics == {"task_reward": 7}
    real = jaxgac.with_reward(envs.get_environment("inverted_pendulum"), gac_run)
    assert jax.eval_shape(real.reset, jax.random.key(0)).metrics["task_reward"].shape == ()


@pytest.mark.parametrize("name", ["clip.gif", "clip.MP4"])
def test_a_video_has_a_picture_and_a_trace_that_moves(gac_run, tmp_path, name, recwarn):
    path = jaxgac.save_video(gac_run, tmp_path / name, steps=6)
    assert not [x for x in recwarn if "fork" in str(x.message)]
    frames = iio.imread(path.read_bytes(), extension=path.suffix.lower()).astype(int)
    assert frames.shape == (6, 304, 320, 3)
    assert frames[0, :240].std() > 20
    assert np.abs(frames[0, 260:] - frames[-1, 260:]).max() > 100
    for bad, message in ((name, "exists"), ("clip.avi", r"\.mp4 or \.gif")):
        with pytest.raises(InputError, match=message):
            jaxgac.save_video(gac_run, tmp_path / bad)


def test_sensitivities_match_finite_differences(gac_run):
    observation, action = map(np.asarray, gac_run.sample[:2])
    nudge = np.eye(5)[3] * observation[:, 3].std() * 1e-3
    change = np.abs(gac_run.reward(observation + nudge, action) - gac_run.reward(observation, action)).mean()
    found = sensitivities(gac_run)
    assert found["velocity[0]"] == pytest.approx(1e3 * change, rel=0.03)
    assert len(found) == 6


def test_a_report_stands_alone_and_keeps_names_as_text(gac_run, tmp_path):
    for name in ("<b>$a$&", "seed-2"):
        shutil.copytree(gac_run.path, tmp_path / "sweep" / name)
    assert main(argv := ["report", str(tmp_path / "sweep"), f"--out={tmp_path / 'page.html'}"]) == 0
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;$a$&amp;" in page
    assert "<b>" not in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    curve, scatter, bars = (
        base64.b64decode(x.removeprefix("data:image/svg+xml;base64,")).decode() for x in sources
    )
    assert "gac (2 seeds)" in curve
    assert "demonstrations: 864" in curve
    assert "true reward" in scatter
    assert "velocity[1]" in bars
    assert "<td>agent.critic_width</td><td>16</td>" in page
    assert main(argv) == 2
