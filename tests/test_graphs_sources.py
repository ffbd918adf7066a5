import hashlib
import pickle
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from glassgraph import GlassgraphError
from glassgraph.graphs import sources
from glassgraph.graphs.citations import read_planetoid

CONTENT = b"a,b\n1,2\n"


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A loopback server that publishes the set "toy", with downloads allowed and no data folder."""
    site, requests = tmp_path / "site", []
    site.mkdir()
    (site / "toy.csv").write_bytes(CONTENT)

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            requests.append(self.path)

        def log_error(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/toy.csv"
    source = sources.Source("toy/toy.csv", hashlib.sha256(CONTENT).hexdigest(), address)
    monkeypatch.setattr(sources, "SOURCES", {"toy": [source]})
    monkeypatch.setenv("GLASSGRAPH_OFFLINE", "0")
    monkeypatch.setenv("GLASSGRAPH_DOWNLOADS", str(tmp_path / "downloads"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("GLASSGRAPH_DATA", raising=False)
    yield SimpleNamespace(file=site / "toy.csv", requests=requests)
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once_with_a_progress_bar(publisher, monkeypatch, capsys):
    assert not sources.is_present("toy")
    assert publisher.requests == []
    (path,) = sources.locate("toy")
    assert path.read_bytes() == CONTENT
    assert "100%" in capsys.readouterr().err
    assert sources.is_present("toy")
    assert sources.locate("toy") == [path]
    monkeypatch.setenv("GLASSGRAPH_OFFLINE", "1")
    assert sources.locate("toy") == [path]
    assert len(publisher.requests) == 1


def test_a_damaged_download_is_fetched_again(publisher):
    sources.locate("toy")[0].write_bytes(b"damaged")
    assert sources.locate("toy")[0].read_bytes() == CONTENT


def test_offline_forbids_the_download(publisher, monkeypatch):
    monkeypatch.setenv("GLASSGRAPH_OFFLINE", "1")
    with pytest.raises(GlassgraphError, match=r"'toy'.*GLASSGRAPH_OFFLINE.*GLASSGRAPH_DATA"):
        sources.locate("toy")
    assert publisher.requests == []


def test_the_data_folder_comes_first_and_is_only_read(publisher, tmp_path, monkeypatch):
    folder = tmp_path / "data"
    folder.mkdir()
    monkeypatch.setenv("GLASSGRAPH_DATA", str(folder))
    assert not sources.locate("toy")[0].is_relative_to(folder)
    assert list(folder.iterdir()) == []
    (folder / "toy").mkdir()
    (folder / "toy/toy.csv").write_bytes(CONTENT)
    assert sources.locate("toy") == [folder / "toy/toy.csv"]


def test_a_changed_file_at_the_publisher_is_refused_and_not_kept(publisher, tmp_path):
    publisher.file.write_bytes(b"something else")
    with pytest.raises(GlassgraphError, match="checksum"):
        sources.locate("toy")
    assert not [path for path in (tmp_path / "downloads").rglob("*") if path.is_file()]


def test_a_failed_download_names_the_remedy(publisher):
    publisher.file.unlink()
    with pytest.raises(GlassgraphError, match=r"could not be downloaded.*GLASSGRAPH_DATA"):
        sources.locate("toy")


def test_planetoid_pickles_are_checked_before_they_are_loaded(tmp_path, monkeypatch):
    for source in sources.SOURCES["cora"]:
        (tmp_path / source.file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / source.file).write_bytes(pickle.dumps([1, 2]))
    monkeypatch.setenv("GLASSGRAPH_DATA", str(tmp_path))
    monkeypatch.setattr(pickle, "load", lambda *args, **kwargs: pytest.fail("a pickle was loaded"))
    with pytest.raises(GlassgraphError, match=r"ind\.cora\.allx is not the published file"):
        read_planetoid("cora")
