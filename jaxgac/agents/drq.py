"""DrQ-v2 (Yarats et al. 2022) as pure functions: the agent of every method that learns from pixels."""

import dataclasses
import math
from collections.abc import Callable
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxgac.errors import InputError
from jaxgac.networks import make_encoder, make_mlp, make_trunk
from jaxgac.parallel import device_copy, device_mean, mean_gradient, normal, own_rows
from jaxgac.types import (
    Agent,
    Array,
    Batch,
    BatchSize,
    Count,
    EnvSpec,
    Key,
    Limits,
    Metrics,
    Policy,
    Positive,
    PyTree,
    Rate,
    Share,
    Sight,
    Steps,
    Weight,
    Width,
    Widths,
)

_EDGE = 1 - 1e-6


@dataclasses.dataclass(frozen=True)
class DrQSettings:
    motion: bool
    kernels: Widths
    strides: Widths
    channels: Widths
    trunk_width: Width
    head_widths: Widths
    critics: Annotated[int, Limits(ge=1, le=16)]
    layer_norm: bool
    shift: Annotated[int, Limits(ge=0, le=64)]
    batch_size: BatchSize
    n_step: Count
    discount: Share
    learning_rate: Rate
    target_rate: Rate
    average_rate: Rate
    first_noise: Positive
    last_noise: Positive
    noise_updates: Steps
    noise_limit: Positive
    drive_penalty: Weight


class DrQState(NamedTuple):
    encoder: PyTree
    actor: PyTree  # Its trunk and its head.
    critic: PyTree  # Its trunk and its heads.
    target: PyTree
    average: PyTree  # A moving average of the encoder and the actor, which acts when there is no noise.
    actor_optimizer: optax.OptState
    critic_optimizer: optax.OptState  # Of the encoder too.
    updates: Array


def random_shift(images: Array, key: Key, most: int, axis_name: str | None = None) -> Array:
    """Moves each of [B, C, H, W] images by up to `most` pixels each way, and repeats its edges."""
    offsets = own_rows(
        lambda shape: jax.random.randint(key, shape, -most, most + 1), (len(images), 2), axis_name
    )

    def shift(image: Array, offset: Array) -> Array:
        for axis in (1, 2):
            image = jnp.take(image, jnp.arange(image.shape[axis]) + offset[axis - 1], axis, mode="clip")
        return image

    # Fused with what comes before or after, the gather would run one pixel at a time.
    return jax.lax.optimization_barrier(jax.vmap(shift)(jax.lax.optimization_barrier(images), offsets))


def _feature_count(settings: DrQSettings, size: int) -> int:
    if not len(settings.kernels) == len(settings.strides) == len(settings.channels):
        raise InputError("agent.kernels, agent.strides and agent.channels need one entry for each layer.")
    for kernel, stride in zip(settings.kernels, settings.strides, strict=True):
        if kernel > size:
            raise InputError("pixels.size is too small for the encoder's agent.kernels and agent.strides.")
        size = (size - kernel) // stride + 1
    return size**2 * settings.channels[-1]


