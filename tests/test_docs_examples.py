"""The manual's Python, TOML and commands run, in a folder with the files that they name."""

import re
import shlex
import shutil
from pathlib import Path
from unittest.mock import create_autospec

import networkx as nx
import pytest
import torch
import zoo
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GCN

import glassgraph as gg
from glassgraph import gallery
from glassgraph.cli import main
from glassgraph.explainers import METHODS
from glassgraph.graphs import sources
from glassgraph.web import server

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
# What would take minutes is cut short.
SHORTER = {
    r"(--count |count=)\d+": r"\g<1>2",
    r'"study": "scoreboard"': r'\g<0>, "settings": {"count": 2, "methods": "lrp"}',
    r"^glassgraph study \w+ scoreboard": r"\g<0> --methods lrp",
    r"^glassgraph train(?!.*--recipe)": r"\g<0> --epochs 1",
    r"Schedule\(\)": "Schedule(epochs=2)",
    "ADDRESS": "?index=CCO",
}


def blocks(page, language):
    found = re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGES[page])
    for pattern, shorter in SHORTER.items():
        found = [re.sub(pattern, shorter, block, flags=re.MULTILINE) for block in found]
    if any("cora" in block for block in found) and not sources.is_present("cora"):
        pytest.skip("Cora is not in GLASSGRAPH_DATA")
    return found


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    copies = {
        "molecules.csv": "examples/data/molecules.csv",
        "edges.csv": "examples/data/friendships.csv",
        "people.csv": "examples/data/people.csv",
        "my_case.py": "examples/own-code/club.py",
        "models.py": "examples/own-code/models.py",
        "weights.safetensors": "examples/own-code/weights.safetensors",
        "mine.conllu": "graphs/sentences.conllu",
    }
    for name, source in copies.items():
        shutil.copy(ROOT / source, tmp_path / name)
    (tmp_path / "mine.smi").write_text("CCO ethanol\n")
    nx.write_graphml(nx.path_graph(60), tmp_path / "network.graphml")
    monkeypatch.chdir(tmp_path)
    listen = server._listen
    monkeypatch.setattr(server, "_listen", lambda host, port: listen("127.0.0.1", 0))
    monkeypatch.setattr(server.Server, "run", lambda own: (own.start(), own.stop()))
    built_in = set(METHODS)
    yield
    for name in set(METHODS) - built_in:
        del METHODS[name]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in PAGES[page] and page not in ("api.md", "own-files.md")]
)
def test_the_python_runs(page):
    torch.manual_seed(0)
    names = {"gg": gg, "model": zoo.Plain(), "data": zoo.random_graph(), "case": gg.load("karate")}
    for example in blocks(page, "python"):
        exec(example, names)
    if "server" in names:
        names["server"].stop()


@pytest.mark.parametrize("page", [page for page in PAGES if re.search(r"(?m)^glassgraph ", PAGES[page])])
def test_the_commands_run(page, monkeypatch):
    # Recipes have tests of their own, and one example would replace a shipped bundle.
    monkeypatch.setattr(gallery, "retrain", retrain := create_autospec(gallery.retrain, return_value={}))
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    for words in (shlex.split(line, comments=True) for line in lines if line.startswith("glassgraph ")):
        with pytest.raises(SystemExit) as stopped:
            main(words[1:])
        assert stopped.value.code == 0, words
    assert all(call.args[0] in gallery.RECIPES for call in retrain.call_args_list)


def test_the_json_api_answers_its_examples():
    running, names = gg.serve(block=False), {}
    try:
        [example] = blocks("api.md", "python")
        exec(example.replace("http://localhost:8050", running.url.rstrip("/")), names)
        [(route, body)] = re.findall(r"curl localhost:8050/(\S+) --json '(.*)'", PAGES["api.md"])
        answer = names["requests"].post(running.url + route, data=body).json()
    finally:
        running.stop()
    assert names["report"]["study"] == "scoreboard"
    expected = gg.load("esol").explain("CCO", "lrp", rule="gamma").node_scores
    assert [node["score"] for node in answer["nodes"]] == pytest.approx(expected.tolist())


def test_the_case_files_open():
    [script], [description] = (
        blocks("own-files.md", "python"),
        re.findall(r"(?s)```toml\n(.*?)```", PAGES["own-files.md"]),
    )
    Path("case.py").write_text(script)
    Path("models.py").write_text(Path("models.py").read_text().replace("classes=4", "classes=2"))
    own = {}
    exec(Path("models.py").read_text(), own)
    torch.save((net := own["Net"]()).state_dict(), "checkpoint.pt")
    torch.save(graph := KarateClub()[0], "graph.pt")
    expected = net(graph)[3].exp().detach()
    torch.testing.assert_close(gg.load("case.py").probabilities(3), expected)

    Path("case.toml").write_text(description)
    Path("classes.txt").write_text("\n".join("abcdefg"))
    graph.x = torch.rand(graph.num_nodes, 1433)
    torch.save((net := GCN(1433, 16, 2, 7)).state_dict(), "gcn.pt")
    torch.save(graph, "cora.pt")
    torch.testing.assert_close(gg.load("case.toml").predict(3), net(graph.x, graph.edge_index)[3].detach())
