"""Information matrices that may be singular: their inverses, and what they leave unidentified."""

import numpy as np

_FLAT = 1e-12  # An eigenvalue below this, at unit diagonal, is rounding.
_SATURATED = 1e-8  # The least information, as a share of what evenly spread choices would give.
_FADED = 1e-6
_INVOLVED = 1e-6  # A parameter's squared share in a direction, above which it moves with it.


def whitening(information: np.ndarray) -> np.ndarray:
    """Returns the [P, R] matrix `W` with `W.T @ information @ W = I`, where R is the rank.

    `W @ W.T` is a generalised inverse that does not depend on the parameters' units.
    """
    scale, values, vectors = _spectrum(information)
    return scale[:, None] * vectors[:, values > _FLAT] / np.sqrt(values[values > _FLAT])


def flat_parameters(information: np.ndarray) -> np.ndarray:
    """Marks the parameters that move along some direction in which there is no information."""
    _, values, vectors = _spectrum(information)
    return np.square(vectors[:, values <= _FLAT]).sum(1) > _INVOLVED


def runaway_parameters(information: np.ndarray, even: np.ndarray) -> np.ndarray:
    """Marks the parameters along which the likelihood rises without end, as probabilities go to 0 or 1.

    There the expected `information` is next to nothing beside the `even` one, which weighs all actions alike.
    """
    basis = whitening(even)
    shares, turns = np.linalg.eigh(basis.T @ information @ basis)
    directions = np.square(np.sqrt(np.diag(even))[:, None] * (basis @ turns[:, shares < _SATURATED]))
    return (directions > _INVOLVED * directions.sum(0)).any(1)


def faded_parameters(first_scores: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Marks the parameters that have lost their effect, as a log wage does on its way to minus infinity."""
    before, now = (np.einsum("cap,cap->p", x, x) for x in (first_scores, scores))
    return now < _FADED**2 * before


def _spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    diagonal = np.diag(matrix)
    scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    values, vectors = np.linalg.eigh(scale[:, None] * matrix * scale)
    return scale, values, vectors
