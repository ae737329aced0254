"""The adversarial reward of OPOLO, DAC and GAIL: `-log(1 - D)`, where D tells expert steps from ours."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxgac.networks import Activation, Moments, adopt, make_mlp
from jaxgac.parallel import DeviceSource, mean_gradient, uniform
from jaxgac.rewards.inputs import ABSORBING_GAIN, Names, RewardInputs, make_inputs
from jaxgac.types import (
    Array,
    BatchSize,
    Count,
    EnvSpec,
    Key,
    Metrics,
    Policy,
    Positive,
    PyTree,
    Rate,
    RewardLearner,
    Source,
    Steps,
    Weight,
    Widths,
    Window,
)

_LEAST_VARIANCE = 0.01


@dataclasses.dataclass(frozen=True)
class DiscriminatorSettings:
    inputs: RewardInputs
    hide: Names
    widths: Widths
    activation: Activation
    standardize: Literal["none", "expert", "both"]
    every: Steps
    updates: Count
    batch_size: BatchSize
    window: Steps
    learning_rate: Rate
    average_rate: Rate
    gradient_penalty: Weight
    slope: Weight
    entropy_bonus: Weight
    logit_limit: Positive


class DiscriminatorState(NamedTuple):
    theta: PyTree
    average: PyTree  # A moving average of theta. This is the reward that the agent and users read.
    moments: Moments
    optimizer: optax.OptState


class Form(NamedTuple):
    """How the reward network's outputs become the discriminator's logits, and the agent's rewards.

    Attributes:
        length: the successive steps in one sample.
        init: `(key) -> further weights`, by name.
        logits: `(theta, outputs, window, policy) -> logits`, which takes away the last axis, of steps.
        pay: `(output) -> reward`.
    """

    length: int
    init: Callable[[Key], dict[str, PyTree]]
    logits: Callable[[PyTree, Array, Window, Any], Array]
    pay: Callable[[Array], Array]


_PLAIN = Form(1, lambda key: {}, lambda theta, outputs, *_: outputs[..., 0], jax.nn.softplus)


def make_discriminator(
    settings: DiscriminatorSettings, spec: EnvSpec, network: Any = None, form: Form = _PLAIN
) -> RewardLearner:
    """In the plain form its reward is positive, and at best `log(1 + expert density / learner density)`.

    `network` is a Flax module from [..., inputs] to [..., 1] logits, in place of the settings' own.
    """
    size, join_inputs = make_inputs(settings.inputs, settings.hide, spec)
    own = make_mlp(size, settings.widths, 1, activation=settings.activation, glorot=True)
    network, optimizer = own if network is None else adopt(network, size), optax.adam(settings.learning_rate)

    def init(key: Key) -> DiscriminatorState:
        theta = network.init(key) | ({"absorbing": jnp.zeros((), jnp.float32)} if spec.terminates else {})
        theta |= form.init(jax.random.fold_in(key, 1))
        moments = Moments.start(spec.observation_size)
        return DiscriminatorState(theta, jax.tree.map(jnp.copy, theta), moments, optimizer.init(theta))

    def inputs(moments: Moments, observation: Array, action: Array, next_observation: Array) -> Array:
        before, after = (moments.standardize(x, _LEAST_VARIANCE) for x in (observation, next_observation))
        return join_inputs(before, jnp.clip(action, -1, 1), after)

    def logit(theta: PyTree, x: Array) -> Array:
        return network.apply(theta, x)[..., 0]

    def paid(logit: Array) -> Array:
        return form.pay(jnp.clip(logit, -settings.logit_limit, settings.logit_limit))

    def reward(theta: PyTree, observation: Array, action: Array, next_observation: Array) -> Array:
        return paid(logit(theta, inputs(theta["moments"], observation, action, next_observation)))

    def loss(
        theta: PyTree,
        moments: Moments,
        window: Window,
        policy: Policy | None,
        key: Key,
        axis_name: str | None,
    ) -> tuple[Array, Metrics]:
        """`window` is [2, B, length, ...]: the learner's, then the expert's."""

        def surprise(logits: Array) -> Array:
            entropy = optax.sigmoid_binary_cross_entropy(logits, jax.nn.sigmoid(logits))
            error = optax.sigmoid_binary_cross_entropy(logits, jnp.array([[0.0], [1.0]]))
            return error - settings.entropy_bonus / 2 * entropy

        steps = window.transitions
        x = inputs(moments, steps.observation, steps.action, steps.next_observation)
        outputs, x = logit(theta, x), x[:, :, 0]
        errors = surprise(form.logits(theta, outputs, window, policy))
        if spec.terminates:  # Each terminal brings one step of the absorbing state with it.
            ended = (steps.terminated & window.valid).any(-1)
            errors += ended * surprise(jnp.full((2, 1), ABSORBING_GAIN * theta["absorbing"]))
        between = x[1] + uniform(key, x[0, :, :1], axis_name) * (x[0] - x[1])
        slope = optax.safe_norm(jax.grad(lambda x: logit(theta, x).sum())(between), 1e-6, axis=-1)
        total = errors.mean(1).sum() + settings.gradient_penalty * jnp.square(slope - settings.slope).mean()
        rewards = paid(outputs[..., 0]).mean(1)
        return total, {
            "reward/learner": rewards[0],
            "reward/expert": rewards[1],
            "reward/slope": slope.mean(),
        }

    def update(
        state: DiscriminatorState,
        policy: Policy | None,
        learner: Source,
        expert: Source,
        key: Key,
        axis_name: str | None = None,
    ) -> tuple[DiscriminatorState, Metrics]:
        def step(state: DiscriminatorState, key: Key) -> tuple[DiscriminatorState, Metrics]:
            own_key, shown_key, mix_key = jax.random.split(key, 3)
            own = DeviceSource(learner, axis_name).sample(
                own_key, settings.batch_size, form.length, settings.window
            )
            shown = DeviceSource(expert, axis_name).sample(shown_key, settings.batch_size, form.length)
            window = jax.tree.map(lambda *sides: jnp.stack(sides), own, shown)
            moments = state.moments
            if settings.standardize != "none":
                seen = window.transitions.observation[int(settings.standardize == "expert") :, :, 0]
                moments = moments.add(jax.lax.collapse(seen, 0, 2), axis_name)
            grads, metrics = mean_gradient(
                lambda theta: loss(theta, moments, window, policy, mix_key, axis_name), state.theta, axis_name
            )
            updates, optimizer_state = optimizer.update(grads, state.optimizer)
            theta = optax.apply_updates(state.theta, updates)
            average = optax.incremental_update(theta, state.average, settings.average_rate)
            return DiscriminatorState(theta, average, moments, optimizer_state), metrics

        state, metrics = jax.lax.scan(step, state, jax.random.split(key, settings.updates))
        return state, jax.tree.map(jnp.mean, metrics)

    return RewardLearner(
        init,
        reward,
        parameters=lambda state: state.average | {"moments": state.moments},
        track=None,
        update=update,
        scorer=None,
        absorbing=(lambda theta: paid(ABSORBING_GAIN * theta["absorbing"])) if spec.terminates else None,
    )
