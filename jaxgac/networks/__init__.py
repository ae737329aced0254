"""Flax modules. No other folder imports Flax."""

from jaxgac.networks.mlp import Precision, make_mlp
from jaxgac.networks.own import adopt

__all__ = ["Precision", "adopt", "make_mlp"]
