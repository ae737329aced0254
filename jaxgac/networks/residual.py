"""SimBa's residual network (Lee et al. 2025), for critics that must be larger than an MLP can usefully be."""

import flax.linen as nn

from jaxgac.networks.mlp import as_network, layer_norm
from jaxgac.types import Array, Network

_EXPANSION = 4


class Residual(nn.Module):
    width: int
    blocks: int
    output_size: int

    @nn.compact
    def __call__(self, x: Array, features: bool = False) -> Array:
        plain, for_relu = nn.initializers.orthogonal(), nn.initializers.he_normal()
        x = nn.Dense(self.width, kernel_init=plain, name="embedding")(x)
        for index in range(self.blocks):
            wide = nn.Dense(_EXPANSION * self.width, kernel_init=for_relu, name=f"up_{index}")(layer_norm(x))
            x += nn.Dense(self.width, kernel_init=for_relu, name=f"down_{index}")(nn.relu(wide))
        x = layer_norm(x)
        return x if features else nn.Dense(self.output_size, kernel_init=plain, name="output")(x)


def make_residual(input_size: int, width: int, blocks: int, output_size: int) -> Network:
    """It is called as `make_mlp`'s networks are."""
    return as_network(Residual(width, blocks, output_size), input_size)
