from dataclasses import replace
from functools import partial

import pytest
import torch
from torch_geometric.data import Batch

from glassgraph import GlassgraphError
from glassgraph.graphs.graph_set import GraphSet
from glassgraph.graphs.molecules import featurize
from glassgraph.graphs.splits import consecutive
from glassgraph.graphs.topics import generate_topic_links, generate_topics
from glassgraph.models.convolutional import GCN
from glassgraph.models.graph_network import GraphNetwork
from glassgraph.models.link import LinkGCN
from glassgraph.models.tasks import evaluate, run
from glassgraph.models.training import Schedule, train

small_gcn = partial(GCN, 120, 6)
small_network = partial(GraphNetwork, 47, 6, 1, node_width=16, edge_width=8, global_width=16, blocks=1)


@pytest.fixture(scope="module")
def topics():
    return generate_topics(300)


def chains(label):
    """Carbon chains of 1 to 9 atoms, ending in nothing, O or N."""
    smiles = ["C" * length + end for end in ("", "N", "O") for length in (5, 1, 9, 3, 7, 2, 8, 4, 6)]
    order = torch.randperm(len(smiles), generator=torch.Generator().manual_seed(0))
    graphs = [featurize(smiles[i]).update({"y": torch.tensor([label(smiles[i])])}) for i in order]
    return GraphSet(graphs, splits=consecutive(17, 5, 5))


def same_weights(one, other):
    return all(a.equal(b) for a, b in zip(one.parameters(), other.parameters(), strict=True))


def test_the_loop_learns_nodes(topics):
    model = train(small_gcn, topics, "node_classification", Schedule(epochs=60))
    assert not model.training
    assert evaluate(model, topics, "node_classification", "test")["accuracy"] > 0.7


def test_the_loop_learns_links():
    links = generate_topic_links()
    model = train(partial(LinkGCN, 120), links, "link_classification", Schedule(epochs=60))
    assert evaluate(model, links, "link_classification", "test")["auroc"] > 0.7


def test_the_loop_learns_graph_classes_with_one_logit():
    molecules = chains(lambda smiles: int("O" in smiles))
    model = train(small_network, molecules, "graph_classification", Schedule(epochs=60))
    assert evaluate(model, molecules, "graph_classification", "test") == {"accuracy": 1}


def test_a_regression_model_answers_in_the_targets_own_unit():
    molecules = chains(lambda smiles: 50_000.0 + 1_000 * len(smiles))
    model = train(small_network, molecules, "graph_regression", Schedule(epochs=120, anneal=True))
    assert run(model, featurize("CCCCC")).item() == pytest.approx(55_000, abs=500)


def test_training_repeats_and_sees_no_test_label(topics):
    before = torch.get_rng_state()
    relabelled = topics.data.clone()
    relabelled.y[relabelled.test_mask] = 0
    one, other = (
        train(small_gcn, graphs, "node_classification", Schedule(epochs=10, restarts=2))
        for graphs in (topics, replace(topics, data=relabelled))
    )
    assert same_weights(one, other)
    assert torch.get_rng_state().equal(before)


def test_early_stopping_keeps_the_best_epoch(topics):
    shares = []
    schedule = Schedule(epochs=1000, patience=5, learning_rate=0.1)
    stopped = train(small_gcn, topics, "node_classification", schedule, shares.append)
    epochs_run = len(shares) - 1
    assert epochs_run < 1000 and shares == sorted(shares) and shares[-1] == 1
    at_best = train(small_gcn, topics, "node_classification", replace(schedule, epochs=epochs_run - 5))
    assert same_weights(stopped, at_best)


def test_the_progress_callback_can_cancel(topics):
    def cancel(share):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        train(small_gcn, topics, "node_classification", Schedule(), cancel)


@pytest.mark.parametrize(
    ("attribute", "value", "cause"),
    [("val_mask", None, "no 'val' examples"), ("y", None, "no labels"), ("x", torch.nan, "finite")],
)
def test_data_that_cannot_be_learned_is_refused(topics, attribute, value, cause):
    data = topics.data.clone()
    data[attribute] = None if value is None else data[attribute] * value
    with pytest.raises(GlassgraphError, match=cause):
        train(small_gcn, GraphSet(data), "node_classification", Schedule(epochs=2))


def test_a_molecule_scores_the_same_alone_and_in_a_batch():
    torch.manual_seed(0)
    model = GraphNetwork(47, 6, 2).eval()
    molecules = [featurize(smiles) for smiles in ("CCO", "c1ccccc1", "[Na+].[Cl-]", "C")]
    alone = torch.cat([run(model, molecule) for molecule in molecules])
    torch.testing.assert_close(run(model, Batch.from_data_list(molecules)), alone)
