"""One DrQ-v2 update at the published size in plain PyTorch, for `benchmarks.pixels`. It prints seconds.

It has the networks and losses of jaxgac's `paper` preset, on one batch that is already in memory.
"""

import copy
import statistics
import time

import torch
from torch import nn

BATCH, ACTIONS, FEATURES, SIZE, PAD = 256, 6, 32 * 35 * 35, 84, 4


def trunk() -> nn.Module:
    return nn.Sequential(nn.Linear(FEATURES, 50), nn.LayerNorm(50), nn.Tanh())


def head(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, outputs)
    )


layers = [nn.Conv2d(9, 32, 3, 2), *(nn.Conv2d(32, 32, 3) for _ in range(3))]
encoder = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())), nn.Flatten())
actor = nn.Sequential(trunk(), head(50, ACTIONS), nn.Tanh())
critic = nn.ModuleList([trunk(), head(50 + ACTIONS, 1), head(50 + ACTIONS, 1)])
target = copy.deepcopy(critic)
critic_optimizer = torch.optim.Adam([*encoder.parameters(), *critic.parameters()], 1e-4)
actor_optimizer = torch.optim.Adam(actor.parameters(), 1e-4)
images, actions = torch.randint(256, (2, BATCH, 9, SIZE, SIZE), dtype=torch.uint8), torch.rand(BATCH, ACTIONS)


def encode(batch: torch.Tensor) -> torch.Tensor:
    padded = nn.functional.pad(batch, (PAD,) * 4, "replicate")
    corners = torch.randint(2 * PAD + 1, (BATCH, 2))
    crops = [x[:, i : i + SIZE, j : j + SIZE] for x, (i, j) in zip(padded, corners.tolist(), strict=True)]
    return encoder(torch.stack(crops) / 255 - 0.5)


def q_values(network: nn.ModuleList, features: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
    inputs = torch.cat([network[0](features), action], 1)
    return torch.cat([network[1](inputs), network[2](inputs)], 1)


def noisy(features: torch.Tensor) -> torch.Tensor:
    return (actor(features) + torch.randn_like(actions).clamp(-0.3, 0.3)).clamp(-1, 1)


def descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()


def update() -> float:
    began, features = time.perf_counter(), encode(images[0])
    with torch.no_grad():
        following = encode(images[1])
        goal = 1 + 0.97 * q_values(target, following, noisy(following)).amin(1, keepdim=True)
    descend(critic_optimizer, (q_values(critic, features, actions) - goal).square().mean(0).sum())
    features = features.detach()
    descend(actor_optimizer, -q_values(critic, features, noisy(features)).amin(1).mean())
    with torch.no_grad():
        for slow, quick in zip(target.parameters(), critic.parameters(), strict=True):
            slow.lerp_(quick, 0.01)
    return time.perf_counter() - began


if __name__ == "__main__":
    print(statistics.median([update() for _ in range(6)][1:]))
