"""Each published figure is recomputed here from the shipped weights, by calling the model directly."""

from functools import cache

import networkx as nx
import numpy as np
import pytest
import torch
from rdkit import Chem
from rdkit.Chem import Crippen
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Batch

import glassgraph as gg
from glassgraph import bundle, gallery
from glassgraph.evaluation import verdicts
from glassgraph.graphs import sources
from glassgraph.graphs.attribution import MUTAGENICITY_ELEMENTS
from glassgraph.graphs.infection import TEST_OUTBREAKS
from glassgraph.graphs.molecules import featurize
from glassgraph.graphs.solubility import SUCROSE
from glassgraph.models.tasks import main_output, run

EVERY_CASE = [
    pytest.param(name, marks=[pytest.mark.real_data] if recipe.needs_data else [])
    for name, recipe in gallery.RECIPES.items()
]
LEAST_ACCURACY = {
    "cora": 0.80,
    "citeseer": 0.69,
    "pubmed": 0.78,
    "cora-ml": 0.78,
    "cora-gat": 0.80,
    "cora-sage": 0.78,
    "topics": 0.85,
    "karate": 0.75,
    "ba-shapes": 0.95,
}
PATTERNS = {"benzene": ["c1ccccc1"], "logic8": ["[R0;D2,D1][R0;D2][R0;D2,D1]", "[CX3]=O"]}


@cache
def shipped(name):
    if not gallery.RECIPES[name].available():
        pytest.skip(f"the data of {name} is not in GLASSGRAPH_DATA")
    opened = bundle.read(gallery.RECIPES[name].folder)
    opened.model.requires_grad_(False)
    return opened


@pytest.fixture(scope="module", autouse=True)
def free_the_graphs():
    yield
    shipped.cache_clear()


@pytest.fixture
def no_data(monkeypatch, tmp_path):
    monkeypatch.delenv("GLASSGRAPH_DATA", raising=False)
    monkeypatch.setenv("GLASSGRAPH_DOWNLOADS", str(tmp_path))


def recorded(name, metric):
    return pytest.approx(shipped(name).card.metrics[metric], abs=1e-3)


@pytest.mark.parametrize("name", [case for case in EVERY_CASE if case.values[0] in LEAST_ACCURACY])
def test_node_accuracy(name):
    model, data = shipped(name).model, shipped(name).graphs.data
    accuracy = (model(data.x, data.edge_index).argmax(dim=1) == data.y)[data.test_mask].double().mean().item()
    assert accuracy >= LEAST_ACCURACY[name]
    assert accuracy == recorded(name, "test_accuracy")


@pytest.mark.real_data
def test_solubility_error_on_the_last_339_rows():
    if not sources.is_present("esol"):
        pytest.skip("the ESOL set is not in GLASSGRAPH_DATA")
    batch = Batch.from_data_list(shipped("esol").graphs.data[-339:])
    predicted = shipped("esol").model(batch.x, batch.edge_index, batch.edge_attr, batch.batch)[:, 0]
    error = (predicted - batch.y).square().mean().sqrt().item()
    assert error <= 0.77
    assert error == recorded("esol", "test_rmse")


def test_sugar_dissolves_better_than_a_hydrocarbon():
    sugar, anthracene = (run(shipped("esol").model, featurize(s)) for s in (SUCROSE, "c1ccc2cc3ccccc3cc2c1"))
    assert sugar > anthracene + 4


@pytest.fixture(scope="module")
def test_outbreaks():
    return Batch.from_data_list(TEST_OUTBREAKS.draw(2000, seed=1))


@pytest.mark.parametrize("name", ["infection", "infection-sum"])
def test_infection_on_the_larger_graphs(name, test_outbreaks):
    batch = test_outbreaks
    logits, counts = shipped(name).model(batch.x, batch.edge_index, batch.edge_attr, batch.batch)
    assert ((logits[:, 0] > 0) == batch.y).double().mean() >= 0.999
    count_error = (counts[:, 0] - batch.sick_count).abs().mean().item()
    assert count_error < (batch.sick_count - batch.sick_count.median()).abs().mean() / 2
    assert count_error == recorded(name, "test_count_mae")

    position, node = shipped(name).card.default_index
    graph = shipped(name).graphs.data[position]
    assert graph.x[node, 0] == -1 and graph.y[node] == 1


