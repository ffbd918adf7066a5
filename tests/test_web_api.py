import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import requests
from deployment import ENDLESS, PATIENCE, end, launch, until
from hypothesis import given
from hypothesis import strategies as st

import glassgraph as gg
from glassgraph.app import create_app
from glassgraph.explainers import METHODS
from glassgraph.service.service import Service
from glassgraph.settings import Settings
from glassgraph.studies import run
from glassgraph.web import schemas
from glassgraph.web.protection import most_requests

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def karate():
    return gg.load("karate")


@pytest.fixture(scope="module")
def client(karate):
    service = Service([karate, "dishes", "esol"])
    yield create_app(service).server.test_client()
    service.close()


@pytest.fixture
def opened(monkeypatch):
    """Until this is set, the methods `held` (a job) and `held_instant` wait."""
    opened = threading.Event()
    opened.entered = []

    def run(field, settings):
        opened.entered.append(field)
        opened.wait(PATIENCE)
        return METHODS["sensitivity"].run(field, settings)

    for name, cost in {"held": "batched", "held_instant": "instant"}.items():
        monkeypatch.setitem(METHODS, name, replace(METHODS["sensitivity"], name=name, run=run, cost=cost))
    yield opened
    opened.set()


def scores(answer):
    return [node["score"] for node in answer["nodes"]]


def test_cases_are_listed_and_described(client, karate):
    assert [case["name"] for case in client.get("/api/cases").json["cases"]] == ["karate", "dishes", "esol"]
    facts = client.get("/api/cases/karate").json
    assert {name: method["obstacle"] for name, method in facts["methods"].items()} == karate.methods()
    assert "gamma" in facts["methods"]["lrp"]["settings"]["properties"]["rule"]["enum"]


@pytest.mark.parametrize(("name", "index"), [("karate", 7), ("dishes", ("dish", 7)), ("esol", "CCO")])
def test_predictions_and_explanations_are_those_of_the_library(client, name, index):
    case, question = gg.load(name), {"case": name, "index": index}
    assert client.post("/api/predict", json=question).json["outputs"] == case.predict(index).tolist()
    for method, settings in {"lrp": {"rule": "gamma"}, "integrated_gradients": {"steps": 8}}.items():
        asked = question | {"method": method, "target": 0, "settings": settings, "wait": 60}
        answer, expected = (
            client.post("/api/explain", json=asked).json,
            case.explain(index, method, target=0, **settings),
        )
        assert scores(answer) == pytest.approx(expected.flat.node_scores.tolist())
        assert not schemas.Explanation.model_validate(answer).model_extra


def test_slow_work_becomes_a_job_that_is_shared_polled_and_cancelled(client, karate, opened):
    mine, yours = (client.post("/api/explain", json={"index": 2, "method": "held", "wait": 0}) for _ in "ab")
    assert (mine.status_code, mine.location) == (202, f"/api/jobs/{mine.json['id']}")
    assert client.delete(yours.location).json["state"] == "cancelled"
    opened.set()
    result = until(lambda: client.get(mine.location).json["result"])
    assert scores(result) == pytest.approx(karate.explain(2, "sensitivity").node_scores.tolist())
    assert client.get(yours.location).json["result"] is None
    assert len(opened.entered) == 1


def test_a_study_is_that_of_the_library(client, karate):
    started = client.post("/api/studies", json={"study": "contributions"})
    report = (
        started.json
        if started.status_code == 200
        else until(lambda: client.get(started.location).json["result"])
    )
    assert report["tables"] == json.loads(run(karate, "contributions").to_json())["tables"]


@pytest.mark.parametrize(
    ("verb", "path", "body", "status", "words"),
    [
        ("GET", "cases/../karate", None, 404, "Unknown case"),
        ("GET", "jobs/guess", None, 404, "no longer known"),
        ("GET", "explain", None, 404, "POST /api/explain"),
        ("POST", "predict", "{", 400, "body is not valid"),
        ("POST", "predict", '{"index": 34}', 400, "34"),
        ("POST", "predict", '{"index": true}', 400, "'index'"),
        ("POST", "predict", '{"indx": 3}', 400, "'indx'"),
        ("POST", "explain", '{"method": "lpr"}', 400, "Did you mean 'lrp'"),
        ("POST", "explain", '{"wait": 1e9}', 400, "'wait'"),
        ("POST", "explain", '{"method": "shapley", "settings": {"samples": 1e15}}', 400, "samples"),
        ("POST", "studies", '{"study": "all"}', 400, "Unknown study"),
    ],
)
def test_a_bad_request_is_told_why(client, verb, path, body, status, words):
    answer = client.open(f"/api/{path}", method=verb, data=body)
    assert (answer.status_code, words in answer.json["error"]) == (status, True), answer.json


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["lrp", "esol"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["rule", "target", ""]), inner)
    ),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(list(schemas.ExplainQuestion.model_fields)), JSON, max_size=3))
