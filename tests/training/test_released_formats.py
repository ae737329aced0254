"""A run in each format, as its release saved it, with what that release computed from it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxgac


@pytest.mark.parametrize("version", ["1", "2", "3", "4", "4_pixels"])
def test_a_released_run_opens_whole_and_goes_on(version, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"run_v{version}.zip"), tmp_path)
    expected, run = json.loads((tmp_path / "expected.json").read_text()), jaxgac.load(tmp_path)
    x = np.array(expected["observation"])
    np.testing.assert_allclose(run.policy(x), expected["action"], atol=1e-5)
    np.testing.assert_allclose(run.reward(x, run.policy(x)), expected["reward"], atol=1e-5)
    assert (run.config.format_version, run.demos.sha256()) == (int(version[0]), run.config.demos.sha256)

    # `fast` has changed since, and a file that builds on it must still match.
    (tmp_path / "mine.toml").write_text("[loop]\neval_episodes = 2\n")
    longer = jaxgac.train(
        out=tmp_path,
        preset=tmp_path / "mine.toml",
        steps=run.env_steps + 2 * run.config.settings.stride,
        progress=False,
    )
    assert longer.model.agent.updates == run.model.agent.updates + 2
    assert (longer.config.format_version, longer.config.settings) == (4, run.config.settings)
