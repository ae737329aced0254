"""Speed and memory of estimation and counterfactuals. Run it on an idle machine:

    JAXGAC_DATA=FOLDER python -m benchmarks.tabular

FOLDER holds discrete_choice/rust_bus.csv and discrete_choice/kw97_nlsy.csv.
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jaxgac
from benchmarks.timing import medians
from jaxgac.tabular.engine import Engine
from jaxgac.tabular.likelihood import Likelihood
from jaxgac.tabular.models import keane_wolpin
from jaxgac.tabular.models.family import Dynamics

DATA = Path(os.environ["JAXGAC_DATA"]) / "discrete_choice"
START = {"RC": 8.0, "theta11": 3.0}


def numpy_bus_fit(frame: pd.DataFrame, warm: bool, discount: float = 0.9999, bins: int = 90) -> np.ndarray:
    """The peer: Newton steps inside, from zero or if `warm` from the last values; Fisher scoring outside."""
    state, decision, used = frame.state.to_numpy(), frame.decision.to_numpy(), frame.period.to_numpy() > 0
    moves = np.bincount((state - np.where(np.roll(decision, 1), -1, np.roll(state, 1)))[used]) / used.sum()
    x, transitions, counts = np.arange(bins), np.zeros((bins, 2, bins)), np.zeros((bins, 2))
    for jump, share in enumerate(moves):
        transitions[x, 0, np.minimum(x + jump, bins - 1)] += share
        transitions[:, 1, jump] = share
    np.add.at(counts, (state[used], decision[used]), 1)
    design = np.stack([np.outer(np.ones(bins), [0, -1]), np.outer(x, [-0.001, 0])], -1)

    theta, value = np.array(list(START.values())), np.zeros(bins)
    while True:
        value = value * warm
        while True:
            q = design @ theta + discount * transitions @ value
            backed_up = np.logaddexp(q[:, 0], q[:, 1])
            policy = np.exp(q - backed_up[:, None])
            system = np.eye(bins) - discount * np.einsum("xa,xay->xy", policy, transitions)
            if np.abs(backed_up - value).max() < 1e-11:
                break
            value = value + np.linalg.solve(system, backed_up - value)
        g = design + discount * transitions @ np.linalg.solve(system, np.einsum("xa,xap->xp", policy, design))
        scores = g - np.einsum("xa,xap->xp", policy, g)[:, None]
        gradient = np.einsum("xa,xap->p", counts, scores)
        step = np.linalg.solve(np.einsum("x,xa,xap,xaq->pq", counts.sum(1), policy, scores, scores), gradient)
        if gradient @ step < 1e-10:
            return theta
        theta = theta + step


def command(*arguments: str) -> str:
    """The wall time and peak memory of a whole command, with an empty compilation cache."""
    with tempfile.TemporaryDirectory() as cache:
        began, environment = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        process = subprocess.Popen(
            [sys.executable, "-m", "jaxgac", *arguments], stdout=sys.stderr, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1e6:.1f} GB"


def main() -> None:
    buses = pd.read_csv(DATA / "rust_bus.csv")
    for name, frame in (("groups 1 to 4", buses), ("group 4", buses[buses.group == 4])):
        fits = [functools.partial(jaxgac.estimate, "rust_bus", frame, start=START)]
        fits += [functools.partial(numpy_bus_fit, frame, warm) for warm in (False, True)]
        np.testing.assert_allclose(list(fits[0]().parameters.values()), fits[1](), rtol=1e-5)
        ours, plain, warm = (1e3 * seconds for seconds in medians(fits, 100))
        print(f"Bus fit, {name}: {ours:.2f} ms; NumPy {plain:.2f} ms, or {warm:.2f} ms with warm starts")
    print("Bus command:", command("estimate", "--model=rust_bus", f"--data={DATA / 'rust_bus.csv'}"))
    print("Bus command, simulated:", command("estimate", "--model=rust_bus"))

    with jax.enable_x64():
        data = keane_wolpin.read(DATA / "kw97_nlsy.csv", Dynamics(0.9363, 20))
        engine, theta = Engine.of(data.model), data.model.theta
        likelihood = Likelihood(engine, data.panel)
        solve, both = medians([lambda: engine.solve(theta), lambda: likelihood.value_and_gradient(theta)], 15)
    print(f"Horizon 20: solve {solve:.3f} s; likelihood and gradient {both:.3f} s ({both / solve:.1f}x)")
    subsidy = "--change=nonpec_school.hs_graduate=2000"
    print(
        "Horizon 50:",
        command("counterfactual", "--model=keane_wolpin", "--set=horizon=50", subsidy, "--exact"),
    )


if __name__ == "__main__":
    main()
