import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch_geometric.data import Data, HeteroData

from glassgraph import GlassgraphError, bundle, load
from glassgraph.bundle import Bundle, Card
from glassgraph.graphs import storage
from glassgraph.graphs.dishes import generate_dishes
from glassgraph.graphs.graph_set import GraphSet
from glassgraph.graphs.molecules import featurize
from glassgraph.graphs.topics import generate_topics
from glassgraph.models.architectures import Architecture


def molecule_bundle(seed=0):
    torch.manual_seed(seed)
    architecture = Architecture(
        name="graph_network", arguments={"features": 47, "edge_features": 6, "outputs": 1}
    )
    card = Card(name="mine", task="graph_regression", architecture=architecture, default_index="CCO")
    molecules = [featurize(smiles).update({"name": f"№ {smiles}"}) for smiles in ("C", "CCO", "c1ccccc1")]
    graphs = GraphSet(molecules, unit="kJ", splits={"test": [2]}, featurizer="atoms_and_bonds")
    return Bundle(card, architecture.build().eval(), graphs)


@pytest.fixture
def folder(tmp_path):
    bundle.save(molecule_bundle(), tmp_path / "case")
    return tmp_path / "case"


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def assert_same(one, other):
    if isinstance(one, torch.Tensor):
        torch.testing.assert_close(one, other, rtol=0, atol=0, equal_nan=True)
    elif hasattr(one, "to_dict"):
        assert type(one) is type(other)
        assert_same(one.to_dict(), other.to_dict())
    elif isinstance(one, dict):
        assert one.keys() == other.keys()
        assert_same([one[key] for key in one], [other[key] for key in one])
    elif isinstance(one, list):
        for a, b in zip(one, other, strict=True):
            assert_same(a, b)
    else:
        assert one == other


def test_a_bundle_comes_back_as_it_was_saved_with_no_pickle(folder, monkeypatch):
    saved = molecule_bundle()
    for loader in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, loader, None)
    before = torch.get_rng_state()
    opened = bundle.read(folder)
    assert torch.get_rng_state().equal(before)
    assert opened.card == saved.card
    assert_same(vars(opened.graphs), vars(saved.graphs))
    assert_same(dict(opened.model.state_dict()), dict(saved.model.state_dict()))
    assert sorted(path.suffix for path in folder.iterdir()) == [".json", ".safetensors", ".safetensors"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: generate_topics(60).data,
        lambda: HeteroData(generate_dishes(40).data.to_dict(), title="an attribute of the whole graph"),
        lambda: [Data(x=torch.ones(2, 1), y=torch.tensor(1)), Data(num_nodes=3, y=torch.tensor([torch.nan]))],
        lambda: [featurize("C")],
    ],
    ids=["graph", "heterogeneous", "unlike graphs", "no edges"],
)
def test_graphs_are_stored_exactly(make):
    graphs = make()
    assert_same(storage.from_bytes(storage.to_bytes(graphs)), graphs)


def test_an_attribute_that_needs_a_pickle_is_refused():
    with pytest.raises(GlassgraphError, match="'origin'"):
        storage.to_bytes(Data(origin=object()))


def test_a_named_set_is_not_copied(tmp_path):
    saved = molecule_bundle()
    bundle.save(replace(saved, card=saved.card.model_copy(update={"data_set": "solubility"})), tmp_path)
    assert not list(tmp_path.glob("data-*"))
    assert "c1ccccc1" not in (tmp_path / "manifest.json").read_text()


