"""The model of machines.toml as code, with known transitions.

jaxgac estimate --model=examples.machines:model      # fits a panel simulated from it
python examples/machines.py machines.csv             # writes such a panel
"""

import sys
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from jaxgac import tabular

AGES, PRICES = 10, 3
PRICE_MOVES = np.array([[0.8, 0.2, 0.0], [0.1, 0.8, 0.1], [0.0, 0.2, 0.8]])


def reward(theta: Mapping[str, jax.Array], period: jax.Array, state: Mapping[str, jax.Array]) -> jax.Array:
    run = -theta["upkeep"] * state["age"]
    replace = -theta["fitting"] - theta["price_effect"] * state["price"]
    return jnp.stack([run, replace], axis=1)


def model() -> tabular.Model:
    age, price = np.indices((AGES, PRICES)).reshape(2, -1)
    next_age = np.stack([np.minimum(age + 1, AGES - 1), np.zeros_like(age)], axis=1)
    transitions = np.einsum("xai,xj->xaij", np.eye(AGES)[next_age], PRICE_MOVES[price])
    return tabular.Model(
        mdp=tabular.MDP(transitions.reshape(len(age), 2, -1), initial=(age == 0) / PRICES, discount=0.9),
        reward=reward,
        parameters={"upkeep": 0.3, "fitting": 2.0, "price_effect": 0.8},
        states={"age": age, "price": price + 1},
        actions=["run", "replace"],
    )


if __name__ == "__main__":
    panel = tabular.simulate(model(), people=500, periods=30)
    names = {"person": "firm", "period": "year", "choice": "action"}
    panel.rename(columns=names).to_csv(sys.argv[1], index=False, mode="x")
