import pytest

from jaxgac import InputError, load_settings
from jaxgac.training.presets import read_preset


def test_paper_has_the_published_settings():
    loop, agent, reward, _ = vars(load_settings("paper")).values()
    assert (loop.num_envs, loop.updates, loop.random_steps, loop.normalize, loop.demo_share) == (
        1,
        1,
        5000,
        False,
        0,
    )
    assert (agent.critic_width, agent.batch_size, agent.learning_rate, agent.n_step) == (1024, 1024, 1e-4, 1)
    assert (reward.estimator, reward.width, reward.every, reward.learning_rate) == ("td", 64, 20, 1e-5)
    assert (reward.td.width, reward.td.updates, reward.td.target_rate, reward.start_share) == (
        1024,
        2,
        0.005,
        True,
    )


def test_overrides_may_be_text_or_nested():
    settings = load_settings(
        "fast", {"agent.discount": "0.9", "loop.normalize": "False", "reward": {"every": 3}}
    )
    assert (settings.agent.discount, settings.loop.normalize, settings.reward.every) == (0.9, False, 3)


def test_a_file_builds_on_its_base(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(b'\xef\xbb\xbfbase = "paper"\r\nsteps = 500\r\n[reward.td]\r\nwidth = 32\r\n')
    assert load_settings(path) == load_settings("paper", {"reward.td.width": 32})
    assert read_preset(path).steps == {"default": 500}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"reward.estimater": "td"}, "Did you mean 'reward.estimator'"),
        ({"reward.estimator": "adjont"}, "Did you mean 'adjoint'"),
        ({"agent.discount": 1}, "agent.discount cannot be 1. Input should be less than 1"),
        ({"agent.learning_rate": "nan"}, "agent.learning_rate cannot be 'nan'"),
        ({"loop.num_envs": "2.5"}, "valid integer"),
        ({"loop.replay_size": 10}, "at least loop.random_steps"),
    ],
)
def test_bad_settings_are_refused_by_name(overrides, message):
    with pytest.raises(InputError, match=message):
        load_settings("fast", overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[agent", "Cannot read"),
        ("base = 'papr'", "Did you mean 'paper'"),
        ("[agent]\nwidth = 3", "agent.width"),
    ],
)
def test_bad_files_are_refused(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings(tmp_path / "bad.toml")