def test_nothing_is_overwritten_unasked(folder):
    other = molecule_bundle(seed=1)
    with pytest.raises(GlassgraphError, match="already holds a bundle"):
        bundle.save(other, folder)
    (folder / "notes.txt").write_text("mine")
    bundle.save(other, folder, overwrite=True)
    assert bundle.read(folder).model.head.weight.equal(other.model.head.weight)
    assert len(list(folder.glob("weights-*"))) == 1
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_only_a_bundle_is_ever_overwritten(tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    for destination in (tmp_path, tmp_path / name):
        with pytest.raises(GlassgraphError, match="is not a bundle"):
            bundle.save(molecule_bundle(), destination, overwrite=True)
    assert (tmp_path / name).read_text() == '{"mine": 1}'


@pytest.mark.parametrize("renames", [0, 1, 2])
@pytest.mark.parametrize("replacing", [True, False])
def test_a_killed_save_leaves_what_was_there(folder, monkeypatch, renames, replacing):
    if not replacing:
        shutil.rmtree(folder)
    old, new = molecule_bundle(), molecule_bundle(seed=1)
    rename, allowed = Path.replace, iter(range(renames))

    def rename_until_killed(path, target):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", rename_until_killed)
        bundle.save(new, folder, overwrite=True)
    if replacing:
        assert bundle.read(folder).model.head.weight.equal(old.model.head.weight)
    else:
        assert not (folder / "manifest.json").exists()
    bundle.save(new, folder, overwrite=replacing)
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize("pattern", ["manifest.json", "weights-*", "data-*"])
def test_a_truncated_file_is_named(folder, pattern):
    (path,) = folder.glob(pattern)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(GlassgraphError, match=f"is damaged: {path.name}"):
        bundle.read(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.update(version=2, task="something new"), "newer release"),
        (lambda m: m.pop("task"), "damaged.*at task"),
        (lambda m: m.update(references=[]), "damaged.*at references"),
        (lambda m: m.update(weights_sha256="../weights"), "damaged.*at weights_sha256"),
        (lambda m: m.update(weights_sha256="0" * 64), "damaged.*cannot be read"),
        (lambda m: m.update(data=None), "damaged.*neither data"),
        (lambda m: m.update(data_set="corra"), "Unknown data set"),
        (lambda m: m["architecture"].update(name="mine"), "Unknown architecture"),
        (lambda m: m["architecture"]["arguments"].update(blocks=4), "damaged.*Missing key"),
        (lambda m: m["architecture"]["arguments"].update(colour=4), "damaged.*colour"),
        (lambda m: m["references"][0].update(outputs=[[9.0]]), "damaged.*no longer gives the outputs"),
    ],
)
def test_a_wrong_manifest_is_named(folder, change, cause):
    edit_manifest(folder, change)
    with pytest.raises(GlassgraphError, match=cause):
        bundle.read(folder)


def test_a_folder_with_no_manifest_is_not_a_bundle(tmp_path):
    with pytest.raises(GlassgraphError, match="is not a bundle"):
        bundle.read(tmp_path)


def test_a_bundle_that_lost_its_manifest_is_damaged(folder):
    (folder / "manifest.json").unlink()
    with pytest.raises(GlassgraphError, match=r"is damaged: manifest\.json is missing"):
        load(folder)


# Every later release must pass this with these same files: never save them again.
@pytest.mark.parametrize(
    ("name", "index", "outputs", "label"),
    [
        ("nodes-gcn", 8, [-6.4935, 4.2667], 1),
        ("nodes-gat", 0, [2.8138], 0.0),
        ("nodes-graph-network", 8, [-7.2258, 8.8053], 1),
        ("links-sage", (9, 11), [-1.1769], 1),
        ("molecules-gin", 7, [130.7362], 130.26),
        ("molecules-graph-network", 7, [130.2166], 130.26),
    ],
)
def test_bundles_of_version_1_open(name, index, outputs, label):
    case = load(Path(__file__).with_name("bundles-v1") / name)
    assert (case.default_index, case.label(index)) == (index, pytest.approx(label))
    assert case.predict(index).tolist() == pytest.approx(outputs, abs=2e-3)
    if name.startswith("molecules"):
        assert (case.predict("CCCCCCCCO").tolist(), case.unit) == (pytest.approx(outputs, abs=2e-3), "g/mol")
    else:
        assert case.node_names[:2] == ["n0", "n1"]