def test_link_prediction():
    links = shipped("topics-links")
    data, test = links.graphs.data, links.graphs.splits["test"]
    area = roc_auc_score(
        data.edge_label[test], links.model(data.x, data.edge_index, data.edge_label_index[:, test])
    )
    assert area >= 0.75
    assert area == recorded("topics-links", "test_auroc")


def test_heterogeneous_accuracy():
    data = shipped("dishes").graphs.data
    predicted = shipped("dishes").model(data.x_dict, data.edge_index_dict)["dish"].argmax(dim=1)
    accuracy = (predicted == data["dish"].y)[data["dish"].test_mask].double().mean().item()
    assert accuracy >= 0.85
    assert accuracy == recorded("dishes", "test_accuracy")


@pytest.mark.real_data
def test_cora_ml_has_real_words():
    graphs = shipped("cora-ml").graphs
    genetic = graphs.data.y == graphs.class_names.index("Genetic algorithms")
    assert graphs.feature_names[graphs.data.x[genetic].sum(dim=0).argmax()] == "genetic"


def held_out(name):
    graphs = shipped(name).graphs
    return [graphs.data[position] for position in graphs.splits["test"]]


@pytest.mark.real_data
@pytest.mark.parametrize("name", PATTERNS)
def test_labels_and_causes_follow_the_rule(name):
    for graph in held_out(name)[:200]:
        molecule = Chem.MolFromSmiles(graph.smiles)
        matches = [molecule.GetSubstructMatches(Chem.MolFromSmarts(pattern)) for pattern in PATTERNS[name]]
        assert bool(graph.y) == all(matches)
        atoms = {atom for found in matches for match in found for atom in match} if graph.y else set()
        assert set(graph.node_truth.nonzero().flatten().tolist()) == atoms
        assert graph.node_truth_options[-1].tolist() == graph.node_truth.tolist()


@pytest.mark.real_data
def test_crippen_shares_sum_to_log_p():
    for graph in held_out("crippen")[:100]:
        assert len(graph.node_truth) == graph.num_nodes
        expected = Crippen.MolLogP(Chem.MolFromSmiles(graph.smiles))
        assert graph.node_truth.sum().item() == pytest.approx(expected, abs=1e-3)


@pytest.mark.real_data
def test_a_mutagens_causes_are_its_nitro_and_amino_groups():
    batch = Batch.from_data_list(shipped("mutagenicity").graphs.data)
    assert (batch.num_graphs, batch.num_nodes, batch.num_edges) == (4337, 131_488, 266_894)
    ends = batch.edge_index[:, batch.edge_truth]
    bonds = {"".join(sorted(MUTAGENICITY_ELEMENTS[e] for e in pair)) for pair in batch.x.argmax(1)[ends].T}
    assert bonds == {"NO", "HN"}
    assert len(batch.batch[ends[0]].unique()) == 1015


def test_the_causes_of_ba_shapes_are_houses():
    data = shipped("ba-shapes").graphs.data
    walls = nx.Graph(data.edge_index[:, data.edge_truth].T.tolist())
    houses = [walls.subgraph(nodes) for nodes in nx.connected_components(walls)]
    assert len(houses) == 80 and all(nx.is_isomorphic(house, nx.house_graph()) for house in houses)
    assert sorted(walls) == data.y.nonzero().flatten().tolist()


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["benzene", "logic8", "mutagenicity", "bbbp"])
def test_area_under_roc(name):
    batch = Batch.from_data_list(held_out(name))
    assert roc_auc_score(batch.y, run(shipped(name).model, batch)[:, 0]) == recorded(name, "test_auroc")


