"""Finite MDPs: exact soft solutions and scores, estimation from choice data, and counterfactuals."""

from jaxgac.tabular.fit import Fit, load_fit
from jaxgac.tabular.mdp import MDP, Sparse
from jaxgac.tabular.model import Model
from jaxgac.tabular.simulation import simulate
from jaxgac.tabular.solver import Scores, Solution, score_iteration, solve

__all__ = [
    "MDP",
    "Fit",
    "Model",
    "Scores",
    "Solution",
    "Sparse",
    "load_fit",
    "score_iteration",
    "simulate",
    "solve",
]
