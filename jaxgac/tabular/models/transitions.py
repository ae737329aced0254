"""Estimating how one state variable moves under one choice.

No panel shows every choice in every state, so a rule must carry what was seen over to what was not. Each rule
counts an outcome within a context:

    reset   the next value, whatever the present one
    step    the change, stopping at the ends of the range
    markov  the next value, given the present one
    full    the next value, given the whole state

Values are positions on the variable's grid.
"""

from typing import NamedTuple

import numpy as np

RULES = ("reset", "step", "markov", "full")


class Moves(NamedTuple):
    """N observed moves."""

    state: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def take(self, rows: np.ndarray) -> "Moves":
        return Moves(*(x[rows] for x in self))


class Rule(NamedTuple):
    name: str
    counts: list[list[int]]  # Rows of context, outcome and count.

    @property
    def bic(self) -> float:
        context, _, count = np.transpose(self.counts)
        parameters = len(count) - 1 if self.name in RULES[:2] else len(count) + len(np.unique(context)) - 1
        return float(parameters * np.log(count.sum()) - 2 * self.log_likelihood)

    @property
    def log_likelihood(self) -> float:
        context, _, count = np.transpose(self.counts)
        return float(count @ np.log(count / np.bincount(context, count)[context]))

    def probabilities(self, position: np.ndarray, size: int) -> np.ndarray:
        """Takes the variable's position in each state to [X, size], with zeros for a context never seen."""
        context, outcome, count = np.transpose(self.counts)
        shares, states = count / np.bincount(context, count)[context], np.arange(len(position))
        if self.name == "step":
            table = np.zeros((size, size))
            np.add.at(
                table,
                (np.arange(size)[:, None], np.clip(np.arange(size)[:, None] + outcome, 0, size - 1)),
                shares,
            )
            return table[position]
        contexts = _contexts(self.name, states, position)
        table = np.zeros((contexts.max() + 1, size))
        table[context, outcome] = shares
        return table[contexts]


def _contexts(name: str, state: np.ndarray, position: np.ndarray) -> np.ndarray:
    return {"markov": position, "full": state}.get(name, np.zeros_like(state))


def _count(name: str, moves: Moves) -> Rule:
    outcome = moves.after - moves.before if name == "step" else moves.after
    pairs, counts = np.unique(
        [_contexts(name, moves.state, moves.before), outcome], axis=1, return_counts=True
    )
    return Rule(name, np.vstack([pairs, counts]).T.tolist())


def choose_rules(name: str, moves: Moves) -> list[Rule]:
    """The rule called `name` (for `auto` the best by BIC), and then its stand-ins for unseen contexts."""
    rules = [_count(rule, moves) for rule in RULES]
    chosen = min(rules, key=lambda rule: rule.bic) if name == "auto" else rules[RULES.index(name)]
    chain = [chosen]
    while chain[-1].name not in RULES[:2]:
        chain.append(min(rules[: RULES.index(chain[-1].name)], key=lambda rule: rule.bic))
    return chain


def next_positions(chain: list[Rule], position: np.ndarray, size: int) -> np.ndarray:
    """[X, size] probabilities, each row from the first rule in `chain` that has seen its context."""
    result = np.zeros((len(position), size))
    for rule in chain:
        result = np.where(result.any(1, keepdims=True), result, rule.probabilities(position, size))
    return result