@pytest.mark.real_data
def test_occlusion_finds_the_benzene_rings():
    case = shipped("benzene").to_case("cpu")
    positives = [index for index in case.indices("test") if case.label(index) == 1][::5]
    areas = []
    for explanation in case.explain_many(positives, "occlusion", target=1):
        scores = torch.zeros(explanation.graph_size[0]).index_copy(
            0, explanation.nodes, explanation.node_scores
        )
        options = [mask for mask in case.graph(explanation.index).node_truth_options if not mask.all()]
        areas += [max(roc_auc_score(mask, scores) for mask in options)] if options else []
    assert np.mean(areas) >= 0.99


@pytest.mark.parametrize("name", EVERY_CASE)
def test_a_case_matches_its_recipe_opens_and_explains(name):
    opened, recipe = shipped(name), gallery.RECIPES[name]
    card, data = opened.card, opened.graphs.data
    assert (card.description, card.architecture.arguments) == (recipe.description, recipe.arguments)

    index = card.default_index
    if isinstance(index, str):
        expected = run(opened.model, featurize(index))[0]
    elif card.task.startswith("graph"):
        expected = run(opened.model, data[index])[0]
    elif card.task.startswith("link"):
        expected = opened.model(data.x, data.edge_index, torch.tensor(index)[:, None])
    else:
        graph = data[index[0]] if isinstance(data, list) else data
        expected = main_output(run(opened.model, graph))[index[1] if isinstance(index, tuple) else index]

    case = opened.to_case("cpu")
    torch.testing.assert_close(case.predict(index), expected, rtol=1e-4, atol=1e-4)
    explanation = case.explain(index, "lrp")
    assert abs(explanation.output) == pytest.approx(abs(expected.max().item()), abs=1e-3)
    assert explanation.to_frame().select_dtypes("number").abs().sum().sum() > 0
    panes = [case.explain(index, method, **settings) for method, settings in case.default_settings.items()]
    assert [verdict.undecided for verdict in verdicts(case, panes, both_removals=False)] == [None, None]


def test_with_no_data_the_first_case_and_the_generated_ones_are_available(no_data):
    available = [name for name, recipe in gallery.RECIPES.items() if recipe.available()]
    assert available == [
        "topics",
        "karate",
        "esol",
        "infection",
        "infection-sum",
        "stars",
        "srl",
        "srl-lstm",
        "qa",
        "ba-shapes",
        "topics-links",
        "dishes",
    ]
    with pytest.raises(gg.GlassgraphError, match=r"'cora'.*GLASSGRAPH_DATA"):
        gg.load("cora")


def test_with_no_data_esol_opens_without_a_download(no_data, monkeypatch):
    monkeypatch.setenv("GLASSGRAPH_OFFLINE", "0")
    monkeypatch.setattr(sources, "_download", lambda *arguments: pytest.fail("a download was started"))
    assert gg.load("esol").data[0].name == "Sucrose"


@pytest.mark.parametrize("name", ["coar", "", "x" * 5000, "a\0b"], ids=["typo", "empty", "long", "nul"])
def test_an_unknown_name_lists_the_known_ones(name):
    for function in (gallery.load, gallery.retrain):
        with pytest.raises(gg.GlassgraphError, match=r"Unknown.*Choose from: topics, cora,"):
            function(name)


def test_a_recipe_reruns_into_a_folder_that_opens(tmp_path, monkeypatch):
    monkeypatch.setitem(gallery.RECIPES["karate"].gates, "steps", 20)
    shares = []
    metrics = gallery.retrain("karate", tmp_path / "club", shares.append)
    assert metrics["test_accuracy"] >= LEAST_ACCURACY["karate"]
    assert shares == sorted(shares) and shares[-1] == 1
    assert gg.load(str(tmp_path / "club")).predict(0).shape == (4,)
    assert (tmp_path / "club" / bundle.GATES).is_file()
    with pytest.raises(gg.GlassgraphError, match="already holds a bundle"):
        gallery.retrain("karate", tmp_path / "club", lambda share: pytest.fail("training began"))


def test_the_bundles_are_small_and_hold_no_public_data():
    files = [path for recipe in gallery.RECIPES.values() for path in recipe.folder.iterdir()]
    assert sum(path.stat().st_size for path in files) < 15e6
    with_data = {path.parent.name for path in files if path.name.startswith("data-")}
    assert all("generated" in gallery.RECIPES[name].title for name in with_data)
