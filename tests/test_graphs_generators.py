from dataclasses import replace

import pytest
import torch
from torch_geometric.utils import homophily

from glassgraph import GlassgraphError
from glassgraph.graphs.dishes import generate_dishes
from glassgraph.graphs.infection import TEST_OUTBREAKS, outbreak
from glassgraph.graphs.topics import generate_topic_links, generate_topics


def pairs(edge_index):
    return set(map(tuple, edge_index.T.tolist()))


def test_the_worked_outbreak():
    graph = outbreak(5, [(0, 2), (1, 2), (4, 3), (3, 2), (4, 2)], sick=[1, 4], virtual=[0, 1, 2])
    assert graph.y.tolist() == [0, 1, 1, 0, 1]
    assert graph.sick_count.item() == 3
    assert graph.edge_truth.nonzero().flatten().tolist() == [4]
    assert graph.node_truth.nonzero().flatten().tolist() == [4]
    assert graph.x[1].tolist() == [1, -1, 0, 0]


@pytest.mark.parametrize("shuffle_roles", [False, True])
def test_drawn_outbreaks_follow_the_rule(shuffle_roles):
    graphs = replace(TEST_OUTBREAKS, shuffle_roles=shuffle_roles).draw(30, seed=5)
    for graph in graphs:
        sick, immune = (graph.x[:, :2] > 0).T.tolist()
        real = pairs(graph.edge_index[:, graph.edge_attr[:, 0] < 0])
        exposed = {receiver for sender, receiver in real if sick[sender]}
        expected = [sick[node] or (node in exposed and not immune[node]) for node in range(graph.num_nodes)]
        assert graph.y.tolist() == expected
        assert graph.num_nodes in TEST_OUTBREAKS.nodes
        assert graph.num_edges == int(0.7 * 4 * (graph.num_nodes - 2))
        assert 0 < graph.x[:, 2:].abs().max() <= 1
        newly_sick = {node for node in range(graph.num_nodes) if expected[node] and not sick[node]}
        assert set(graph.edge_index[1, graph.edge_truth].tolist()) == newly_sick
    assert all(graph.x[0, 0] == 1 for graph in graphs) != shuffle_roles


@pytest.mark.parametrize("change", [{"nodes": range(2, 9)}, {"nodes": range(9, 9)}, {"sick": 1.5}])
def test_an_impossible_outbreak_is_refused(change):
    with pytest.raises(GlassgraphError):
        replace(TEST_OUTBREAKS, **change)


def test_generators_repeat_and_leave_the_global_generator_alone():
    before = torch.get_rng_state()
    assert TEST_OUTBREAKS.draw(1, seed=3)[0].x.equal(TEST_OUTBREAKS.draw(1, seed=3)[0].x)
    assert generate_topics(90).data.edge_index.equal(generate_topics(90).data.edge_index)
    assert not generate_topics(90).data.x.equal(generate_topics(90, seed=1).data.x)
    assert generate_dishes().node_names == generate_dishes().node_names
    assert torch.get_rng_state().equal(before)


def test_topics_is_like_a_citation_graph():
    topics = generate_topics()
    data = topics.data
    assert data.is_undirected() and not data.has_self_loops() and not data.has_isolated_nodes()
    assert 0.7 < homophily(data.edge_index, data.y) < 0.9
    assert len(set(topics.feature_names)) == data.num_features
    assert (data.train_mask.int() + data.val_mask + data.test_mask == 1).all()


def test_held_out_links_are_not_in_the_graph():
    citations = pairs(generate_topics().data.edge_index)
    links = generate_topic_links()
    data = links.data
    assert len(pairs(data.edge_label_index)) == len(data.edge_label)
    assert [tuple(pair) in citations for pair in data.edge_label_index.T.tolist()] == data.edge_label.tolist()
    assert data.is_undirected()
    for split in ("val", "test"):
        assert not pairs(data.edge_label_index[:, links.splits[split]]) & pairs(data.edge_index)
        assert data.edge_label[links.splits[split]].mean() == 0.5


def test_every_node_and_feature_of_dishes_has_a_name():
    dishes = generate_dishes()
    assert dishes.data.validate()
    for kind, x in dishes.data.x_dict.items():
        assert (len(dishes.node_names[kind]), len(dishes.feature_names[kind])) == x.shape
