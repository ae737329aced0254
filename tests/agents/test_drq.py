import jax
import numpy as np
import pytest
from scipy import signal

from jaxgac import load_settings
from jaxgac.agents import make_drq
from jaxgac.agents.drq import random_shift
from jaxgac.networks import make_encoder
from jaxgac.networks.convolution import convolve
from jaxgac.types import Batch, EnvSpec
from tests.helpers import TINY_PIXELS, assert_same_bits, relative_error

RNG = np.random.default_rng(0)
SPEC = EnvSpec((("pixels", 576),), (-1, -1), (1, 1), 5, image=(9, 8, 8))
IMAGES = RNG.integers(256, size=(2, 6, 9, 8, 8), dtype=np.uint8)
BATCH = Batch(
    IMAGES[0],
    RNG.uniform(-1, 1, (6, 2)).astype("f"),
    np.arange(6.0, dtype="f"),
    np.full(6, 0.9, "f"),
    IMAGES[1],
)


def test_a_shift_is_a_crop_of_the_padded_image_and_every_offset_is_drawn():
    image = RNG.integers(256, size=(9, 8, 8), dtype=np.uint8)
    padded = np.pad(image, ((0, 0), (2, 2), (2, 2)), "edge")
    crops = {padded[:, i : i + 8, j : j + 8].tobytes() for i, j in np.ndindex(5, 5)}
    shifted = random_shift(np.tile(image, (400, 1, 1, 1)), jax.random.key(0), 2)
    assert {x.tobytes() for x in np.asarray(shifted)} == crops


@pytest.mark.parametrize("layers", [[(3, 2, 4), (3, 1, 5)], [(4, 4, 4), (2, 2, 5)]])
def test_the_encoder_is_an_unpadded_correlation_of_pixels_that_are_scaled_once(layers):
    encoder, image = make_encoder((3, 9, 9), layers), RNG.integers(256, size=(3, 9, 9), dtype=np.uint8)
    params, x = jax.jit(encoder.init)(jax.random.key(0)), np.moveaxis(image, 0, -1) / 255 - 0.5
    for index, (_, stride, _) in enumerate(layers):
        kernels = np.moveaxis(params[f"kernel_{index}"], -1, 0)
        x = np.dstack([signal.correlate(x, kernel, "valid") for kernel in kernels])[::stride, ::stride].clip(
            0
        )
    np.testing.assert_allclose(jax.jit(encoder.apply)(params, image), x.ravel(), atol=1e-5)


@pytest.mark.parametrize("stride", [1, 2])
def test_the_convolutions_own_gradient_is_jaxs(stride):
    def gradient(function):
        return jax.jit(jax.grad(lambda x, weights: (function(x, weights) ** 2).sum(), (0, 1)))(x, weights)

    x, weights = RNG.normal(size=(2, 8, 8, 3)).astype("f"), RNG.normal(size=(3, 3, 3, 4)).astype("f")
    layout = "NHWC", "HWIO", "NHWC"
    theirs = gradient(
        lambda *xs: jax.lax.conv_general_dilated(*xs, (stride,) * 2, "VALID", None, None, layout)
    )
    assert relative_error(gradient(lambda *xs: convolve(*xs, stride)), theirs) < 1e-5


def test_paper_has_the_published_settings():
    def paper(task):
        return load_settings("paper", method="drqv2", task=task)

    walker, cheetah = paper("walker_stand"), paper("cheetah_run")
    assert (walker.agent.n_step, walker.agent.batch_size, cheetah.agent.n_step, cheetah.agent.batch_size) == (
        1,
        512,
        3,
        256,
    )
    assert (walker.iterations(walker.loop.every), cheetah.agent.noise_updates) == (2, 250_000)
    spec = EnvSpec((("pixels", 9 * 84 * 84),), (-1,), (1,), 500, image=(9, 84, 84))
    state = jax.eval_shape(make_drq(walker.agent, spec).init, jax.random.key(0))
    assert state.critic["trunk"]["dense"]["kernel"].shape == (39_200, 50)


def test_targets_noise_and_who_trains_the_encoder():
    changes = {
        "agent.shift": 0,
        "agent.critics": 2,
        "agent.noise_limit": 1e-9,
        "agent.noise_updates": 10,
        "agent.first_noise": 1,
        "agent.last_noise": 0.1,
    }
    agent = make_drq(load_settings("fast", TINY_PIXELS | changes, method="drqv2").agent, SPEC)
    init, update, key = jax.jit(agent.init), jax.jit(agent.update), jax.random.key(2)
    state, other = init(jax.random.key(0)), init(jax.random.key(1))
    state = state._replace(target=other.critic, updates=state.updates + 5)

    @jax.jit
    def q_values(critic, images, action):
        own = state._replace(critic=critic)
        seen = agent.sight.see(own, images)
        return [
            agent.policy(own._replace(critic={"heads": [head]})).features(seen, action)[:, :-1]
            @ head["output"]["kernel"][:, 0]
            for head in critic["heads"]
        ]

    later = np.min(q_values(state.target, IMAGES[1], agent.act(state, IMAGES[1])), 0)
    errors = np.array(q_values(state.critic, IMAGES[0], BATCH.action)) - (BATCH.reward + 0.9 * later)
    _, metrics = update(state, BATCH, key)
    assert metrics["critic/loss"] == pytest.approx(np.square(errors).mean(1).sum(), rel=1e-4)
    assert metrics["actor/noise"] == pytest.approx(0.55)

    # Where nothing follows, the critic's loss does not depend on the actor. So neither may the encoder.
    last = BATCH._replace(discount=0 * BATCH.discount)
    one, two = (update(state._replace(actor=x.actor), last, key)[0] for x in (state, other))
    assert_same_bits(one.encoder, two.encoder)
    assert (one.encoder["kernel_0"] != state.encoder["kernel_0"]).any()
    assert (one.actor["trunk"]["dense"]["kernel"] != state.actor["trunk"]["dense"]["kernel"]).any()
