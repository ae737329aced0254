"""One set of episodes, of unequal length, in every layout. The second ends in a terminal."""

import json
import os
import pickle
import sys
import types
from unittest import mock

import gymnasium
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
from minari import create_dataset_from_buffers
from minari.data_collector import EpisodeBuffer

_rng = np.random.default_rng(0)
LENGTHS = [5, 3, *[5] * 9]  # Over ten, so that numbers and names sort differently.
OBS = [_rng.normal(size=(n + 1, 12)).astype("f") for n in LENGTHS]
ACTS = [_rng.uniform(-2, 2, (n, 2)).astype("f") for n in LENGTHS]
REWS = [_rng.normal(size=n).astype("f") for n in LENGTHS]
ENDS = np.cumsum(LENGTHS) - 1
ROWS = np.arange(sum(LENGTHS))
FLAT = {
    "observations": np.concatenate([x[:-1] for x in OBS]),
    "next_observations": np.concatenate([x[1:] for x in OBS]),
    "actions": np.concatenate(ACTS),
    "rewards": np.concatenate(REWS),
    "terminals": ENDS[1] == ROWS,
    "timeouts": np.isin(ROWS, np.delete(ENDS, 1)),
}


def d4rl(path, *without):
    with h5py.File(path, "w") as file:
        for key in FLAT.keys() - set(without):
            file[key] = FLAT[key][:, None] if key in ("rewards", "terminals") else FLAT[key]
        file["metadata/algorithm"] = b"SAC"


def stable_baselines(path):
    starts = np.isin(ROWS, np.append(0, ENDS + 1))
    arrays = {"obs": FLAT["observations"], "actions": FLAT["actions"], "rewards": FLAT["rewards"][:, None]}
    with path.open("wb") as file:
        np.savez(file, **arrays, episode_starts=starts, episode_returns=list(map(sum, REWS)))


def opolo(path):
    clock = 1 - np.concatenate(list(map(np.arange, LENGTHS))) / 1000
    here, reached = (np.column_stack([FLAT[key], clock]) for key in ("observations", "next_observations"))
    arrays = {
        "obs": here,
        "next_obs": reached,
        "actions": FLAT["actions"],
        "rewards": FLAT["rewards"][:, None],
    }
    with path.open("wb") as file:
        np.savez(file, **arrays, episode_starts=np.array([{}], object), episode_returns=list(map(sum, REWS)))


def imitation_npz(path):
    arrays = {
        "obs": np.concatenate(OBS),
        "acts": FLAT["actions"],
        "rews": FLAT["rewards"],
        "indices": ENDS[:-1] + 1,
    }
    with path.open("wb") as file:
        np.savez(file, **arrays, terminal=np.ones(len(OBS), bool), infos=np.array([{}], object))


def imitation_folder(path):
    path.mkdir()
    columns = {
        name: [x.tolist() for x in parts] for name, parts in (("obs", OBS), ("acts", ACTS), ("rews", REWS))
    }
    table, names = pa.table(columns | {"terminal": [True] * len(OBS)}), ["data-0.arrow", "data-1.arrow"]
    for name, shard in zip(names, (table[:4], table[4:]), strict=True):
        with pa.ipc.new_stream(str(path / name), table.schema) as stream:
            stream.write_table(shard)
    (path / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))


def drqv2(path):
    path.mkdir()
    for index, (observation, *padded) in enumerate(zip(OBS, ACTS, REWS, strict=True)):
        action, reward = (np.insert(x.reshape(len(x), -1), 0, 0, 0) for x in padded)
        name = f"20240101T0000{59 - index}_{index}_{len(action) - 1}.npz"
        np.savez_compressed(
            path / name, observation=observation, action=action, reward=reward, discount=1 + 0 * reward
        )


def robomimic(path):
    with h5py.File(path, "w") as file:
        for index, (observation, action, reward) in enumerate(zip(OBS, ACTS, REWS, strict=True)):
            demo = file.create_group(f"data/demo_{index}")
            demo["actions"], demo["rewards"], demo["dones"] = action, reward, np.ones(len(action), int)
            for side, rows in (("obs", observation[:-1]), ("next_obs", observation[1:])):
                demo[f"{side}/arm"], demo[f"{side}/object"] = rows[:, :7], rows[:, 7:]
                demo[f"{side}/camera"] = np.zeros((len(rows), 4, 4, 3), np.uint8)


def minari(folder, data_format, observations=OBS, space=None):
    buffers = []
    for number, (observation, action, reward) in enumerate(zip(observations, ACTS, REWS, strict=False)):
        last = np.arange(len(action)) == len(action) - 1
        flags = {"terminations": last & (number == 1), "truncations": last & (number != 1)}
        buffers.append(
            EpisodeBuffer(observations=observation, actions=action, rewards=reward, infos={}, **flags)
        )
    options = {
        "observation_space": space or gymnasium.spaces.Box(-9, 9, (12,)),
        "action_space": gymnasium.spaces.Box(-2, 2, (2,)),
        "data_format": data_format,
    }
    with mock.patch.dict(os.environ, MINARI_DATASETS_PATH=str(folder)):
        create_dataset_from_buffers("toy-v0", buffers, env=gymnasium.spec("Pendulum-v1"), **options)
    return folder / "toy-v0"


def pickled_buffer(path, protocol=4):
    module = types.ModuleType("demonstrations")
    module.Demonstrations = type("Demonstrations", (), {"__module__": "demonstrations"})
    buffer, ended = module.Demonstrations(), FLAT["terminals"] | FLAT["timeouts"]
    columns = {
        "obses": FLAT["observations"],
        "next_obses": FLAT["next_observations"],
        "actions": FLAT["actions"],
    }
    columns |= {"rewards": FLAT["rewards"], "not_dones": 1 - ended, "not_dones_no_max": 1 - FLAT["terminals"]}
    vars(buffer).update(
        {key: np.roll(x.reshape(len(x), -1), 7, 0) for key, x in columns.items()}, idx=7, full=True
    )
    with mock.patch.dict(sys.modules, demonstrations=module):
        path.write_bytes(pickle.dumps(buffer, protocol))


def frame():
    columns = {
        "episode": np.repeat(range(len(OBS)), LENGTHS),
        "step": np.concatenate(list(map(range, LENGTHS))),
    }
    for name, key in (("obs", "observations"), ("action", "actions"), ("next_obs", "next_observations")):
        columns |= {f"{name}_{i}": values for i, values in enumerate(FLAT[key].T)}
    return pd.DataFrame(
        columns | {"reward": FLAT["rewards"], "terminated": FLAT["terminals"], "truncated": FLAT["timeouts"]}
    )


def frame_with_final_rows():
    steps = frame().filter(regex="^(?!next)")
    finals = (
        pd.DataFrame(FLAT["next_observations"][ENDS])
        .add_prefix("obs_")
        .assign(episode=range(len(OBS)), step=LENGTHS)
    )
    return pd.concat([steps, finals], ignore_index=True)


def frame_of_lists():
    vectors = {"obs": "observations", "next_obs": "next_observations", "action": "actions"}
    return frame().filter(regex=r"\D$").assign(**{name: list(FLAT[key]) for name, key in vectors.items()})
