"""Whatever a browser sends to the page's callbacks ends in an answer or a refusal, never in a fault."""

import gzip
import json
import logging

import pytest
from callbacks import ROUTE, VALUES, calls

from glassgraph.app import create_app
from glassgraph.service.service import Service

JUNK = [None, True, -1, 7, 10**18, 10**400, 0.5, "", "x", "x" * 3000, [], [10**12] * 70, {}, {"x": {"y": []}}]


def spoiled(value, skip=()):
    """The value with each of its parts, in turn, replaced by each kind of junk."""
    yield from JUNK
    if isinstance(value, dict):
        for key in value.keys() - skip:
            yield from (value | {key: part} for part in spoiled(value[key], skip))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], part, *value[at + 1 :]] for part in spoiled(item, skip))


@pytest.fixture(scope="module")
def client():
    service = Service(["karate"])
    yield create_app(service).server.test_client()
    service.close()


def faults(caplog):
    return {repr(record.exc_info[1])[:200] for record in caplog.records if record.levelno >= logging.ERROR}


def test_the_requests_that_these_tests_spoil_are_valid(client, caplog):
    answers = [(body["output"], client.post(ROUTE, json=body)) for body in calls(client)]
    assert len(answers) > 50
    refused = [output for output, answer in answers if answer.status_code > 204 or "not valid" in answer.text]
    assert (refused, faults(caplog)) == ([], set())


def test_no_value_causes_a_fault(client, caplog):
    for body in {body["output"]: body for body in calls(client)}.values():
        for other in spoiled(body, skip={"output", "outputs", "changedPropIds", "id", "property"}):
            assert client.post(ROUTE, json=other).status_code < 500, other
            assert not faults(caplog), other


def test_nothing_around_the_values_causes_a_fault(client, caplog):
    for body in calls(client):
        if any(name in body["output"] for name in ("answer", "study-chart", "judged-modal", "study-file")):
            for other in spoiled(body, skip={"value"}):
                assert (
                    client.post(ROUTE, data=json.dumps(other), mimetype="application/json").status_code < 500
                )
                assert not faults(caplog), other


def test_a_refusal_names_the_field_and_leaves_the_value_out(client):
    body = next(body for body in calls(client) if body["output"] == "prediction.children")
    body["inputs"][0]["value"] = VALUES["painted"] | {"nodes": ["<secret>"]}
    answer = client.post(ROUTE, json=body)
    assert answer.status_code == 400
    assert answer.json["error"].startswith("The request's 'nodes' is not valid.")
    assert "secret" not in answer.text


def test_a_compressed_request_cannot_get_past_the_size_limit(client):
    body = gzip.compress(json.dumps(next(calls(client))).encode())
    answer = client.post(ROUTE, data=body, mimetype="application/json", headers={"Content-Encoding": "gzip"})
    assert (answer.status_code, answer.json) == (400, {"error": "Send the request uncompressed."})