def make_drq(settings: DrQSettings, spec: EnvSpec) -> Agent:
    """Only the critic's loss trains the encoder. What others see of it is the outputs of the two trunks."""
    if not spec.image:
        raise InputError("DrQ-v2 learns from images. Make the environment with pixels.")
    width, optimizer = settings.trunk_width, optax.adam(settings.learning_rate)
    trunk = make_trunk(_feature_count(settings, spec.image[-1]), width)
    layers = [*zip(settings.kernels, settings.strides, settings.channels, strict=True)]
    encoder = make_encoder(spec.image, layers, settings.motion)
    actor_head = make_mlp(width, settings.head_widths, spec.action_size)
    critic_head = make_mlp(width + spec.action_size, settings.head_widths, 1, normalize=settings.layer_norm)

    def init(key: Key) -> DrQState:
        keys = iter(jax.random.split(key, 4 + settings.critics))
        shared = encoder.init(next(keys))
        actor = {"trunk": trunk.init(next(keys)), "head": actor_head.init(next(keys))}
        critic = {"trunk": trunk.init(next(keys)), "heads": [critic_head.init(key) for key in keys]}
        target, average = jax.tree.map(jnp.copy, (critic, (shared, actor)))
        optimizers = optimizer.init(actor), optimizer.init((shared, critic))
        return DrQState(shared, actor, critic, target, average, *optimizers, jnp.zeros((), jnp.int32))

    def noise(state: DrQState) -> Array:
        progress = jnp.minimum(state.updates.astype(jnp.float32) / settings.noise_updates, 1)
        return settings.first_noise + progress * (settings.last_noise - settings.first_noise)

    def mean_action(actor: PyTree, features: Array) -> Array:
        return jnp.tanh(actor_head.apply(actor["head"], trunk.apply(actor["trunk"], features)))

    def noisy(
        state: DrQState, mean: Array, key: Key, axis_name: str | None, limit: float = math.inf
    ) -> Array:
        action = mean + jnp.clip(noise(state) * normal(key, mean, axis_name), -limit, limit)
        return action + jax.lax.stop_gradient(jnp.clip(action, -_EDGE, _EDGE) - action)

    def q_values(critic: PyTree, features: Array, action: Array) -> Array:
        inputs = jnp.concatenate([trunk.apply(critic["trunk"], features), action], -1)
        return jnp.stack([critic_head.apply(head, inputs)[..., 0] for head in critic["heads"]])

    def encode(weights: PyTree, images: Array, key: Key | None, axis_name: str | None) -> Array:
        if key is None:
            return encoder.apply(weights, images)
        return encoder.apply(weights, images, lambda x: random_shift(x, key, settings.shift, axis_name))

    def narrowed(state: DrQState, features: Array) -> Array:
        parts = [trunk.apply(own["trunk"], features) for own in (state.critic, state.actor)]
        return jax.lax.stop_gradient(jnp.concatenate(parts, -1))

    def see(state: DrQState, images: Array, key: Key | None = None) -> Array:
        return narrowed(state, encode(state.encoder, images, key, None))

    def act(state: DrQState, images: Array, key: Key | None = None, axis_name: str | None = None) -> Array:
        shared, actor = state.average if key is None else (state.encoder, state.actor)
        mean = mean_action(actor, encoder.apply(shared, images))
        return mean if key is None else noisy(state, mean, key, axis_name)

    def update(
        state: DrQState,
        batch: Batch,
        key: Key,
        axis_name: str | None = None,
        pay: Callable[[Array], Array] | None = None,
    ) -> tuple[DrQState, Metrics]:
        shift_key, next_shift_key, target_key, actor_key = jax.random.split(key, 4)
        following = encode(state.encoder, batch.next_observation, next_shift_key, axis_name)
        next_action = noisy(
            state, mean_action(state.actor, following), target_key, axis_name, settings.noise_limit
        )
        later = batch.discount * q_values(state.target, following, next_action).min(0)
        # Kept apart from the averaged results, because each device has its own rows.
        features, pull = jax.vjp(
            lambda weights: encode(weights, batch.observation, shift_key, axis_name),
            device_copy(state.encoder, axis_name),
        )
        target = later + (pay(narrowed(state, features)) if pay else batch.reward)

        def critic_loss(critic: PyTree, features: Array) -> tuple[Array, Metrics]:
            q = q_values(critic, features, batch.action)
            error = jnp.square(q - target).mean(-1).sum()
            return error, {"critic/loss": error, "critic/q": q.mean()}

        (grads, slopes), metrics = jax.grad(critic_loss, (0, 1), has_aux=True)(
            device_copy(state.critic, axis_name), features
        )
        grads, metrics = device_mean(((*pull(slopes), grads), metrics), axis_name)
        updates, critic_optimizer = optimizer.update(grads, state.critic_optimizer)
        learned: PyTree = optax.apply_updates((state.encoder, state.critic), updates)
        shared, critic = learned

        def actor_loss(actor: PyTree) -> tuple[Array, Metrics]:
            drive = actor_head.apply(actor["head"], trunk.apply(actor["trunk"], features))
            action = noisy(state, jnp.tanh(drive), actor_key, axis_name, settings.noise_limit)
            size, value = jnp.square(drive).mean(), q_values(critic, features, action).min(0).mean()
            return settings.drive_penalty * size - value, {"actor/drive": size}

        grads, more = mean_gradient(actor_loss, state.actor, axis_name)
        updates, actor_optimizer = optimizer.update(grads, state.actor_optimizer)
        actor = optax.apply_updates(state.actor, updates)
        return DrQState(
            shared,
            actor,
            critic,
            optax.incremental_update(critic, state.target, settings.target_rate),
            optax.incremental_update((shared, actor), state.average, settings.average_rate),
            actor_optimizer,
            critic_optimizer,
            state.updates + 1,
        ), metrics | more | {"actor/noise": noise(state)}

    def policy(state: DrQState, axis_name: str | None = None) -> Policy:
        """Its density is that of the exploring Gaussian, and it has no temperature but the paper's 1."""

        def mean(seen: Array) -> Array:
            return jnp.tanh(actor_head.apply(state.actor["head"], seen[..., width:]))

        def features(seen: Array, action: Array) -> Array:
            inputs = jnp.concatenate([seen[..., :width], action], -1)
            hidden = critic_head.apply(state.critic["heads"][0], inputs, features=True)
            return jnp.concatenate([hidden, jnp.ones_like(hidden[..., :1])], -1)

        return Policy(
            sample=lambda seen, key: noisy(state, mean(seen), key, axis_name),
            features=features,
            discount=settings.discount,
            temperature=1.0,
            log_density=lambda seen, action: jax.scipy.stats.norm.logpdf(
                action, mean(seen), noise(state)
            ).sum(-1),
        )

    return Agent(
        init, act, update, policy, sight=Sight(see, (("critic", width), ("actor", width)), ("actor",))
    )
