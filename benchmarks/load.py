"""A real server on loopback under load: a crowd of users, clicks during a study, and the "busy" answer.

A simulated click sends what the page sends: the request for the panes, polled until they are painted, and
then every callback that follows the painted view.
"""

import random
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from typing import Any

import numpy as np
import psutil
import requests
from serving import server
from timing import table

import glassgraph as gg

CASE, USERS = "cora", 20
METHODS = ["lrp", "integrated_gradients"]
POLL_SECONDS = 0.25
TIMEOUT_SECONDS = 60
READINGS = 10
BLOCKS, CLICKS_PER_BLOCK = 4, 15

Row = tuple[str, str]


def properties(component: Any) -> Iterator[tuple[tuple[str, str], Any]]:
    """Each initial value in a Dash layout, by id and property."""
    if isinstance(component, dict):
        if isinstance(name := component.get("id"), str):
            yield from (((name, prop), value) for prop, value in component.items())
        component = list(component.values())
    for child in component if isinstance(component, list) else ():
        yield from properties(child)


@dataclass(frozen=True)
class Click:
    index: int
    painted: float
    charted: float
    scores: list[dict[int, float]]


class User:
    def __init__(self, url: str, case: str) -> None:
        self.url, self.case, self.session, self.serials = url, case, requests.Session(), count(1)
        self.values = dict(properties(self.session.get(f"{url}_dash-layout").json()))
        declared = self.session.get(f"{url}_dash-dependencies").json()
        self.callbacks = [callback for callback in declared if not callback["clientside_function"]]

    def send(self, store: str, data: Any) -> dict[str, Any]:
        """Sets a store, and gives the outputs of the callbacks that listen to it."""
        self.values[store, "data"], outputs = data, {}
        for callback in self.callbacks:
            if {"id": store, "property": "data"} not in callback["inputs"]:
                continue
            names = [name.rsplit(".", 1) for name in callback["output"].strip(".").split("...")]
            targets = [{"id": name, "property": prop} for name, prop in names]
            body = {
                "output": callback["output"],
                "outputs": targets if callback["output"].startswith("..") else targets[0],
                "changedPropIds": [f"{store}.data"],
                **{
                    role: [p | {"value": self.values.get((p["id"], p["property"]))} for p in callback[role]]
                    for role in ("inputs", "state")
                },
            }
            answer = self.session.post(
                f"{self.url}_dash-update-component", json=body, timeout=TIMEOUT_SECONDS
            )
            answer.raise_for_status()
            if "failed unexpectedly" in answer.text or "server is busy" in answer.text:
                raise RuntimeError(f"{callback['output']} shows an error")
            outputs |= answer.json()["response"] if answer.content else {}
        for name, changed in outputs.items():
            self.values |= {(name, prop): value for prop, value in changed.items()}
        return outputs

    def click(self, index: int, charts: bool = True) -> Click:
        started = time.perf_counter()
        view = {"case": self.case, "index": str(index), "methods": METHODS}
        request = {"view": view, "tab": str(id(self)), "serial": next(self.serials)}
        while True:
            scene = self.send("request", request)["answer"]["data"]["scene"]
            if not any(pane["state"] in ("queued", "running") for pane in scene["panes"]):
                break
            time.sleep(POLL_SECONDS)
        painted = time.perf_counter()
        if failed := [pane["message"] for pane in scene["panes"] if pane["state"] != "done"]:
            raise RuntimeError(failed[0])
        nodes = [node["id"] for node in scene["drawings"][0]["nodes"]]
        if charts:
            done = {"ready": scene["ready"], "done": [True] * len(METHODS)}
            self.send("painted", {"view": scene["view"], "nodes": nodes, **done})
            self.send("shown-explain", {"case": self.case, "state": {}})
        scores = [dict(zip(nodes, pane["heat"]["nodes"]["values"], strict=True)) for pane in scene["panes"]]
        return Click(index, painted - started, time.perf_counter() - started, scores)


def is_right(case: gg.Case, click: Click) -> bool:
    for method, shown in zip(METHODS, click.scores, strict=True):
        explanation = case.explain(click.index, method)
        expected = dict(zip(explanation.nodes.tolist(), explanation.node_scores.tolist(), strict=True))
        if not np.allclose(list(shown.values()), [expected.get(node, np.nan) for node in shown], 1e-3, 1e-4):
            return False
    return True


