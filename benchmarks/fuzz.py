"""Compares Glassgraph with naive oracles on random models. Exits with 1 on a wrong number or a traceback.

python benchmarks/fuzz.py --count 10000
python benchmarks/fuzz.py --seed 17
"""

import argparse
import sys
import time
from pathlib import Path

import torch
from tqdm import tqdm

# The generator lives with the tests, and must come before this file, which has the same name.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from fuzz.runner import Result, run_seed, summary
from fuzz.trial import Trial


def show(seed: int, everything: bool) -> list[Result]:
    trial = Trial(seed)
    print(trial.recipe, trial.oracle.model, *trial.graphs, sep="\n")
    print(f"Task {trial.recipe.task}, index {trial.index}, {trial.choice}, in this graph:")
    for name, value in trial.graph:
        print(f"  {name} = {value}")
    results = run_seed(seed, everything)
    for result in results:
        print(f"{result.comparison}: {result.status} {result.message}")
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=300, help="how many seeds")
    parser.add_argument("--seed", type=int, help="print this one case and its results in full")
    parser.add_argument("--everything", action="store_true", help="run all comparisons, not each seed's draw")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.seed is not None:
        results = show(arguments.seed, arguments.everything)
    else:
        started, seeds = time.process_time(), range(arguments.start, arguments.start + arguments.count)
        results = [
            found for seed in tqdm(seeds, disable=None) for found in run_seed(seed, arguments.everything)
        ]
        print(summary(results))
        print(f"{time.process_time() - started:.0f} s of CPU time.")
    return int(any(result.failed for result in results))


if __name__ == "__main__":
    sys.exit(main())
