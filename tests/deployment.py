"""Real servers, workers and Redis on loopback, and parts of work that a test can hold open."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from glassgraph import bundle, gallery

PATIENCE = 120
COMMAND = [sys.executable, "-c", "from glassgraph.cli import main; main()"]
ENDLESS = {"method": "gnn_explainer", "settings": {"epochs": 10_000, "seeds": 4}}


def until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{what} did not come about"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def launch(*arguments, log, **variables):
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"} | variables
    with log.open("a") as output:
        return subprocess.Popen(
            [*COMMAND, *map(str, arguments)], env=environment, stdout=output, stderr=output
        )


def end(process):
    process.kill()
    process.wait()


def save_karate(folder, scale=1.0):
    """The karate bundle, with its weights scaled. Returns it as a case."""
    stored = bundle.read(gallery.RECIPES["karate"].folder)
    with torch.no_grad():
        for weights in stored.model.parameters():
            weights *= scale
    bundle.save(stored, folder, overwrite=True)
    return stored.to_case()


class RedisServer:
    """Keeps nothing on disk, so a restart loses everything."""

    def __init__(self, folder):
        if shutil.which("redis-server") is None:
            pytest.skip("redis-server is not installed")
        self.port, self.folder = free_port(), folder
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--dir", self.folder]
        self.process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        until(self._listens, "Redis's start")

    def stop(self):
        end(self.process)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def held(folder, index, case, report):
    """Leaves a mark with its process's id, and predicts once the folder has a file named `open`."""
    mark = folder / f"running-{os.getpid()}-{index}"
    mark.touch()
    try:
        while not (folder / "open").exists():
            report(0.5)
            time.sleep(0.02)
        return os.getpid(), case.predict(index).tolist()
    finally:
        mark.unlink()


def holders(folder):
    return {int(mark.name.split("-")[1]) for mark in folder.glob("running-*")}


def predicted(index, case, report):
    return os.getpid(), case.predict(index).tolist()


def failing(error, case, report):
    raise error
