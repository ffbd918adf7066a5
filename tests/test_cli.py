import csv
import io
import json
import socket
import subprocess
import sys
from pathlib import Path
from signal import SIGINT
from urllib.request import urlopen

import pytest

import glassgraph as gg
from glassgraph.cli import main


@pytest.fixture
def run(capsys):
    def run(*words):
        with pytest.raises(SystemExit) as stopped:
            main(words)
        return stopped.value.code, *capsys.readouterr()

    return run


def test_help_does_not_import_torch(tmp_path):
    command = [sys.executable, "-X", "importtime", "-c", "from glassgraph.cli import main; main()", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert "explain" in done.stdout
    assert "typer" in done.stderr
    assert "torch" not in done.stderr


def test_explain_prints_what_the_api_returns(run):
    case = gg.load("topics")
    expected = case.explain(7, "lrp", target=2, versus=1, rule="gamma", gamma=0.5)
    words = [
        "--method",
        "lrp",
        "--target",
        case.class_names[2],
        "--versus",
        "1",
        "--rule",
        "gamma",
        "--gamma=0.5",
    ]
    status, out, _ = run("explain", "topics", "7", *words)
    printed = json.loads(out)
    assert (status, printed["target"], printed["versus"], printed["settings"]["gamma"]) == (0, 2, 1, 0.5)
    assert printed["output"] == pytest.approx(expected.output)
    assert [node["node"] for node in printed["nodes"]] == expected.nodes.tolist()
    assert [node["score"] for node in printed["nodes"]] == pytest.approx(
        expected.node_scores.tolist(), abs=1e-6
    )
    assert [edge["score"] for edge in printed["edges"]] == pytest.approx(
        expected.edge_scores.tolist(), abs=1e-6
    )
    assert [edge["source"] for edge in printed["edges"]] == case.data.edge_index[0, expected.edges].tolist()


def test_a_molecules_csv_adds_up_to_its_output(run):
    expected = gg.load("esol").explain("CC(=O)O", "lrp")
    rows = list(
        csv.DictReader(
            io.StringIO(run("explain", "esol", "CC(=O)O", "--method", "lrp", "--format", "csv")[1])
        )
    )
    assert [row["name"] for row in rows if row["kind"] == "node"] == ["C", "C", "O", "O"]
    inputs = sum(float(row["score"]) for row in rows if row["kind"].endswith("feature"))
    assert inputs + expected.absorbed == pytest.approx(expected.output, abs=1e-4)


def test_a_heterogeneous_graph_is_numbered_within_its_types(run):
    data = gg.load("dishes").data
    printed = json.loads(run("explain", "dishes", "dish,3")[1])
    assert {node["type"] for node in printed["nodes"]} == set(data.node_types)
    assert printed["edges"]
    for edge in printed["edges"]:
        columns = data[tuple(edge["type"].split("__"))].edge_index
        assert columns[:, edge["edge"]].tolist() == [edge["source"], edge["target"]]


def test_check_lists_every_method_with_its_reason(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    status, out, _ = run("check", "karate")
    lines = {line.split()[0]: line.split(maxsplit=1)[1].strip() for line in out.splitlines()[1:]}
    assert status == 0
    for method, reason in gg.load("karate").methods().items():
        assert lines[method] == "yes" if reason is None else reason in lines[method]


def test_train_writes_a_bundle_that_opens(run, tmp_path):
    status, out, _ = run("train", "--recipe", "karate", "--out", str(tmp_path / "club"))
    assert (status, "test_accuracy" in out) == (0, True)
    assert json.loads(run("explain", str(tmp_path / "club"), "0")[1])["case"] == "karate"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("explain korate 0", "Unknown case 'korate'"),
        ("explain karate 34", "34"),
        ("explain karate -1", "-1"),
        ("explain karate nobody", "'nobody'"),
        ("explain karate 1,2", "1, 2"),
        ("explain karate 0 --method lpr", "Unknown method 'lpr'"),
        ("explain karate 0 --method attention", "attention"),
        ("explain karate 0 --method lrp --rules gamma", "'rules'"),
        ("explain karate 0 --method lrp --rule delta", "'delta'"),
        ("explain karate 0 --method lrp --rule", "'--rule'"),
        ("explain karate 0 --target 9", "Unknown class '9'"),
        ("explain esol C1CC", "not a valid SMILES"),
        ("check korate", "Unknown case"),
        ("serve korate", "Unknown case"),
        ("serve karate --port 70000", "70000"),
        ("train --recipe korate", "Unknown recipe"),
    ],
)
def test_bad_input_exits_2_with_one_message(run, words, cause):
    status, out, err = run(*words.split())
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err


def test_a_port_in_use_is_one_message(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = run("serve", "karate", "--port", str(taken.getsockname()[1]))
    assert (status, "Cannot listen" in err) == (2, True)


def test_python_app_py_serves_on_loopback():
    command = [sys.executable, "app.py", "--port", "0"]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            with urlopen(url + "healthz") as response:
                assert response.read() == b"OK"
        finally:
            server.send_signal(SIGINT)
    assert server.returncode == 0