def test_no_value_makes_the_server_fail(client, question):
    assert client.post("/api/explain", json=question).status_code in (200, 202, 400)


def test_the_description_and_the_manuals_cover_every_route_and_setting(client):
    description, manual = client.get("/api/openapi.json"), (DOCS / "api.md").read_text()
    described = {(verb.upper(), path) for path, verbs in description.json["paths"].items() for verb in verbs}
    routed = {
        (verb, re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule.removeprefix("/api")))
        for rule in client.application.url_map.iter_rules()
        for verb in rule.methods - {"HEAD", "OPTIONS"}
        if rule.rule.startswith("/api/") and rule.endpoint not in ("openapi", "no_route")
    }
    assert described == routed
    assert all(f"{verb} /api{path}" in manual for verb, path in routed)
    named = set(re.findall(r"#/components/schemas/(\w+)", description.text))
    assert named == set(description.json["components"]["schemas"])
    documented = set(
        re.findall(r"^\| `GLASSGRAPH_(\w+)`", (DOCS / "deployment.md").read_text(), re.MULTILINE)
    )
    assert documented == {name.upper() for name in Settings.model_fields}


def test_past_either_limit_the_answer_is_busy_and_afterwards_all_is_well(karate, opened, monkeypatch):
    monkeypatch.setenv("GLASSGRAPH_QUEUE_LIMIT", "2")
    server = gg.serve(karate, port=0, block=False)
    crowd = most_requests(server.service.settings)

    def explain(method, index):
        question = {"method": method, "index": index, "wait": 0}
        return requests.post(f"{server.url}api/explain", json=question, timeout=PATIENCE)

    try:
        assert [explain("held", index).status_code for index in (0, 1, 2, 1)] == [202, 202, 503, 202]
        with ThreadPoolExecutor(crowd) as pool:
            waiting = pool.map(explain, ["held_instant"] * crowd, range(crowd))
            until(lambda: len(opened.entered) == 2 + crowd)
            busy = explain("lrp", 0)
            assert requests.get(f"{server.url}healthz", timeout=PATIENCE).text == "OK"
            opened.set()
        assert (busy.status_code, busy.headers["Retry-After"], "busy" in busy.text) == (503, "1", True)
        assert {answer.status_code for answer in waiting} == {explain("lrp", 0).status_code} == {200}
    finally:
        opened.set()
        server.stop()


def test_users_at_once_each_get_their_own_result(karate):
    server = gg.serve(karate, port=0, block=False)
    questions = [(index, method) for index in range(20) for method in ("lrp", "integrated_gradients")] * 2

    def explain(question):
        asked = {"index": question[0], "method": question[1], "wait": 60}
        return scores(requests.post(f"{server.url}api/explain", json=asked, timeout=PATIENCE).json())

    try:
        with ThreadPoolExecutor(20) as pool:
            answers = list(pool.map(explain, questions))
    finally:
        server.stop()
    for question, answer in zip(questions, answers, strict=True):
        assert answer == pytest.approx(karate.explain(*question).node_scores.tolist(), abs=1e-6)


def test_sigterm_answers_those_who_wait_and_ends_the_server(tmp_path):
    log, token = tmp_path / "log", "a-token-long-enough"
    server = launch("serve", "karate", "--port", 0, log=log, GLASSGRAPH_TOKEN=token, GLASSGRAPH_CACHE_MB="0")
    try:
        url = until(lambda: re.search(r"is at (\S+)\n", log.read_text()))[1]
        session = requests.Session()
        session.headers["Authorization"] = f"Bearer {token}"
        assert session.post(f"{url}api/explain", json={"index": 3, "method": "lrp"}).status_code == 200
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(session.post, f"{url}api/explain", json=ENDLESS | {"wait": 60})
            job = url + session.post(f"{url}api/explain", json=ENDLESS | {"wait": 0}).headers["Location"][1:]
            until(lambda: session.get(job).json()["fraction"] > 0.005)
            server.terminate()
        assert (waiting.result().status_code, "shut" in waiting.result().text) == (503, True)
        assert server.wait(PATIENCE) == 0
    finally:
        end(server)
    assert re.search(r"Ran 'lrp at 3' of 'karate' on \S+ in [\d.]+ s", log.read_text())
    assert token not in log.read_text()
