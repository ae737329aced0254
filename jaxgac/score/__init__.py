"""Bellman scores (Kim and Ermon 2023): the backup, the estimators of its fixed point, and Theorem 2."""

from jaxgac.score.adjoint import adjoint_weights, q_gradient_coefficients
from jaxgac.score.backup import bellman_score, reward_jacobian, score_backup, weighted_reward_gradient
from jaxgac.score.estimators import (
    Estimator,
    Problem,
    adjoint_estimator,
    closed_form_score,
    rollout_estimator,
    td_estimator,
)
from jaxgac.score.learning import ScoreLearner, make_score_learner

__all__ = [
    "Estimator",
    "Problem",
    "ScoreLearner",
    "adjoint_estimator",
    "adjoint_weights",
    "bellman_score",
    "closed_form_score",
    "make_score_learner",
    "q_gradient_coefficients",
    "reward_jacobian",
    "rollout_estimator",
    "score_backup",
    "td_estimator",
    "weighted_reward_gradient",
]
