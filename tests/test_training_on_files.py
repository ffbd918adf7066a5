"""From a data file to a trained bundle, by the command and by an upload."""

import base64
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import glassgraph as gg
from glassgraph import bundle
from glassgraph.cli import main
from glassgraph.graphs.file import File
from glassgraph.graphs.molecules import skeleton
from glassgraph.graphs.readers import read, read_files
from glassgraph.intake.choices import MODEL_TITLES, Choices
from glassgraph.intake.defaults import train_default
from glassgraph.intake.preparation import prepare
from glassgraph.models.training import Schedule, train
from glassgraph.service.cases import OpenCases
from glassgraph.service.service import Service
from glassgraph.service.uploads import Uploads

DATA = Path(__file__).parents[1] / "examples/data"
PEOPLE = pd.read_csv(DATA / "people.csv")


@pytest.fixture
def run(capsys):
    def run(*words):
        with pytest.raises(SystemExit) as stopped:
            main(["train", *map(str, words)])
        return stopped.value.code, *capsys.readouterr()

    return run


def with_nodes(table):
    return read_files([File.at(DATA / "friendships.csv")], File("n.csv", table.to_csv(index=False).encode()))


def printed(out, measure):
    return [float(word) for word in next(line for line in out.splitlines() if measure in line).split()[1:]]


def test_the_printed_accuracy_is_the_saved_models_on_nodes_that_it_never_saw(run, tmp_path):
    words = DATA / "friendships.csv", "--nodes", DATA / "people.csv", "--target", "Sport", "--out", tmp_path
    status, out, err = run(*words)
    case = gg.load(tmp_path)
    seen, val, test = (case.indices(split) for split in ("train", "val", "test"))
    assert sorted(seen + val + test) == PEOPLE["sport"].dropna().index.tolist()
    answers = np.array(case.class_names)[case.predict_many(test).argmax(1)]
    truth = PEOPLE["sport"][test]
    figures = [(answers == truth).mean(), (truth == PEOPLE["sport"][seen].mode()[0]).mean()]
    assert (status, err, printed(out, "accuracy")) == (0, "", pytest.approx(figures, abs=1e-3))
    assert figures[0] > 0.8
    assert run(*words)[0::2] == (
        2,
        f"Error: {tmp_path} already holds a bundle. Choose another folder, or overwrite it.\n",
    )
    assert run(*words, "--overwrite", "--epochs", 1)[0] == 0


def test_molecules_train_in_their_own_unit_and_take_new_smiles(run, tmp_path):
    status, out, _ = run(DATA / "molecules.csv", "--target", "logP", "--out", tmp_path, "--epochs", 60)
    case, values = gg.load(tmp_path), pd.read_csv(DATA / "molecules.csv")["logP"].to_numpy()
    seen, test = case.indices("train"), case.indices("test")
    errors = case.predict_many(test)[:, 0].numpy() - values[test], values[seen].mean() - values[test]
    own, trivial = (np.sqrt(np.mean(error**2)) for error in errors)
    assert (status, printed(out, "RMSE")) == (0, pytest.approx([own, trivial], rel=1e-3))
    assert own < trivial / 3
    assert case.predict("CCCc1ccc(CC)cc1").item() > case.predict("OCC(O)CCN").item() + 2


def test_a_target_of_noise_gets_a_warning_that_stays_with_the_bundle(run, tmp_path):
    PEOPLE.assign(luck=np.random.default_rng(0).normal(size=150)).to_csv(tmp_path / "n.csv")
    status, _, err = run(
        DATA / "friendships.csv", "--nodes", tmp_path / "n.csv", "--target", "luck", "--out", tmp_path / "b"
    )
    assert (status, err.startswith("Warning: The model")) == (0, True)
    assert err.removeprefix("Warning: ").strip() in gg.load(tmp_path / "b").description


