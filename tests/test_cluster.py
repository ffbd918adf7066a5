"""A real Redis and two real workers. The server's side runs in this process."""

import os
import pickle
from functools import partial
from types import SimpleNamespace

import pytest
from deployment import (
    PATIENCE,
    RedisServer,
    end,
    failing,
    held,
    holders,
    launch,
    predicted,
    save_karate,
    until,
)

import glassgraph as gg
from glassgraph.app import create_app
from glassgraph.service import cluster as cluster_module
from glassgraph.service import exchange as exchange_module
from glassgraph.service.exchange import Exchange, key
from glassgraph.service.jobs import Busy, Fault, Task
from glassgraph.service.results import Ask
from glassgraph.service.service import Service
from glassgraph.settings import read_settings


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    redis, processes = RedisServer(folder), []
    save_karate(folder / "karate")

    def start_worker():
        processes.append(launch("worker", folder / "karate", log=folder / "workers.log"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLASSGRAPH_HOME", str(folder / "home"))
        patch.setenv("GLASSGRAPH_REDIS_URL", redis.url)
        patch.setattr(cluster_module, "PATIENCE_SECONDS", PATIENCE)
        redis.start()
        try:
            yield SimpleNamespace(
                folder=folder,
                redis=redis,
                processes=processes,
                start_worker=start_worker,
                exchange=Exchange(read_settings()),
            )
        finally:
            for process in processes:
                end(process)
            redis.stop()


@pytest.fixture
def workers(lab):
    """Two live workers, by process id."""
    for _ in range(2 - sum(process.poll() is None for process in lab.processes)):
        lab.start_worker()
    living = {process.pid: process for process in lab.processes if process.poll() is None}
    until(
        lambda: {int(name.split("-")[-2]) for name in lab.exchange.workers()[0]} == set(living), "two workers"
    )
    return living


@pytest.fixture
def service(lab, workers):
    service = Service([str(lab.folder / "karate")], deployed=True)
    yield service
    service.close()


def case_of(service):
    return service.cases.open("karate")


def submit(service, part, priority="long"):
    work = partial(service.workers.run, case_of(service), part, label="a test", priority=priority)
    return service.jobs.submit(Task(work, priority=priority))


def result_of(job):
    assert job.wait(PATIENCE).finished
    return job.result()


def test_a_worker_explains_and_the_result_is_kept_in_redis(lab, service, caplog):
    question = {"index": 5, "method": "integrated_gradients"}
    with caplog.at_level("INFO", "glassgraph"):
        answer = create_app(service).server.test_client().post("/api/explain", json=question).json
    expected = gg.load("karate").explain(5, "integrated_gradients").node_scores.tolist()
    assert [node["score"] for node in answer["nodes"]] == pytest.approx(expected, abs=1e-5)
    assert any(f" of {worker} in " in caplog.text for worker in lab.exchange.workers()[0])
    assert "Ran 'integrated_gradients at 5' of 'karate' on " in (lab.folder / "workers.log").read_text()

    restarted = Service([str(lab.folder / "karate")], deployed=True)
    assert restarted.results.has(Ask.of(restarted.subject({"index": 5}), "integrated_gradients"))


def test_parts_are_split_among_the_workers_and_a_click_overtakes_them(service, workers, tmp_path):
    case, parts = case_of(service), [partial(held, tmp_path, index) for index in range(4)]
    assert service.workers.count(case) == 2
    study = service.jobs.submit(
        Task(partial(service.workers.map, case, parts, label="study"), priority="long")
    )
    until(lambda: holders(tmp_path) == set(workers))
    until(lambda: study.progress().fraction == 0.25)
    assert result_of(submit(service, partial(predicted, 7), "click"))[0] in workers
    (tmp_path / "open").touch()
    assert [outputs for _, outputs in result_of(study)] == [case.predict(at).tolist() for at in range(4)]


def test_cancelling_stops_the_workers(service, tmp_path):
    parts = [partial(held, tmp_path, index) for index in range(3)]
    study = service.jobs.submit(partial(service.workers.map, case_of(service), parts, label="study"))
    until(lambda: len(holders(tmp_path)) == 2)
    study.cancel()
    until(lambda: not holders(tmp_path))


def test_a_workers_refusal_arrives_and_its_fault_stays_in_its_log(lab, service):
    with pytest.raises(gg.GlassgraphError, match="Too large"):
        result_of(submit(service, partial(failing, gg.GlassgraphError("Too large."))))
    with pytest.raises(Fault, match="KeyError") as caught:
        result_of(submit(service, partial(failing, KeyError("/private/path"))))
    assert "/private/path" not in str(caught.value)
    assert "/private/path" in (lab.folder / "workers.log").read_text()


def test_a_worker_never_answers_for_another_model_of_the_same_name(service, tmp_path):
    mine = save_karate(tmp_path / "karate", scale=0.5)
    other = Service([mine], deployed=True)
    assert result_of(submit(other, partial(predicted, 3))) == (os.getpid(), mine.predict(3).tolist())


def test_workers_follow_a_bundle_whose_weights_are_replaced(lab, service, workers):
    for scale in (0.5, 1.0):
        replaced = save_karate(lab.folder / "karate", scale)
        process, outputs = result_of(submit(service, partial(predicted, 3)))
        assert process in workers
        assert outputs == pytest.approx(replaced.predict(3).tolist())


def test_an_entry_written_without_the_secret_is_never_unpickled(lab, service):
    lab.exchange.redis.set(key("cache", "entry"), bytes(32) + pickle.dumps("planted"))
    assert service.results.cache.fetch("entry", lambda: "computed") == "computed"


@pytest.mark.parametrize("difference", ["GLASSGRAPH_SECRET", "release"])
def test_workers_that_do_not_match_the_server_are_named(lab, workers, monkeypatch, difference):
    monkeypatch.setattr(cluster_module, "PATIENCE_SECONDS", 0)
    if difference == "release":
        monkeypatch.setattr(exchange_module, "code_version", lambda: "a later one")
    else:
        monkeypatch.setenv("GLASSGRAPH_SECRET", "another secret altogether")
    with pytest.raises(Busy, match=f"No worker is ready.*another {difference}"):
        result_of(submit(Service(["karate"], deployed=True), partial(predicted, 3)))


def test_a_job_survives_a_restart_of_redis_and_an_outage_is_named(
    lab, service, workers, tmp_path, monkeypatch
):
    job = submit(service, partial(held, tmp_path, 3))
    until(lambda: holders(tmp_path))
    lab.redis.stop()
    until(lambda: not holders(tmp_path))
    client = create_app(service).server.test_client()
    assert client.post("/api/explain", json={"index": 6, "method": "lrp"}).status_code == 200
    with monkeypatch.context() as patch:
        patch.setattr(cluster_module, "PATIENCE_SECONDS", 0)
        refused = client.post("/api/explain", json={"index": 6, "method": "integrated_gradients"})
    assert (refused.status_code, refused.json["error"][:20]) == (503, "Redis cannot be used")
    lab.redis.start()
    (tmp_path / "open").touch()
    process, outputs = result_of(job)
    assert process in workers
    assert outputs == case_of(service).predict(3).tolist()


def test_a_killed_workers_job_moves_on_and_sigterm_ends_the_last_cleanly(
    service, workers, tmp_path, monkeypatch
):
    job = submit(service, partial(held, tmp_path, 3))
    (victim,) = until(lambda: holders(tmp_path))
    end(workers.pop(victim))
    (tmp_path / "open").touch()
    (survivor,) = workers.values()
    assert result_of(job) == (survivor.pid, case_of(service).predict(3).tolist())

    (tmp_path / "open").unlink()
    monkeypatch.setattr(cluster_module, "PATIENCE_SECONDS", 0)
    job = submit(service, partial(held, tmp_path, 4))
    until(lambda: survivor.pid in holders(tmp_path))
    survivor.terminate()
    assert survivor.wait(PATIENCE) == 0
    with pytest.raises(Busy, match="No worker is ready"):
        result_of(job)
