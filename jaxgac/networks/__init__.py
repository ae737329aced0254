"""Flax modules. No other folder imports Flax."""

from jaxgac.networks.mlp import make_mlp

__all__ = ["make_mlp"]
