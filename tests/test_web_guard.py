"""Other addresses are only ever claimed to Flask's test client. Nothing here listens."""

import re

import pytest

import glassgraph as gg
from glassgraph.app import create_app
from glassgraph.settings import Settings, read_settings
from glassgraph.web.server import token_for

TOKEN = "a token, long enough"
BEARER = {"Authorization": "Bearer a-token-long-enough"}
ELSEWHERE = {"REMOTE_ADDR": "192.0.2.7"}


@pytest.fixture(scope="module")
def karate():
    return gg.load("karate")


@pytest.fixture
def serve(karate, monkeypatch):
    def client(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"GLASSGRAPH_{name.upper()}", value)
        return create_app([karate]).server.test_client()

    return client


@pytest.mark.parametrize(
    ("address", "settings", "needed"),
    [
        ("127.0.0.1", {}, False),
        ("::1", {}, False),
        ("0.0.0.0", {}, True),
        ("::", {}, True),
        ("192.0.2.7", {}, True),
        ("0.0.0.0", {"read_only": True}, True),
        ("127.0.0.1", {"hosts": "lab.example"}, True),
    ],
)
def test_a_server_that_others_can_reach_makes_up_a_token(address, settings, needed):
    tokens = {token_for(address, Settings(**settings)) for _ in range(2)}
    assert [len(token) for token in tokens] == [32, 32] if needed else tokens == {None}
    assert token_for(address, Settings(**settings, token=TOKEN)) == TOKEN


def test_with_no_token_only_this_machine_is_answered(serve):
    client = serve()
    for host in ["localhost", "localhost:8050", "127.0.0.1:1", "[::1]:8050"]:
        assert client.get("/api/cases", headers={"Host": host}).status_code == 200
    for host in ["lab.example", "localhost.lab.example", "127.0.0.1.lab.example:8050", "[::1", ""]:
        assert client.get("/api/cases", headers={"Host": host}).status_code in (400, 403)
    assert client.get("/", environ_base=ELSEWHERE).status_code == 403
    assert "GLASSGRAPH_TOKEN" in client.get("/", headers={"X-Forwarded-For": "192.0.2.7"}).json["error"]


def test_other_sites_may_link_to_the_page_and_no_more(serve):
    client = serve()

    def status(origin):
        return client.post("/api/predict", json={}, headers={"Origin": origin}).status_code

    assert status("http://localhost") == 200
    assert {status(o) for o in ["http://other.example", "http://localhost:9", "null", ""]} == {403}
    foreign = {"Sec-Fetch-Site": "cross-site"}
    assert client.get("/?case=karate", headers=foreign).status_code == 200
    assert client.get("/api/cases/karate", headers=foreign).status_code == 403


def test_the_token_guards_every_route_but_health(serve):
    client = serve(token=TOKEN)
    rules = list(client.application.url_map.iter_rules())
    assert len(rules) > 12
    for rule in rules:
        for verb in rule.methods:
            answer = client.open(re.sub("<.*?>", "x", rule.rule), method=verb, environ_base=ELSEWHERE)
            assert answer.status_code == 401, (verb, rule)
    assert client.get("/healthz", headers={"Host": "any.example"}, environ_base=ELSEWHERE).text == "OK"
    assert client.get("/healthz/../api/cases").status_code == 401


def test_a_bearer_is_let_in_only_with_the_very_token(serve):
    client = serve(token="a-token-long-enough")
    assert client.get("/api/cases", headers=BEARER, environ_base=ELSEWHERE).status_code == 200
    for wrong in ["Bearer a-token-long-enoug", "Bearer ", "Bearer é", "Basic YTpi", "a-token-long-enough"]:
        assert client.get("/api/cases", headers={"Authorization": wrong}).status_code == 401


def test_a_token_that_ends_in_padding_or_holds_signs_works_as_a_bearer(serve):
    for token in ["dGhpcyBpcyBhIHRva2VuIQ==", "signs=inside,the token"]:
        answer = serve(token=token).get("/api/cases", headers={"Authorization": f"Bearer {token}"})
        assert answer.status_code == 200


def test_the_token_moves_from_the_address_to_a_cookie_and_the_view_is_kept(serve):
    client = serve(token=TOKEN)
    asked = client.get("/", query_string={"index": '"><b>', "token": "wrong"})
    assert asked.status_code == 401
    assert 'name="index" value="&quot;&gt;&lt;b&gt;"' in asked.text
    opened = client.get("/", query_string={"case": "karate", "token": TOKEN, "methods": "lrp,cam"})
    assert opened.location == "/?case=karate&methods=lrp,cam"
    assert {"HttpOnly", "SameSite=Lax"} <= set(opened.headers["Set-Cookie"].split("; "))
    assert client.get("/api/cases").status_code == 200
    assert client.post("/api/predict", json={}, headers={"Origin": "http://localhost:9"}).status_code == 403
    assert client.get("/assets/style.css").cache_control.private


def test_behind_a_proxy_only_the_listed_names_are_answered(serve):
    client = serve(token="a-token-long-enough", hosts="Lab.example, lab.example:8443", prefix="tools/gg")

    def status(**headers):
        return client.post("/tools/gg/api/predict", json={}, headers=BEARER | headers).status_code

    assert status(Host="lab.example", Origin="https://lab.example") == 200
    assert status(Host="127.0.0.1:8050", Origin="https://lab.example:8443") == 200
    assert status(Host="lab.example", Origin="https://lab.example:9") == 403
    assert status(Host="other.example") == 403
    page = client.get("/tools/gg/", headers=BEARER).text
    links = re.findall('(?:src|href)="(.*?)"', page)
    assert len(links) > 10
    assert all(link.startswith("/tools/gg/") for link in links)
    assert client.get("/tools/gg/healthz").text == client.get("/healthz").text == "OK"
    assert client.get("/api/cases", headers=BEARER).status_code == 404


def test_a_fault_shows_no_traceback_even_if_the_environment_asks_for_debugging(serve, monkeypatch, caplog):
    monkeypatch.setenv("FLASK_DEBUG", "1")
    monkeypatch.setenv("DASH_DEBUG", "true")
    monkeypatch.setattr(gg.Case, "probabilities", lambda *_: {}["/private/path"])
    answer = serve().post("/api/predict", json={})
    assert answer.status_code == 500
    assert answer.json == {"error": "This failed unexpectedly (KeyError). The server's log has the details."}
    assert "/private/path" in caplog.text
    assert "default-src 'self'; script-src 'self' 'sha256-" in answer.headers["Content-Security-Policy"]


def test_an_oversized_request_is_refused(serve):
    client = serve(read_only="1")
    for path, size in {"/_dash-update-component": 5 * 2**20, "/api/predict": 2**17}.items():
        answer = client.post(path, json={"index": "x" * size})
        assert (answer.status_code, "bytes allowed" in answer.json["error"]) == (413, True)


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("TOKEN", "hunter2", False),
        ("REDIS_URL", "http://:hunter2@localhost", False),
        ("HOSTS", "https://lab.example", True),
        ("PREFIX", "/a/../b", True),
        ("QUEUE_LIMIT", "0", True),
    ],
)
def test_a_wrong_setting_is_named_and_a_secret_one_is_not_repeated(monkeypatch, name, value, shown):
    monkeypatch.setenv(f"GLASSGRAPH_{name}", value)
    with pytest.raises(gg.GlassgraphError, match=f"GLASSGRAPH_{name}") as caught:
        read_settings()
    assert (value in str(caught.value)) == shown
