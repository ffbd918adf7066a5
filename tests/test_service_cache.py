import os
import secrets
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from deployment import PATIENCE, save_karate

from glassgraph import bundle
from glassgraph.app import create_app
from glassgraph.service import cache
from glassgraph.service.cache import ResultCache
from glassgraph.service.results import Ask
from glassgraph.service.sealing import pack
from glassgraph.service.service import Service
from glassgraph.service.stores import FileStore

MEGABYTE = 2**20


def restarted(folder, most_bytes=MEGABYTE):
    return ResultCache(FileStore(folder, most_bytes))


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSGRAPH_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def test_memory_drops_the_least_recently_used_results(monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3500)
    results = ResultCache()
    for key in "abcadae":
        results.fetch(key, lambda: bytes(1000))
    assert [key for key in "abcde" if results.has(key)] == list("ade")


def test_simultaneous_requests_are_computed_once():
    results, runs, together = ResultCache(), [], threading.Barrier(6)

    def compute():
        runs.append(threading.Event().wait(0.1))
        return "result"

    def ask(_):
        together.wait(PATIENCE)
        return results.fetch("key", compute)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ask, range(6))) == ["result"] * 6
    assert len(runs) == 1


def test_tensors_come_back_equal_and_a_slice_leaves_the_rest_behind(tmp_path):
    large = torch.arange(100_000.0)
    tensors = [large[5:8], large[:6].view(2, 3).T, large[7], large[:0], large[:3].bfloat16(), large[:3] > 0]
    tensors += [torch.eye(3).to_sparse(), torch.zeros(3, 0, dtype=torch.long), large[:1].expand(3)]
    restarted(tmp_path, 100 * MEGABYTE).fetch("key", lambda: tensors)
    torch.testing.assert_close(restarted(tmp_path).fetch("key", pytest.fail), tensors, rtol=0, atol=0)
    assert len(pack(large[5:8])) < 1000


def test_reading_a_sparse_result_leaves_nothing_behind():
    results = ResultCache()
    results.fetch("key", lambda: torch.eye(3).to_sparse())
    read = weakref.ref(results.fetch("key", pytest.fail))
    assert read() is None


def test_the_files_stay_within_their_bound_and_what_is_used_stays(tmp_path):
    (tmp_path / "notes.txt").write_text("not the cache's")
    store = FileStore(tmp_path, MEGABYTE)
    store.set("favourite", b"kept")
    for number in range(100):
        assert store.set(str(number), bytes(50_000))
        os.utime(store._get_filename(str(number)), (number, number))
        assert store.get("favourite") == b"kept"
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= MEGABYTE
    assert [store.has(key) for key in ("0", "90", "99")] == [False, True, True]
    assert (tmp_path / "notes.txt").exists()
    assert not store.set("huge", bytes(MEGABYTE))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content, other: b"",
        lambda content, other: content[:-9],
        lambda content, other: content.replace(b"right", b"wrong"),
        lambda content, other: other,
    ],
    ids=["emptied", "cut short", "altered but still a pickle", "another key's"],
)
def test_a_damaged_entry_is_computed_again_and_mended(tmp_path, damage):
    store = FileStore(tmp_path, MEGABYTE)
    for key, value in {"key": "right", "other": "wrong"}.items():
        ResultCache(store).fetch(key, lambda value=value: value)
    entry, other = (Path(store._get_filename(key)) for key in ("key", "other"))
    entry.write_bytes(damage(entry.read_bytes(), other.read_bytes()))
    assert not restarted(tmp_path).has("key")
    assert restarted(tmp_path).fetch("key", lambda: "right") == "right"
    assert restarted(tmp_path).fetch("key", pytest.fail) == "right"


def test_on_a_full_disk_results_still_come_and_the_cache_gives_room_back(tmp_path, caplog, monkeypatch):
    if not Path("/dev/full").exists():
        pytest.skip("this system has no /dev/full")
    store = FileStore(tmp_path, MEGABYTE)
    for number in range(8):
        store.set(str(number), bytes(10_000))
    monkeypatch.setattr(secrets, "randbits", lambda _: 0)
    (tmp_path / ".saving-0").symlink_to("/dev/full")
    results = ResultCache(store)
    assert results.fetch("key", lambda: "right") == results.fetch("key", pytest.fail) == "right"
    assert "No space left" in caplog.text
    assert [len(path.name) for path in tmp_path.iterdir()] == [64] * 4


def test_a_home_that_cannot_be_written_leaves_a_working_server(home, caplog):
    home.write_text("a file in the folder's place")
    assert create_app(["karate"]).server.test_client().post("/api/explain", json={}).status_code == 200
    assert "in memory only" in caplog.text


def test_results_outlive_the_server_but_not_the_weights(home):
    folder = home / "bundles" / "karate"

    def scores(client):
        answer = client.post("/api/explain", json={"index": 5, "method": "lrp"}).json
        return [node["score"] for node in answer["nodes"]]

    def is_cached():
        service = Service([str(folder)], deployed=True)
        return service.results.has(Ask.of(service.subject({"index": 5}), "lrp"))

    first = save_karate(folder).explain(5, "lrp").node_scores.tolist()
    client = create_app([str(folder)]).server.test_client()
    assert scores(client) == pytest.approx(first)
    assert is_cached()
    second = save_karate(folder, scale=0.5).explain(5, "lrp").node_scores.tolist()
    assert second != pytest.approx(first)
    assert not is_cached()
    assert scores(client) == pytest.approx(second)
    assert bundle.read(folder).card.name == "karate"
