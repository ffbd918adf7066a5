"""The Find page's rows, filters and maps."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from rdkit import Chem
from scipy.spatial import KDTree
from sklearn.metrics import confusion_matrix
from test_service import small_case

import glassgraph as gg
from glassgraph.service import levels, maps
from glassgraph.service.catalogue import catalogue_of
from glassgraph.service.selection import Filters, confusion, select


@pytest.fixture(scope="module")
def topics():
    return gg.load("topics")


def chosen(case, places=None, **state):
    selection = select(case, Filters.read(state), lambda name: maps.Map(places, None))
    return [selection.catalogue.indices[row] for row in selection.rows]


def test_confident_mistakes_and_the_confusion_matrix(topics):
    data = topics.data
    confidence, predicted = topics.model.eval()(data.x, data.edge_index).softmax(1).max(1)
    wrong = ((predicted != data.y) & data.test_mask).nonzero()[:, 0].tolist()
    assert chosen(topics, outcome="wrong", split="test", sort="confidence") == sorted(
        wrong, key=lambda n: -confidence[n]
    )
    selection = select(topics, Filters(split="test", label=1, predicted=2), lambda _: None)
    expected = confusion_matrix(data.y[data.test_mask], predicted[data.test_mask])
    assert confusion(selection, list(range(6))) == expected.tolist()
    assert len(selection.rows) == expected[1, 2]
    assert catalogue_of(topics).degree.tolist() == data.edge_index[1].bincount(minlength=600).tolist()


def test_a_loop_chooses_the_points_inside_it():
    places = np.array([[10, 10], [90, 10], [60, 60], [10, 80], [200, 5], [-1, -1], [45, 45]])
    assert chosen(small_case(), places, region="graph,-5,-5,110,-5,-5,110") == [0, 1, 3, 6]


@pytest.mark.parametrize(("pattern", "smarts"), [("C1=CC=CC=C1O", "c1ccccc1O"), ("[#7,#16]", "[#7,#16]")])
def test_substructure_search(pattern, smarts):
    case, query = gg.load("esol"), Chem.MolFromSmarts(smarts)
    expected = [
        i for i in case.indices() if Chem.MolFromSmiles(case.graph(i).smiles).HasSubstructMatch(query)
    ]
    assert chosen(case, contains=pattern) == expected != []
    with pytest.raises(gg.GlassgraphError, match="neither SMILES nor SMARTS"):
        chosen(case, contains="C(")


@pytest.mark.parametrize(
    "state", [{"sort": "indices"}, {"start": "-1"}, {"region": "graph,1,2"}, {"label": "x"}, []]
)
def test_a_bad_filter_is_refused(state):
    with pytest.raises(gg.GlassgraphError, match="filter"):
        Filters.read(state)


def test_the_maps_put_like_near_like(topics):
    labels = topics.data.y.numpy()
    for found in maps.lay_out(topics, lambda _: None).values():
        nearest = KDTree(found.places).query(found.places, 6)[1][:, 1:]
        assert (labels[nearest] == labels[:, None]).mean() > 2 / len(topics.class_names)


def test_a_large_graph_is_sampled_and_search_covers_all_of_it(monkeypatch):
    monkeypatch.setitem(levels.LEVELS, "node", replace(levels.LEVELS["node"], most_rows=100))
    monkeypatch.setattr(maps, "MOST_LAID_OUT", 200)
    case = small_case(nx.cycle_graph(2000), node_names=[f"Name {node}." for node in range(2000)])
    sample = catalogue_of(case).indices
    outside = min(set(range(2000)) - set(sample))
    assert len(sample) == 100
    assert chosen(case, search=f"name  {outside}.") == [outside]
    assert chosen(case, search="no one") == []
    ring = nx.Graph(maps.lay_out(case, lambda _: None)["graph"].edges.tolist())
    assert nx.utils.edges_equal(ring.edges, nx.cycle_graph(100).edges)


@pytest.mark.parametrize("name", ["topics-links", "dishes", "infection", "esol"])
def test_every_kind_of_case_has_rows_and_maps(name):
    case = gg.load(name)
    rows = catalogue_of(case)
    assert rows.predicted[::50].tolist() == pytest.approx(
        [
            case.probabilities(i).argmax().item() if case.task.has_probabilities else case.predict(i).item()
            for i in rows.indices[::50]
        ]
    )
    for found in maps.lay_out(case, lambda _: None).values():
        assert len(found.places) == len(rows.indices)
        assert np.ptp(found.places) == maps.SIDE
