"""Prints the benchmark tables in Markdown. A suite is a module whose `report(device)` yields lines."""

import argparse
import os
import tempfile
from importlib import import_module

import torch

SUITES = "methods batches graphmask scale studies texts readers interfaces startup page find load".split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--device", default="cpu", help="for the suites that start no other process")
    parser.add_argument("--threads", type=int, default=1, help="for both sides")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    print(f"torch {torch.__version__} on {arguments.device}, {arguments.threads} thread(s)")
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"GLASSGRAPH_HOME": home, "OMP_NUM_THREADS": str(arguments.threads)}
        for name in arguments.suites:
            print(f"\n## {name}")
            for line in import_module(name).report(arguments.device):
                print(line, flush=True)


if __name__ == "__main__":
    main()