@pytest.mark.parametrize("model", MODEL_TITLES)
@pytest.mark.parametrize("level", ["node", "link", "graph"])
def test_every_default_is_saved_opened_and_explained(tmp_path, model, level):
    contents = read(DATA / "molecules.csv") if level == "graph" else with_nodes(PEOPLE)
    goal = {"node": {"target": "hours indoors"}, "link": {"task": "links"}, "graph": {"target": "logP"}}[
        level
    ]
    bundle.save(train_default(contents, Choices(**goal, model=model, epochs=1), "mine").bundle, tmp_path)
    case = gg.load(tmp_path)
    found = case.explain(case.default_index, "lrp")
    edges = 0 if found.edge_feature_scores is None else found.edge_feature_scores.sum()
    assert float(found.node_scores.sum() + edges + found.absorbed) == pytest.approx(found.output, abs=1e-3)
    assert case.default_index in case.indices("test")


@pytest.mark.parametrize("model", ["gcn", "sage", "gin"])
def test_training_on_a_sparse_matrix_gives_the_weights_that_the_edges_would(model):
    looped = (DATA / "friendships.csv").read_bytes() + b"".join(b"P%03d,P%03d\n" % (n, n) for n in range(50))
    contents = read_files([File("e.csv", looped), File.at(DATA / "people.csv")])
    made = train_default(contents, Choices("sport", model=model, directed=True, epochs=5), "mine").bundle
    schedule = Schedule(epochs=5, learning_rate=5e-3)
    plain = train(made.card.architecture.build, made.graphs, made.card.task, schedule)
    inputs = made.graphs.data.x, made.graphs.data.edge_index
    torch.testing.assert_close(made.model(*inputs), plain(*inputs), atol=2e-3, rtol=0)


def test_the_target_ids_and_names_never_become_features():
    extra = {
        "Full Name": ["Ann", "Bob", "Cy"] * 50,
        "userId": np.arange(150) * 7 % 11,
        "position": np.arange(150),
        "code": PEOPLE["sport"].map({"rowing": 3, "chess": 8, "running": 5}),
        "remark": [f"remark {n}" for n in range(150)],
        "age": [None, 20, 40] * 50,
    }
    prepared = prepare(with_nodes(PEOPLE.assign(**extra)), Choices("sport", ignore=("hours on water",)))[0]
    districts = [f"district is {name}" for name in ("harbour", "hills", "old town")]
    assert prepared.graphs.feature_names == [
        "hours indoors (z-score)",
        *districts,
        "age (z-score)",
        "age is missing",
    ]
    assert prepared.graphs.data.x[:3, -2:].tolist() == [[0, 1], [-1, 0], [1, 0]]
    assert prepared.graphs.data.x[:, 1].tolist() == (PEOPLE["district"] == "harbour").tolist()
    assert all(repr(name) in " ".join(prepared.notes) for name in extra if name != "age")


def test_with_no_features_the_structure_alone_finds_communities():
    trained = train_default(with_nodes(PEOPLE[["id", "sport"]]), Choices("sport"), "bare")
    assert trained.quality.warning is None
    assert trained.quality.measures["accuracy"][0] > 0.65


def test_held_out_links_are_not_in_the_graph_and_are_ranked_as_reported():
    trained = train_default(with_nodes(PEOPLE), Choices(task="links"), "links")
    case = trained.bundle.to_case()
    test, edges = case.indices("test"), set(map(tuple, case.data.edge_index.T.tolist()))
    assert not edges & {*test, *(pair[::-1] for pair in test)}
    expected = roc_auc_score([case.label(pair) for pair in test], case.predict_many(test)[:, 0])
    assert trained.quality.measures["AUROC"] == (pytest.approx(expected, abs=2e-3), 0.5)


def test_a_molecule_written_twice_never_spans_two_splits():
    rows = [f"{smiles},{n}.5" for n in range(1, 21) for smiles in ("O" + "C" * n, "C" * n + "O")]
    graphs = prepare(read_files([File("m.csv", "\n".join(["smiles,v", *rows]).encode())]), Choices("v"))[
        0
    ].graphs
    parts = [{skeleton(graphs.data[position].smiles) for position in part} for part in graphs.splits.values()]
    assert [len(part) for part in parts] == [14, 3, 3]


