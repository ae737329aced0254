"""Learned Bellman scores against true ones, on two seeds: python -m benchmarks.scores"""

from tests.helpers import cosine, relative_error
from tests.score.learned import CASES

if __name__ == "__main__":
    print("| Case | Cosine similarity | Relative error |\n|---|---|---|")
    for case in CASES:
        pairs = [case(seed) for seed in (100, 101)]
        cells = [", ".join(f"{measure(*pair):.3f}" for pair in pairs) for measure in (cosine, relative_error)]
        print(f"| {case.__name__} | {' | '.join(cells)} |", flush=True)
