"""Prints the benchmark tables in Markdown."""

import argparse
from importlib import import_module
from statistics import geometric_mean

import torch
from timing import HEADER

SUITES = ["methods", "others", "graphmask", "scale", "studies", "texts", "startup"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="for both sides")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    print(f"torch {torch.__version__} on {arguments.device}, {arguments.threads} thread(s)")
    for name in arguments.suites:
        suite = import_module(name)
        print(f"\n## {name}\n\n{HEADER}")
        ratios = []
        for result in suite.races(arguments.device):
            print(result, flush=True)
            ratios.append(result.theirs / result.ours)
        if name in ("methods", "others"):
            print(f"\nGeometric mean: {geometric_mean(ratios):.1f}×")
        if hasattr(suite, "memory"):
            print("", *suite.memory(), sep="\n")


if __name__ == "__main__":
    main()
