"""The words that every other folder speaks.

Environments use the task's own units. Agents and reward learners see standardised observations, and
actions in [-1, 1].
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac.errors import check_name, check_range

Array = jax.Array
Key = jax.Array
PyTree = Any
Metrics = dict[str, Array]
Layout = tuple[tuple[str, int], ...]  # The name and size of each part of an observation, in the flat order.


class Limits:
    """Annotates a setting with its range, as in `Limits(gt=0, le=1)`, for pydantic to check."""

    def __init__(self, **bounds: float) -> None:
        self.bounds = bounds

    def __get_pydantic_core_schema__(self, source: type, handler: Callable[[type], dict]) -> dict:
        return handler(source) | self.bounds


Width = Annotated[int, Limits(ge=1, le=16_384)]
Widths = Annotated[tuple[Width, ...], Limits(min_length=1, max_length=16)]  # Of hidden layers.
Depth = Annotated[int, Limits(ge=1, le=16)]
BatchSize = Annotated[int, Limits(ge=2, le=1_000_000)]
Count = Annotated[int, Limits(ge=1, le=10_000)]
Steps = Annotated[int, Limits(ge=1, le=10**9)]
Rate = Annotated[float, Limits(gt=0, le=1)]
Share = Annotated[float, Limits(ge=0, lt=1)]
Weight = Annotated[float, Limits(ge=0, le=1_000)]
Positive = Annotated[float, Limits(gt=0, le=1_000)]


@dataclasses.dataclass(frozen=True)
class EnvSpec:
    """What a learner must know of a task."""

    observation_layout: Layout
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]
    episode_length: int
    terminates: bool = False  # Whether an episode can end before its time limit.
    image: tuple[int, int, int] | None = None  # The shape of an observation that is uint8 pixels.

    @property
    def observation_shape(self) -> tuple[int, ...]:
        return self.image or (self.observation_size,)

    @property
    def observation_size(self) -> int:
        return sum(size for _, size in self.observation_layout)

    @property
    def action_size(self) -> int:
        return len(self.action_low)

    def to_task_units(self, action: Array) -> Array:
        """Maps [-1, 1] onto each dimension's bounds."""
        centre, radius = self._box()
        return centre + radius * action

    def from_task_units(self, action: Any) -> Any:
        """Maps each dimension's bounds onto [-1, 1]."""
        centre, radius = self._box()
        return (action - centre) / radius

    def _box(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.array([self.action_low, self.action_high], np.float32)
        return (high + low) / 2, (high - low) / 2


class Transition(NamedTuple):
    """One step, with any leading batch axes."""

    observation: Array
    action: Array
    reward: Array | None  # None wherever an imitation method could look.
    next_observation: Array  # The episode's own last observation at its end, never the next start.
    terminated: Array  # The task ended: nothing follows.
    truncated: Array  # The time limit ended the episode: values go on.
    step: Array  # Steps since the episode began.
    failed: Array | None = None  # From an environment: the simulator blew up, so do not learn from this step.


class Window(NamedTuple):
    """Runs of successive transitions, [B, n, ...]. `valid` is false past the end of the episode or data."""

    transitions: Transition
    valid: Array

    def at(self, offset: int) -> Transition:
        return jax.tree.map(lambda x: x[:, offset], self.transitions)


class Batch(NamedTuple):
    """What an agent learns from: its target is `reward + discount * V(next_observation)`."""

    observation: Array
    action: Array
    reward: Array
    discount: Array
    next_observation: Array


class Source(Protocol):
    """A store of transitions, as a reward learner sees it."""

    def sample(self, key: Key, size: int, length: int = 1, recent: int | None = None) -> Window:
        """Draws windows evenly, from the whole store or from its `recent` newest transitions."""

    def sample_starts(self, key: Key, size: int) -> Transition:
        """Draws first transitions of episodes."""


class Policy(NamedTuple):
    """An agent at one moment, as a reward learner sees it."""

    sample: Callable[[Array, Key], Array]  # (observation, key) -> action
    features: Callable[[Array, Array], Array]  # (observation, action) -> a basis for Q-gradients
    discount: float
    temperature: Array | float
    # One observation -> a few equally weighted actions that stand for the policy better than draws do.
    representatives: Callable[[Array], Array] | None = None
    log_density: Callable[[Array, Array], Array] | None = None  # (observation, action) -> log pi


class Network(NamedTuple):
    init: Callable[[Key], PyTree]
    apply: Callable[..., Any]


class Experience(NamedTuple):
    """All that the loop can give an agent to learn from. Under a mapped axis, it is this device's share.

    Attributes:
        expert: the demonstrations.
        batch: `(key, infer=None) -> Batch`. `infer(transitions)` gives the actions of demonstrated steps.
        latest: `() -> transitions` since the last update, [time, environments], with their rewards.
    """

    expert: Source
    batch: Callable[..., Batch]
    latest: Callable[[], Transition]


class Study(NamedTuple):
    """A part of an agent that learns from the replay buffer at its own pace."""

    step: Callable[..., tuple[PyTree, Metrics]]  # (agent's state, source, key, axis_name) -> (state, metrics)
    every: int  # Environment steps between rounds.
    updates: int  # In each round.
    first_updates: int  # When the random steps end.


class Sight(NamedTuple):
    """How an agent that learns from pixels shares its encoder. Its `Policy` reads what `see` gives."""

    see: Callable[
        ..., Array
    ]  # (agent's state, images, key=None) -> rows. With a key, images shift at random.
    layout: Layout  # Of those rows.
    private: tuple[str, ...]  # The parts that a reward must not read.


class Agent(NamedTuple):
    """Learns a policy.

    Attributes:
        init: `(key) -> state`.
        act: `(state, observation, key=None, axis_name=None) -> action`, without noise when there is no key.
        update: `(state, batch, key, axis_name=None) -> (state, metrics)`, if it learns from a `Batch`.
            With `sight` it also takes `pay(seen) -> rewards`, in place of the batch's.
        policy: `(state, axis_name=None) -> Policy`, if it is a maximum-entropy agent.
        learn: as `update`, but draws what it needs from an `Experience`. The loop prefers it.
        study: its inverse model, if it has one.
        interacts: whether it needs the environment at all.
        sight: its encoder, if it learns from pixels.

    Under a mapped axis, each device passes its own rows of the batch, and all pass the same key.
    """

    init: Callable[[Key], PyTree]
    act: Callable[..., Array]
    update: Callable[..., tuple[PyTree, Metrics]] | None
    policy: Callable[..., Policy] | None = None
    learn: Callable[..., tuple[PyTree, Metrics]] | None = None
    study: Study | None = None
    interacts: bool = True
    sight: Sight | None = None


class RewardLearner(NamedTuple):
    """Learns a reward from demonstrations. `learner` and `expert` are `Source`s.

    Under a mapped axis, each device draws its share of every batch from its own sources.

    Attributes:
        init: `(key) -> state`.
        reward: `(theta, observation, action, next_observation) -> reward`.
        parameters: `(state) -> theta`, the weights of the reward that an agent should learn from.
        track: `(state, policy, learner, expert, key, axis_name=None) -> (state, metrics)`. Follows the
            policy, after each update of the agent. None for a discriminator.
        update: as `track`, but moves the reward.
        scorer: `(state, policy, transitions) -> score`, where `score(observation, action)` is the Bellman
            score and `transitions` is a sample of the learner's. None for a discriminator.
        absorbing: `(theta) -> reward` of each step after a true terminal, if the task has any.
    """

    init: Callable[[Key], PyTree]
    reward: Callable[..., Array]
    parameters: Callable[[PyTree], PyTree]
    track: Callable[..., tuple[PyTree, Metrics]] | None
    update: Callable[..., tuple[PyTree, Metrics]]
    scorer: Callable[[PyTree, Policy, Transition], Callable[[Array, Array], PyTree]] | None
    absorbing: Callable[[PyTree], Array] | None = None

    def payoff(self, theta: PyTree, steps: Transition, discount: float) -> Array:
        """What an agent should learn from: the reward and, at a terminal, all of the absorbing state's.

        Without the second, a positive reward would pay for staying alive whatever the demonstrations do.
        """
        reward = self.reward(theta, steps.observation, steps.action, steps.next_observation)
        return reward + absorbed_steps(steps, discount) * self.absorbing(theta) if self.absorbing else reward


def absorbed_steps(steps: Transition, discount: float) -> Array:
    """The discounted number of steps in the absorbing state that follow each transition."""
    return jnp.where(steps.terminated, discount / (1 - discount), 0.0)


def named_parts(observation: Any, name: str = "") -> dict[str, Any]:
    """The leaves of nested dicts, in the order written. Anything else is one part, `obs`."""
    if not isinstance(observation, Mapping):
        return {name or "obs": observation}
    inner = (named_parts(part, f"{name}.{key}" if name else str(key)) for key, part in observation.items())
    return {key: leaf for parts in inner for key, leaf in parts.items()}


def entries(layout: Layout, name: str) -> np.ndarray:
    """Where a part (`velocity`), an entry of one (`velocity[1]`) or a number lies in the flat order."""
    borders = np.cumsum([size for _, size in layout])
    known = dict(zip(dict(layout), np.split(np.arange(borders[-1]), borders[:-1]), strict=True))
    known |= {f"{part}[{i}]": own[i : i + 1] for part, own in known.items() for i in range(len(own))}
    if name.isdecimal() and name not in known:
        check_range("An entry's number", int(name), 0, borders[-1] - 1)
        return np.array([int(name)])
    check_name("entry", name, known)
    return known[name]


def select(mask: Array, on_true: PyTree, on_false: PyTree) -> PyTree:
    """`jnp.where` leaf by leaf, with `mask` on the leading axes."""
    return jax.tree.map(
        lambda a, b: jnp.where(jnp.expand_dims(mask, range(mask.ndim, a.ndim)), a, b), on_true, on_false
    )


def tree_bytes(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def path_name(path: tuple) -> str:
    """Names a leaf of a pytree, as in `hidden_0.kernel`."""
    return jax.tree_util.keystr(path, simple=True, separator=".")


def broadcast_rows(*arrays: Array) -> list[Array]:
    """Gives arrays of rows the same leading axes."""
    batch = jnp.broadcast_shapes(*(x.shape[:-1] for x in arrays))
    return [jnp.broadcast_to(x, (*batch, x.shape[-1])) for x in arrays]


def map_rows(
    function: Callable[..., PyTree], block: int = 256, dtype: Any = jnp.float32
) -> Callable[..., PyTree]:
    """Extends a function of single rows to any leading axes, a block at a time to stay in the cache."""

    def mapped(*arrays: Array) -> PyTree:
        inputs = broadcast_rows(*(jnp.asarray(x, dtype) for x in arrays))
        rows = [x.reshape(-1, x.shape[-1]) for x in inputs]
        results = jax.lax.map(lambda row: function(*row), rows, batch_size=block)
        return jax.tree.map(lambda leaf: leaf.reshape(inputs[0].shape[:-1] + leaf.shape[1:]), results)

    return mapped