def test_the_files_own_split_is_kept_and_is_no_feature():
    table = PEOPLE.fillna("chess").assign(set=["Train"] * 100 + ["test"] * 50)
    graphs = prepare(with_nodes(table), Choices("sport"))[0].graphs
    assert graphs.data.test_mask.tolist() == [False] * 100 + [True] * 50
    assert (graphs.data.train_mask ^ graphs.data.val_mask).equal(~graphs.data.test_mask)
    assert not any(name.startswith("set") for name in graphs.feature_names)


def test_direction_and_weights_are_the_users_choice():
    edges = "source,target,weight\n" + "".join(f"{n},{n + 1},{n % 2}\n" for n in range(11))
    nodes = "id,team\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(12))
    contents = read_files([File("e.csv", edges.encode()), File("nodes.csv", nodes.encode())])
    assert prepare(contents, Choices("team"))[0].graphs.data.num_edges == 22
    data = prepare(contents, Choices("team", model="graph_network", directed=True))[0].graphs.data
    assert data.edge_index.equal(torch.stack([torch.arange(11), torch.arange(1, 12)]))
    assert data.edge_attr[:, 0].tolist() == [n % 2 for n in range(11)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("molecules.csv", r"--target. molecules.csv has 'logP' (numbers"),
        ("molecules.csv --target lgP", "Did you mean 'logP'"),
        ("molecules.csv --target smiles", "too many for classes"),
        ("molecules.csv --task links", "takes one graph"),
        ("friendships.csv --nodes people.csv --target sport --task regression", "does not hold numbers"),
        ("people.csv --target sport", "needs its edges"),
        ("absent.csv", "absent.csv cannot be read"),
        ("", "Give a data file"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(run, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(DATA)
    status, _, err = run(*words.split(), "--out", tmp_path / "out")
    assert (status, len(err.splitlines()), cause in err, [*tmp_path.iterdir()]) == (2, 1, True, [])


def sent(path):
    return ["data:text/csv;base64," + base64.b64encode(path.read_bytes()).decode()]


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSGRAPH_HOME", str(tmp_path / "home"))
    services = []

    def start():
        services.append(Service())
        return Uploads(services[-1])

    yield start
    for service in services:
        service.close()


def test_an_uploads_name_is_never_a_path_and_its_bundle_outlives_the_server(start, tmp_path):
    uploads = start()
    preview = uploads.read(["../../outside.csv"], sent(DATA / "molecules.csv")).result()
    name = uploads.train(preview.ticket, target=preview.target, epochs=1).result().case
    folder = tmp_path / "home/bundles" / name
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {folder}

    listing, private = OpenCases(), OpenCases(["karate"])
    assert (listing.offers[name].title, list(private.offers)) == ("logP in ../../outside.csv", ["karate"])
    assert len(private.open(name).data) == 200
    for path in (str(folder), f"../bundles/{name}", str(DATA.parent / "own-code/club.py")):
        with pytest.raises(gg.GlassgraphError, match="Unknown case"):
            listing.open(path)
    shutil.rmtree(folder)
    assert name not in listing.offers


def test_uploads_are_refused_when_large_stale_or_turned_off(start, tmp_path, monkeypatch):
    (tmp_path / "large.csv").write_bytes(b"0" * (2**20 + 1))
    monkeypatch.setenv("GLASSGRAPH_UPLOAD_MB", "1")
    with pytest.raises(gg.GlassgraphError, match="at most 1 MB"):
        start().read(["large.csv"], sent(tmp_path / "large.csv"))
    with pytest.raises(gg.GlassgraphError, match="Upload it again"):
        start().train("another ticket")
    monkeypatch.setenv("GLASSGRAPH_READ_ONLY", "1")
    with pytest.raises(gg.GlassgraphError, match="read-only"):
        start().read(["m.csv"], sent(DATA / "molecules.csv"))
