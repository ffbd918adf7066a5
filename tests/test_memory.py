"""What a server keeps has a bound, and what it lets go of returns to the system."""

import gc
import platform
import subprocess
import sys
from collections import Counter

import pytest
import torch
import zoo
from callbacks import ROUTE, VALUES, VIEW, calls
from deployment import PATIENCE, until
from every_method import QUICK, applicable

import glassgraph as gg
from glassgraph.app import create_app
from glassgraph.components import verdicts
from glassgraph.engine import examiner
from glassgraph.engine.binding import Binding
from glassgraph.engine.plan import Plan
from glassgraph.engine.taps import Source
from glassgraph.engine.trace import Trace
from glassgraph.explainers import gate_store
from glassgraph.explainers.gates import Gates
from glassgraph.service import edits, jobs, studies
from glassgraph.service.service import Service

# Threads leave 8 KB after each 1 MB buffer, so that no buffer lies at the end of a heap when it is freed.
SCATTERING = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
import psutil
from glassgraph.service import allocator

allocator.RELEASE_SECONDS = 0.05
if sys.argv[1] == "level":
    allocator.keep_memory_level()
bytearray(2**24)  # Once a block this large was freed, smaller ones come from the heaps.
before = psutil.Process().memory_info().rss
with ThreadPoolExecutor(4) as pool:
    blocks = list(pool.map(lambda _: [b"x" * size for size in [2**20, 2**13] * 25], range(8)))
lasting = [own[1::2] for own in blocks]
del blocks
for _ in range(int(sys.argv[2])):
    if (grown := psutil.Process().memory_info().rss - before) < 20 * 2**20:
        break
    time.sleep(0.05)
print(grown // 2**20)
"""


@pytest.fixture
def service():
    service = Service(["karate"])
    yield service
    service.close()


@pytest.fixture
def client(service):
    return create_app(service).server.test_client()


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def alive(collect=True):
    if collect:
        gc.collect()
    return Counter(map(type, gc.get_objects()))


def visit(client, stores=("request", "painted"), trial=None, **view):
    """Sends what follows from these stores, on a view of the karate club."""
    values = {
        name: value | {"view": VIEW | view} if isinstance(value, dict) and "view" in value else value
        for name, value in VALUES.items()
    }
    values["trial-asked"]["pane"] = trial
    for body in calls(client, values):
        if body["changedPropIds"][0].removesuffix(".data") in stores:
            answer = client.post(ROUTE, json=body)
            assert answer.status_code <= 204 and "refusal" not in answer.text


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left as they are")
def test_memory_freed_between_lasting_blocks_returns_to_the_system():
    def megabytes_kept(mode, looks):
        return int(subprocess.check_output([sys.executable, "-c", SCATTERING, mode, str(looks)]))

    assert megabytes_kept("plain", 4) > 150
    assert megabytes_kept("level", PATIENCE * 20) < 20


@pytest.mark.parametrize("name", ["GCN", "PReLU", "AttentiveFP", "to_hetero", "node embedding"])
def test_a_dropped_case_frees_its_recordings_at_once(name, no_collector):
    """The collector counts objects, not bytes, so it may leave many copies of a large graph on a GPU."""
    specimen = zoo.specimen(name)
    before, case = alive(), specimen.case()
    for method in applicable(case):
        case.explain(specimen.index, method, **QUICK.get(method, {}))
    assert alive(collect=False)[Plan] > before[Plan]
    del case
    assert not {Binding, Trace, Plan, Source} & set(alive(collect=False) - before)


def test_clicks_on_new_nodes_leave_no_tensor_behind(client):
    for node in range(4):
        visit(client, index=str(node))
    before = alive()[torch.Tensor]
    for node in [*range(4, 34), 3]:
        visit(client, index=str(node))
    until(lambda: alive()[torch.Tensor] <= before, "the release of the tensors")


@pytest.mark.parametrize("pane", [None, 1])
def test_only_the_latest_edited_graphs_are_kept(client, pane):
    edits._edited.cache_clear()
    visit(client)
    before = alive()[gg.Case]
    for node in range(20, 22 + 2 * edits.KEPT_CASES):
        stores = "request", "painted", "shown-explain", "trial-asked", "keep-asked", "judged-pane"
        visit(client, stores, pane, edits=[f"remove:{node}"])
    until(lambda: alive()[gg.Case] <= before + edits.KEPT_CASES, "the release of edited graphs")


@pytest.mark.parametrize("patience", [0, PATIENCE])
def test_other_visitors_clicks_do_not_push_out_a_finished_study(service, client, patience, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_KEPT", 2)
    monkeypatch.setattr(verdicts, "PATIENCE_SECONDS", patience)
    study = studies.start(service, "karate", "predictions", {})
    service.jobs.keep(study)
    report = study.result()
    for node in range(8):
        visit(client, index=str(node))
        assert client.post("/api/studies", json={"study": "predictions", "wait": 60}).status_code == 200
    assert service.jobs.find(study.id).result() is report


@pytest.mark.parametrize(
    ("method", "settings", "owner", "kind"),
    [
        ("pg_explainer", {"epochs": 1, "samples": 4}, examiner, torch.Tensor),
        ("graphmask", {"steps": 2, "samples": 8}, gate_store, Gates),
    ],
)
def test_only_the_latest_trained_explainers_are_kept(method, settings, owner, kind, monkeypatch):
    monkeypatch.setattr(owner, "MOST_KEPT", 2)
    case = gg.load("karate")

    def scores(seed):
        return case.explain(3, method, seed=seed, **settings).edge_scores.tolist()

    first, counts = scores(0), []
    for seeds in (range(1, 3), range(3, 7)):
        for seed in seeds:
            scores(seed)
        counts.append(alive()[kind])
    assert counts[1] <= counts[0]
    assert scores(0) == first
