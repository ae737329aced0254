"""`inspect_demos`: what a source of demonstrations holds, and what can be done with it."""

import contextlib
import dataclasses
import warnings
from typing import Any

import gymnasium
import mujoco

from jaxgac.data.demos import Demonstrations
from jaxgac.data.expert import fit_to_task
from jaxgac.data.loading import DemoSource, load_demos
from jaxgac.data.outliers import unusual_episodes
from jaxgac.envs.registry import TASKS, make_simulator
from jaxgac.errors import InputError
from jaxgac.training.methods import METHODS, PIXEL_METHODS, WITHOUT_ACTIONS

_SHOWN = 5  # Unusual episodes that are printed.


@dataclasses.dataclass(frozen=True, repr=False)
class Inspection:
    """`steps` counts as the file does. `transitions` leaves out the `dropped`, which lack a successor."""

    source: str
    format: str
    episodes: int
    steps: int
    transitions: int
    dropped: int
    shortest: int
    longest: int
    terminals: int
    observation_shape: tuple[int, ...]
    observation_parts: dict[str, int]
    action_shape: tuple[int, ...] | None
    discrete_actions: bool
    return_mean: float | None
    return_std: float | None
    returns: list[float] | None
    task: str | None
    methods: list[str]
    tasks: list[str]
    unusual: dict[int, str]
    notes: list[str]

    def __repr__(self) -> str:
        lengths = f"{self.shortest:,}" + f" to {self.longest:,}" * (self.longest > self.shortest)
        parts = ", ".join(f"{name} {size}" for name, size in self.observation_parts.items())
        rows = {
            "Format": self.format + (f", from {self.task}" if self.task else ""),
            "Episodes": f"{self.episodes:,}, of {lengths} transitions. {self.terminals:,} end in a terminal",
            "Transitions": f"{self.transitions:,}",
            "Observation": f"{self.observation_shape}" + f": {parts}" * bool(parts),
            "Action": f"{self.action_shape or 'none'}" + ", discrete" * self.discrete_actions,
            "Return": "no rewards"
            if self.returns is None
            else f"{self.return_mean:.2f} +- {self.return_std:.2f}",
            "Methods": ", ".join(self.methods) or "none",
            "Tasks that fit": ", ".join(self.tasks) or "none that is built in, or in Gymnasium",
        }
        if len(self.observation_shape) > 1:  # An image's shape says nothing of its task.
            del rows["Tasks that fit"]
        odd = [f"Episode {number} stands out: {cause}." for number, cause in self.unusual.items()][:_SHOWN]
        if self.unusual:
            odd.append(f"--exclude={','.join(map(str, self.unusual))} leaves out all that do.")
        return "\n".join([*(f"{name:<16}{text}" for name, text in rows.items()), *self.notes, *odd])


def inspect_demos(source: DemoSource, **options: Any) -> Inspection:
    """Takes the arguments of `load_demos`."""
    whole = load_demos(
        source, **{key: options[key] for key in ("columns", "episode_length") if key in options}
    )
    demos = load_demos(
        whole, **{key: x for key, x in options.items() if key not in ("columns", "episode_length")}
    )
    # Numbers must stay the source's, or leaving one out would hit another.
    renumbered = demos.episodes != whole.episodes or "episodes" in options
    returns, notes, methods = demos.returns, list(demos.notes), []
    imitators = [name for name, method in METHODS.items() if method.reads != "nothing"]
    imitators = list(WITHOUT_ACTIONS) if demos.actions is None else imitators
    if demos.discrete:
        notes.append("No method fits: the actions are discrete, and jaxgac needs continuous ones.")
    elif demos.observations.ndim == 4 and demos.observations.dtype == "uint8":
        methods = [name for name in imitators if name.split()[0] in PIXEL_METHODS]
        notes.append("These are images: train with --obs=pixels, and a pixels.size that matches.")
    elif demos.observations.ndim > 2:
        notes.append("No method fits: these observations are neither vectors nor uint8 images.")
    else:
        methods = imitators
    if renumbered:
        notes.append(
            "Unusual episodes are looked for only when all are kept, so that their numbers are the file's."
        )
    return Inspection(
        source=demos.source,
        format=demos.format,
        episodes=demos.episodes,
        steps=demos.transitions + demos.dropped,
        transitions=demos.transitions,
        dropped=demos.dropped,
        shortest=int(demos.lengths.min()),
        longest=int(demos.lengths.max()),
        terminals=int(demos.terminals.sum()),
        observation_shape=demos.observations.shape[1:],
        observation_parts=dict(demos.layout),
        action_shape=None if demos.actions is None else demos.actions.shape[1:],
        discrete_actions=demos.discrete,
        return_mean=demos.return_mean,
        return_std=None if returns is None else float(returns.std()),
        returns=None if returns is None else returns.tolist(),
        task=demos.task,
        methods=methods,
        tasks=_fitting_tasks(demos) if methods and demos.observations.ndim == 2 else [],
        unusual={} if renumbered else unusual_episodes(demos),
        notes=notes,
    )


def _fitting_tasks(demos: Demonstrations) -> list[str]:
    """By shapes and the actions' range, which cannot prove that the demonstrations are a task's."""
    families = ("gymnasium.envs.classic_control", "gymnasium.envs.mujoco")
    newest = {x.name: x.id for x in gymnasium.registry.values() if str(x.entry_point).startswith(families)}
    fitting, before = [], mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(
        lambda text: None
    )  # It would print, and write a log in the working directory.
    plain = [name for name in TASKS if ":" not in name]
    for task in (*plain, *(f"gymnasium/{name}" for name in newest.values())):
        with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
            fit_to_task(demos, task, make_simulator(task).spec)
            fitting.append(task)
    mujoco.set_mju_user_warning(before)
    return fitting
