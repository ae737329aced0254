"""Flax modules. No other folder imports Flax."""

from jaxgac.networks.images import make_encoder, make_trunk
from jaxgac.networks.mlp import Activation, Precision, make_mlp
from jaxgac.networks.moments import Moments
from jaxgac.networks.own import adopt
from jaxgac.networks.residual import make_residual

__all__ = [
    "Activation",
    "Moments",
    "Precision",
    "adopt",
    "make_encoder",
    "make_mlp",
    "make_residual",
    "make_trunk",
]
