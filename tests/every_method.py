"""What tests that run every method have in common."""

QUICK = {
    "gnn_explainer": {"epochs": 2, "seeds": 2},
    "pg_explainer": {"epochs": 1, "samples": 4},
    "graphmask": {"steps": 2, "samples": 4},
    "graphmask_direct": {"epochs": 2},
    "erasure": {"samples": 50},
    "lime": {"samples": 40},
    "shapley": {"samples": 2},
}
# These apply to some architectures only, by their nature.
PARTIAL = {
    "cam",
    "attention",
    "excitation_backprop",
    "contrastive_excitation_backprop",
    "graph_lime",
    "gcn_lrp",
}
SCORES = [
    "node_scores",
    "feature_scores",
    "edge_scores",
    "layer_edge_scores",
    "self_scores",
    "edge_feature_scores",
]


def applicable(case):
    return [method for method, reason in case.methods().items() if not reason]


def scores_of(explanation):
    found = {name: getattr(explanation.flat, name) for name in SCORES}
    return {name: scores.to_dense() for name, scores in found.items() if scores is not None}
