"""jaxgac beside its peers. Run it on an idle machine:  python -m benchmarks.speed [PART...]

It installs the peers in an environment of their own, keeps its figures in results/speed.json, and rewrites
the table in docs/benchmarks.md. A part that is not named keeps its earlier rows.
"""

import argparse
import importlib.metadata
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.publishing import write_table
from jaxgac.training.metrics import read_metrics

HERE = Path(__file__).parent
RESULTS = HERE / "results" / "speed.json"
PEERS = "sbx-rl==0.28.*", "stable-baselines3==2.9.*", "dm-control", "shimmy", "imageio"
SEEDS = (200, 201, 202)  # No setting was chosen from them.
Rows = Iterator[tuple[str, str, str]]  # The work, what was measured, and the target.


def against(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


class Benchmark:
    def __init__(self, peers: Path, patience: float, scratch: Path) -> None:
        self.peers, self.patience, self.scratch = peers, patience, scratch

    def peer(self, *arguments: object) -> list[str]:
        if not (python := self.peers / "bin" / "python").exists():
            subprocess.run([sys.executable, "-m", "venv", self.peers], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS], check=True)
        return [str(python), "-P", str(HERE / "peers.py"), *map(str, arguments)]

    def own(self, *arguments: object) -> dict:
        command = [sys.executable, "-m", "benchmarks.throughput", *map(str, arguments)]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    def command(self, cache: str, *arguments: object) -> subprocess.Popen:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(self.scratch / cache)}
        argv = [sys.executable, "-m", "jaxgac", *map(str, arguments)]
        return subprocess.Popen(argv, stdout=subprocess.DEVNULL, env=environment)

    def seconds(self, *arguments: object) -> float:
        began = time.perf_counter()
        assert self.command("warm", *arguments).wait() == 0
        return time.perf_counter() - began

    def until(self, row: str, level: float, cache: str, *flags: str) -> tuple[float, float]:
        """The seconds and steps from launching `train` to the first row in which a figure reaches `level`."""
        out, began = Path(tempfile.mkdtemp(dir=self.scratch)), time.perf_counter()
        with self.command(cache, "train", f"--out={out}", *flags) as process:
            while process.poll() is None:
                if rows := [x for x in read_metrics(out) if x.get(row, -math.inf) >= level]:
                    seconds = time.perf_counter() - began
                    process.kill()
                    return seconds, rows[0]["env_steps"]
                time.sleep(0.1)
        return math.inf, math.inf

    def sbx_to_900(self, seed: int, limit: float) -> tuple[float, str]:
        began, steps, best = time.perf_counter(), 0, -math.inf
        argv = ["timeout", str(limit), *self.peer("learn", seed)]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout or ():
                steps, best = int(line.split()[0]), max(best, float(line.split()[1]))
                if best >= 900:
                    process.terminate()
                    return (seconds := time.perf_counter() - began), f"{seconds:.0f} s ({steps:,} steps)"
        assert time.perf_counter() - began >= limit, "SBX failed."
        return math.inf, f"stopped at {limit:.0f} s ({best:.0f} at best, by step {steps:,})"

    def headline(self) -> Rows:
        self.peer()
        flags = [(tempfile.mkdtemp(dir=self.scratch), f"--seed={seed}", "--steps=200000") for seed in SEEDS]
        runs = [self.until("eval/return_mean", 900, *own) for own in flags]
        ours = ", ".join(f"{seconds:.0f} s ({steps:,} steps)" for seconds, steps in runs)
        median = statistics.median(seconds for seconds, _ in runs)
        theirs = [self.sbx_to_900(seed, self.patience * median) for seed in SEEDS]
        ratio = statistics.median(seconds for seconds, _ in theirs) / median
        yield (
            "Time to 900, whole command, empty cache",
            f"GAC: {ours}. "
            f"SBX: {', '.join(text for _, text in theirs)}. "
            f"Medians: {f'{ratio:.1f}' if math.isfinite(ratio) else f'over {self.patience:g}'} times",
            against("8 times", min(ratio, self.patience) >= 8),
        )

    def updates(self) -> Rows:
        # A shared machine has slow spells. One of them must not set the limit, so it is measured throughout.
        peaks, runs = [self.own("peak")["operations"]], {}
        for width in (256, 1024):
            peers = [
                float(subprocess.check_output(self.peer("rate", x, width, width, 10))) for x in ("sb3", "sbx")
            ]
            runs[width] = peers, [self.own("sac", width, width, name) for name in ("float32", "bfloat16")]
            peaks.append(self.own("peak")["operations"])
        td = self.own("td")
        limit = max(*peaks, self.own("peak")["operations"])
        yield (
            "The float32 limit: the best of four measurements of a large product",
            f"{limit / 1e9:.0f} GFLOP/s",
            "",
        )
        for width, ((sb3, sbx), (exact, rounded)) in runs.items():
            rate, share = exact["rate"], exact["rate"] * exact["operations"] / limit
            yield (
                f"SAC, 2 x {width}, batch {width}",
                f"{rate:.3g} steps/s, {share:.0%} of the limit; {rounded['rate']:.3g} with bfloat16. "
                f"SBX {sbx:.3g}, so {rate / sbx:.1f} times. Stable-Baselines3 {sb3:.3g}",
                against("2 times SBX", rate >= 2 * sbx) if width == 256 else against("90%", share >= 0.9),
            )
        share = td["rate"] * td["operations"] / limit
        measured = f"{td['rate']:.3g} steps/s, {share:.0%} of the limit"
        yield "GAC with `td`, `paper`", measured, against("80%", share >= 0.8)

    def opolo(self) -> Rows:
        sb3, sbx = (float(subprocess.check_output(self.peer("td3", x, 10))) for x in ("sb3", "sbx"))
        rate = self.own("opolo")["rate"]
        for name, theirs, times in (("Stable-Baselines3", sb3, 2), ("SBX", sbx, 1)):
            yield (
                f"OPOLO, `paper`, against the TD3 of {name}, on `HalfCheetah-v5`",
                f"{rate:.3g} and {theirs:.3g} steps/s, so {rate / theirs:.2f} times",
                against("2 times" if times == 2 else "No slower", rate >= times * theirs),
            )

    def rewards(self) -> Rows:
        rates = self.own("gac")
        cost = rates["sac"] / rates["gac"]
        measured = f"{rates['gac']:,.0f} and {rates['sac']:,.0f} steps/s, so {cost:.2f} times"
        yield "A GAC step against a SAC step, `fast`", measured, against("1.25 times", cost <= 1.25)
        times = self.own("adjoint")
        step, backward = (times[f"large_{name}"] / times[name] for name in ("step", "backward"))
        measured = (
            f"{1e3 * times['step']:.1f} ms grows {step:.0f} times; a backward pass grows {backward:.0f} times"
        )
        yield (
            "The `adjoint` step, with 100 times the parameters",
            measured,
            against("No faster", step <= backward),
        )

    def latency(self) -> Rows:
        helped = statistics.median(self.seconds("--help") for _ in range(5))
        yield "`jaxgac --help`", f"{helped:.2f} s", against("0.5 s", helped <= 0.5)
        cold, *warm = (self.until("env_steps", 1, "warm", "--set=loop.log_every=8")[0] for _ in range(4))
        measured = f"{statistics.median(warm):.1f} s with a warm cache, {cold:.1f} s without"
        yield "From launch to the first step", measured, against("8 s", statistics.median(warm) <= 8)

    def queries(self) -> Rows:
        run, file = self.scratch / "run", self.scratch / "recorded.npz"
        self.seconds("train", "--steps=4000", f"--out={run}")
        for name, flags in (("evaluate", ()), ("record", (f"--out={file}", "--overwrite"))):
            one, many = (self.seconds(name, run, f"--episodes={n}", *flags) for n in (1, 1000))
            yield f"`jaxgac {name}`: one episode; a million steps", f"{one:.1f} s; {many:.0f} s", ""
        for name, (one, many) in self.own("queries", run).items():
            yield f"`run.{name}`: one row; a million", f"{1e6 * one:.0f} µs; {many:.2g} s", ""
        shutil.rmtree(run)


def main() -> None:
    names = ("headline", "updates", "opolo", "rewards", "latency", "queries")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Any of: {', '.join(names)}. Default: all.")
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers"), help="The peers' environment.")
    parser.add_argument(
        "--patience", type=float, default=50, help="Stop SBX at so many times our time to 900."
    )
    options = parser.parse_args()
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options.peers, options.patience, Path(scratch))
        for name in options.parts or names:
            results[name] = {
                "jax": importlib.metadata.version("jax"),
                "rows": list(getattr(benchmark, name)()),
            }
            RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    rows = [
        (*row, results[name]["jax"]) for name in names if name in results for row in results[name]["rows"]
    ]
    write_table("speed", [("Work", "Measured", "Target", "JAX"), *rows])


if __name__ == "__main__":
    main()
