"""How far estimates and first-order predictions are from the truth: python -m benchmarks.accuracy"""

import sys

import jax
import numpy as np

import jaxgac
from benchmarks.demonstrations import trained
from jaxgac.tabular.engine import Cells, Engine
from jaxgac.tabular.models import keane_wolpin
from jaxgac.tabular.simulation import continue_histories

TUITION = "nonpec_school.hs_graduate"
CHANGES = [
    ("keane_wolpin", TUITION, "college_share", (2000, 4000, 8000, 16_000, 32_000)),
    ("keane_wolpin", "wage_white_collar.exp_school", "white_collar_share", (0.002, 0.01, 0.03)),
    ("rust_bus", "RC", "replace_share", (-0.5, -2, -5, 5)),
    ("rust_bus", "theta11", "replace_share", (0.2, 1, 4)),
]
RUN_CHANGES = [
    ("walker_walk", 203, "velocity[1]", 0.05),
    ("walker_walk", 203, "velocity[1]", -0.05),
    ("walker_walk", 204, "velocity[1]", 0.005),
    ("walker_walk", 204, "height", 0.2),
    ("cartpole_swingup", 201, "position[0]", 0.05),
    ("cheetah_run", 201, "velocity[0]", -0.02),
]


def trust() -> None:
    print(
        "| Model | Change | Shift | Verdict | Error, as a share of the true change |\n|---|---|---|---|---|"
    )
    for model, parameter, statistic, deltas in CHANGES:
        for delta in deltas:
            result = jaxgac.counterfactual(model=model, change={parameter: delta}, exact=True)
            before, predicted, exact = (
                x[statistic] for x in (result.baseline, result.predicted, result.exact)
            )
            error, signs = abs(predicted - exact) / abs(exact - before), result.trust
            print(f"| {model} | {parameter} {delta:+g} | {signs.shift:.2f} | {signs.verdict} | {error:.0%} |")


def signs() -> None:
    """Paying for more of something must bring more of it. On runs of `benchmarks.learning`."""
    print("| Run | Change | Baseline | 95% interval of the change | Shift | Agreement |\n" + "|---" * 6 + "|")
    for task, seed, name, delta in RUN_CHANGES:
        result = jaxgac.counterfactual(trained(task, seed), {name: delta})
        (low, high), trust = result.change_interval[f"mean_{name}"], result.trust
        figures = f"{result.baseline[f'mean_{name}']:.3g} | {low:+.3f} to {high:+.3f} | {trust.shift:.1f}"
        print(f"| {task}-{seed} | `{name}` {delta:+g} | {figures} | {trust.agreement:.2f} |", flush=True)


def recovery(methods: list[str], people: int = 5000, seeds: tuple[int, ...] = (100,)) -> None:
    """Fits simulated lifetimes with hidden types, from values that are each up to 5% off."""
    model = keane_wolpin.build(keane_wolpin.FAMILY.dynamics)
    with jax.enable_x64():
        engine, rng = Engine.of(model), np.random.default_rng(0)
    first = Cells(np.zeros(20_000, int), rng.choice(len(model.mdp.initial), 20_000, p=model.mdp.initial))
    with jax.enable_x64():
        lives = continue_histories(engine, model.theta, first, np.full(20_000, 10), rng)
    cells = Cells(lives.period, lives.states[:, 0])

    def errors(theta: np.ndarray) -> str:
        """Over the states that true lifetimes visit. Choices reveal only differences between rewards."""
        with jax.enable_x64():
            true, fitted = (
                jax.device_get(engine.decide(x, engine.solve(x), cells)) for x in (model.theta, theta)
            )
            gap = np.asarray(engine.reward(theta, cells) - engine.reward(model.theta, cells))
        kl = (true.policy * np.nan_to_num(true.log_policy - fitted.log_policy)).sum(1).mean()
        gap = gap - (true.policy * gap).sum(1, keepdims=True)
        return f"{kl:.4f} | {np.sqrt((true.policy * gap**2).sum(1).mean()):,.0f}"

    print("| Fit | Converged | Unidentified | KL | Reward error | Within 2 s.e. | At +2,000 | At +8,000 |")
    for seed in seeds:
        start = model.theta * np.random.default_rng(seed).uniform(0.95, 1.05, 63)
        print(f"| start {seed} | | | {errors(start)} | | | |", flush=True)
        for method in methods:
            named = dict(zip(model.parameters, start, strict=True))
            fit = jaxgac.estimate("keane_wolpin", method=method, start=named, people=people, seed=seed)
            theta = np.array(list(fit.parameters.values()))
            covered = np.abs(theta - model.theta) < 2 * np.array(list(fit.standard_errors.values()), float)
            shares = []
            for subsidy in (2000, 8000):
                result = jaxgac.counterfactual(fit, {TUITION: subsidy})
                limits = (
                    " ({:.2%} to {:.2%})".format(*result.interval["college_share"]) if result.interval else ""
                )
                shares.append(f"{result.predicted['college_share']:.2%}{limits}")
            row = [
                f"{method} {seed}",
                fit.converged,
                len(fit.unidentified),
                errors(theta),
                covered.sum(),
                *shares,
            ]
            print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["trust", "signs", "mle", "msm"]
    if "trust" in parts:
        trust()
    if "signs" in parts:
        signs()
    if methods := [part for part in parts if part in ("mle", "msm")]:
        recovery(methods)