def spread(seconds: list[float]) -> str:
    median, slow = np.percentile(seconds, [50, 95]) * 1e3
    return f"median {median:.0f} ms, 95% within {slow:.0f} ms"


def crowd(
    url: str, process: psutil.Process, case: gg.Case, seconds: int, pause: tuple[int, int]
) -> Iterator[Row]:
    """Each user thinks for a random time within `pause`, in seconds, before each click."""
    clicks: list[Click] = []
    errors: Counter[str] = Counter()
    indices, end, used = case.indices(), time.monotonic() + seconds, sum(process.cpu_times()[:2])

    def browse(seed: int) -> None:
        user, chance = User(url, CASE), random.Random(seed)
        while time.monotonic() + (thinking := chance.uniform(*pause)) < end:
            time.sleep(thinking)
            try:
                clicks.append(user.click(chance.choice(indices)))
            except (requests.RequestException, RuntimeError, KeyError) as error:
                errors[repr(error)] += 1

    with ThreadPoolExecutor(USERS) as pool:
        browsing, memory = pool.map(browse, range(USERS)), []
        for _ in range(READINGS):
            time.sleep(seconds / READINGS)
            memory.append(f"{process.memory_info().rss / 2**20:.0f}")
        list(browsing)
    used = (sum(process.cpu_times()[:2]) - used) / max(len(clicks), 1)
    wrong = sum(not is_right(case, click) for click in clicks)
    tally = f"{len(clicks)} clicks, {errors.total()} errors, {wrong} wrong results"
    yield f"{USERS} users for {seconds} s{'' if any(pause) else ', never pausing'}", tally
    yield "… until the heat maps", spread([click.painted for click in clicks])
    yield "… until the charts", spread([click.charted for click in clicks])
    yield "… the server's processor time", f"{used * 1e3:.0f} ms a click, with its charts and verdicts"
    yield f"… memory, every {seconds / READINGS:.0f} s", f"{', '.join(memory)} MB"
    for error, times in errors.items():
        yield f"error, {times} times", error


def beside_a_study(url: str, case: gg.Case) -> Iterator[Row]:
    """In alternating blocks, so that both sides meet the same machine. No node is clicked twice."""
    user, unseen = User(url, CASE), iter(random.Random(0).sample(case.indices(), len(case.indices())))
    user.click(next(unseen))
    times: dict[bool, list[float]] = {False: [], True: []}
    for block in range(BLOCKS):
        for studying in times:
            if studying:
                study = {"study": "scoreboard", "settings": {"count": 200, "seed": block}}
                job = f"{url}api/jobs/{requests.post(f'{url}api/studies', json=study).json()['id']}"
            for _ in range(CLICKS_PER_BLOCK):
                time.sleep(0.15)
                times[studying].append(user.click(next(unseen), charts=False).painted)
            if studying:
                assert requests.get(job).json()["state"] == "running", "the study did not last"
                requests.delete(job)
                time.sleep(0.5)
    yield "one user, new nodes", spread(times[False])
    slower = np.median(times[True]) / np.median(times[False])
    yield "… while a study runs", f"{spread(times[True])}: {slower:.2f}×"


def busy(url: str) -> Iterator[Row]:
    session, jobs, refusals = requests.Session(), [], []
    for seed in range(300):
        question = {"method": "gnn_explainer", "settings": {"epochs": 10_000, "seed": seed}, "wait": 0}
        started = time.perf_counter()
        answer = session.post(f"{url}api/explain", json=question, timeout=TIMEOUT_SECONDS)
        if answer.status_code == 503:
            refusals.append(time.perf_counter() - started)
        else:
            jobs.append(answer.json()["id"])
    for job in jobs:
        session.delete(f"{url}api/jobs/{job}")
    yield f'"busy", after {len(jobs)} jobs', spread(refusals)


def report(device: str) -> Iterator[str]:
    case = gg.load(CASE)
    with server(CASE) as (url, process):
        users = partial(crowd, url, psutil.Process(process), case)
        # The second crowd fills the cache several times over, so that its memory shows where growth ends.
        parts = beside_a_study(url, case), busy(url), users(120, (1, 5)), users(600, (0, 0))
        yield from table(["Load", "Result"], chain(*parts))
