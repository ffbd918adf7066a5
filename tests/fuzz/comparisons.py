"""What is asked of Glassgraph, through its public API. A comparison returns if all is right."""

import torch
from torch.nn import functional

import glassgraph as gg

from . import edits
from .data import PER_EDGE
from .oracles import edge_groups
from .trial import Undefined, Wrong

COMPARISONS = {}
"""Each one's function, the share of the seeds that run it, and whether it applies to a recipe."""

_SCORES = ("node_scores", "edge_scores", "feature_scores", "edge_feature_scores", "graph_feature_scores")
# Gradients are often far smaller than the outputs, and their errors with them.
_GRADIENT_SCALE = 0.25
_COLUMNS = 12


def comparison(share, applies=lambda recipe: True):
    def enter(function):
        COMPARISONS[function.__name__] = function, share, applies
        return function

    return enter


def _stores_edges(recipe):
    return recipe.structure not in ("radius", "nearest")


def _has_float_x(recipe):
    return recipe.node_input in ("floats", "flags", "both")


def _whole(explanation, name):
    """Scores for every node or edge of the graph. Those that are not listed have no effect."""
    scores, of_edges = getattr(explanation, name), name.startswith("edge")
    count, ids = explanation.graph_size[of_edges], explanation.edges if of_edges else explanation.nodes
    if scores is None:
        return torch.zeros(count, *[0] * ("feature" in name), dtype=torch.float64)
    scores = scores.to_dense().double()
    return scores.new_zeros(count, *scores.shape[1:]).index_copy(0, ids, scores)


def _check_output(trial, explanation, place=None):
    at, row = place or trial.place
    trial.agree(
        f"the output that {explanation.method} explains",
        lambda: explanation.output,
        lambda: trial.oracle.unedited(trial.graphs[at])[row] @ trial.direction,
    )


def _check_predictions(trial, case, graphs, places):
    def oracle():
        return torch.stack([trial.oracle.unedited(graphs[at])[row] for at, row in places])

    indices = [trial.index_of(graphs, *place) for place in places]
    trial.agree("predictions", lambda: case.predict_many(indices), oracle)


def _flattened(nodes, by_level, first):
    """The `first` columns of the node features are those of `x`. The order of the others is not promised."""
    parts = [nodes]
    for level, scores in by_level.items():
        scores, fixed = functional.pad(scores, (0, _COLUMNS - scores.size(1))), first * (level == "node")
        parts.append(torch.cat([scores[:, :fixed], scores[:, fixed:].sort(1).values], 1).flatten())
    return torch.cat(parts)


def _check_gradients(trial, explanation, graph, row):
    whole, first = explanation.graph_feature_scores, graph.x[0].numel() if "x" in graph else 0
    ours = {
        "node": _whole(explanation, "feature_scores"),
        "edge": _whole(explanation, "edge_feature_scores"),
        "graph": (torch.zeros(0) if whole is None else whole).double()[None],
    }

    def oracle():
        found = {level: scores[:, :0] for level, scores in ours.items()}
        found |= trial.oracle.gradient_x_input(graph, row, trial.direction)
        if found["node"].isnan().any():
            raise Undefined("the model has no gradient")
        # A plain number may be a constant or a feature of the graph, but as a feature it must be right.
        # It divides, and LRP holds divisors constant.
        is_scored = "temperature" in graph and ours["graph"].size(1) > found["graph"].size(1)
        if is_scored and explanation.method != "lrp":
            number = trial.oracle.temperature_x_gradient(graph, row, trial.direction)
            found["graph"] = torch.cat([found["graph"], number], 1)
        # Edges that the model builds come after the data's own, and have no features.
        found["edge"] = functional.pad(found["edge"], (0, 0, 0, len(ours["edge"]) - len(found["edge"])))
        return _flattened(found["node"].sum(1), found, first)

    trial.agree(
        f"{explanation.method} against autograd: the nodes, then {_COLUMNS} columns a node, edge and graph",
        lambda: _flattened(_whole(explanation, "node_scores"), ours, first),
        oracle,
        _GRADIENT_SCALE,
    )


@comparison(1.0)
def prediction(trial, chance):
    _check_predictions(trial, trial.case, trial.graphs, trial.places)


@comparison(1.0, lambda recipe: recipe.kind != "regression")
def probability(trial, chance):
    trial.agree(
        "probabilities",
        lambda: trial.case.probabilities(trial.index),
        lambda: trial.oracle.probabilities(trial.graph)[trial.row],
    )


@comparison(0.7)
def gradient(trial, chance):
    places = list(dict.fromkeys([trial.place, *chance.choices(trial.places, k=chance.choice([0, 2]))]))
    indices = [trial.index_of(trial.graphs, *place) for place in places]
    found = trial.case.explain_many(indices, "gradient_x_input", **trial.choice)
    for (at, row), explanation in zip(places, found, strict=True):
        _check_output(trial, explanation, (at, row))
        _check_gradients(trial, explanation, trial.graphs[at], row)


@comparison(0.45)
def mask_nodes(trial, chance):
    trial.agree(
        "occlusion",
        lambda: _whole(trial.explain("occlusion", removal="mask"), "node_scores"),
        lambda: trial.oracle.masked_nodes(trial.graph, trial.row, trial.direction),
    )


@comparison(0.1, _has_float_x)
def mask_features(trial, chance):
    width = trial.graph.x.size(1)
    trial.agree(
        "occlusion of features",
        lambda: _whole(trial.explain("occlusion", over="features"), "feature_scores").sum(0)[:width],
        lambda: trial.oracle.masked_columns(trial.graph, trial.row, trial.direction),
    )


@comparison(0.25)
def delete_nodes(trial, chance):
    trial.agree(
        "deletion of nodes",
        lambda: _whole(trial.explain("occlusion", removal="delete"), "node_scores"),
        lambda: trial.oracle.deleted_nodes(trial.graph, trial.row, trial.direction),
    )


@comparison(0.2, _stores_edges)
def delete_edges(trial, chance):
    paired = "rev_edge_index" in trial.recipe.reads or chance.random() < 0.7
    pairs = edits.pairs_of(trial.graph)
    groups, compared = edge_groups(pairs, paired), list(range(len(pairs)))
    # The edges that the model builds come after the data's own.
    structure = trial.case.structure(trial.index)
    theirs = [tuple(pair) for pair in structure.edge_index.T.tolist()[: structure.num_stored_edges]]
    columns = compared
    if edits.matrix_name(trial.graph):
        # A matrix's entries have no order, and its diagonal need not count as edges.
        compared = [edge for edge, (a, b) in enumerate(pairs) if a != b or (a, b) in theirs]
        if sorted(theirs) != sorted(pairs[edge] for edge in compared):
            raise Wrong(f"the edges of the matrix\n  expected {pairs}\n  got      {theirs}")
        columns = [theirs.index(pairs[edge]) for edge in compared]

    def ours():
        explanation = trial.explain("occlusion", over="edges", removal="delete", paired=paired)
        scores = _whole(explanation, "edge_scores")[columns]
        listed = {edge: at for at, edge in enumerate(compared) if columns[at] in explanation.edges}
        # An edge outside the receptive field has no score, though its reverse may have the pair's.
        for at, edge in enumerate(compared):
            if edge not in listed and (partners := [listed[e] for e in groups[edge] if e in listed]):
                scores[at] = scores[partners[0]]
        return scores

    trial.agree(
        f"deletion of edges {[pairs[edge] for edge in compared]}, paired={paired}",
        ours,
        lambda: trial.oracle.deleted_edges(trial.graph, trial.row, trial.direction, groups)[compared],
    )


def _possible_edits(trial, chance):
    """Each edit as it is written, and a function that makes it."""
    recipe, graph, row, level = trial.recipe, trial.graph, trial.row, trial.recipe.level
    nodes, focus, found = range(graph.num_nodes), edits.focus(level, graph, row), {}
    if len(nodes) > 1 and (free := [node for node in nodes if node not in focus]):
        gone = chance.sample(free, chance.randint(1, min(2, len(free), len(nodes) - 1)))
        kept = [node for node in nodes if node not in gone]
        found["remove:" + ",".join(map(str, gone))] = lambda: edits.with_nodes(level, graph, row, kept)
    if _has_float_x(recipe):
        entry = chance.choice(nodes), chance.randrange(graph.x.size(1))
        found["set:{},{},1.5".format(*entry)] = lambda: (edits.with_value(graph, ["x"], entry, 1.5), row)
    pairs = edits.pairs_of(graph) if _stores_edges(recipe) else []
    undirected = sorted(pairs) == sorted((b, a) for a, b in pairs)

    def directions(pair):
        return [pair, pair[::-1]] if undirected else [pair]

    if cuttable := [(a, b) for a, b in pairs if a != b and (level != "edge" or {a, b} != set(focus))]:
        cut = directions(chance.choice(cuttable))
        edges = [edge for edge, pair in enumerate(pairs) if pair in cut]
        found["cut:{},{}".format(*cut[0])] = lambda: edits.without_edges(level, graph, row, edges)
    missing = [(a, b) for a in nodes for b in nodes if a != b and (a, b) not in pairs]
    if cuttable and missing and not edits.matrix_name(graph) and not recipe.reads.intersection(PER_EDGE):
        joined = directions(chance.choice(missing))
        found["join:{},{}".format(*joined[0])] = lambda: (edits.with_more_edges(graph, joined), row)
    return found


@comparison(0.15)
def what_if(trial, chance):
    possible = _possible_edits(trial, chance)
    if not possible:
        raise Undefined("there is nothing to edit")
    edit = chance.choice(list(possible))

    def ours():
        case, index = gg.what_if(trial.case, trial.index, [edit])
        return case.predict(index)

    trial.agree(edit, ours, lambda: trial.oracle.after(possible[edit]))


def _total(scores):
    return 0.0 if scores is None else float(scores.to_dense().double().sum())


@comparison(0.6)
def lrp_ledger(trial, chance):
    explanation = trial.explain("lrp")
    _check_output(trial, explanation)
    ledger = explanation.ledger
    claims = {
        "the ledger against the output": (sum(ledger.values()), explanation.output),
        "node scores": (_total(explanation.node_scores), ledger["nodes"]),
        "feature scores": (_total(explanation.feature_scores), ledger["nodes"]),
        "edge feature scores": (_total(explanation.edge_feature_scores), ledger["edge_features"]),
        "graph feature scores": (_total(explanation.graph_feature_scores), ledger.get("graph_features", 0)),
    }
    scale = max(1, float(explanation.node_scores.abs().sum()), sum(map(abs, ledger.values())))
    for what, (got, expected) in claims.items():
        if not abs(got - expected) <= trial.tolerance * scale:
            raise Wrong(f"{what}: {got} is not {expected}, in {ledger}")
    # The stabiliser of 1e-9 would show in float64.
    if trial.recipe.is_piecewise_linear and trial.recipe.dtype != "float64":
        _check_gradients(trial, explanation, trial.graph, trial.row)


def _check_same(trial, method, before, after, nodes=slice(None), edges=slice(None)):
    """Two explanations of one prediction. `nodes` and `edges` give the old numbers in the new order."""
    for name, order in (("node_scores", nodes), ("edge_scores", edges)):
        if order is None:
            continue
        expected, got = _whole(before, name)[order], _whole(after, name)
        if isinstance(order, list):
            # Edges that the model builds come last, in an order of their own.
            got = got[: len(order)]
        if got.shape == expected.shape and not trial.differs(got, expected).any():
            continue
        if trial.is_at_a_tie(method):
            raise Undefined("rounding decides the value")
        raise Wrong(f"{name} of {method}\n  before {expected.tolist()}\n  after  {got.tolist()}")


@comparison(0.1, lambda recipe: not recipe.any_piece("ordered") and recipe.structure != "held")
def renumber(trial, chance):
    level, graph, row, edges = trial.recipe.level, trial.graph, trial.row, None
    if trial.recipe.structure == "edges":
        edges = chance.sample(range(graph.num_edges), graph.num_edges)
        graph, row = edits.with_edges(level, graph, row, edges)
    nodes = chance.sample(range(graph.num_nodes), graph.num_nodes)
    graph, row = edits.with_nodes(level, graph, row, nodes)
    graphs, method = trial.replacing(graph), chance.choice(["lrp", "lrp", "sensitivity", "occlusion"])
    before = trial.explain(method)
    after = trial.open(graphs).explain(trial.index_of(graphs, trial.place[0], row), method, **trial.choice)
    try:
        _check_same(trial, method, before, after, nodes, edges)
    except Wrong:
        # An exact tie, as among zeros that are sorted, goes to the node with the lower number.
        own = trial.node_scores(method, trial.graph, trial.row)[nodes]
        if trial.differs(trial.node_scores(method, graph, row), own).any() or trial.oracle.sorts_a_tie(graph):
            raise Undefined("the model itself depends on the numbering") from None
        raise


@comparison(0.12, lambda recipe: recipe.graphs > 1)
def reorder(trial, chance):
    order = chance.sample(range(len(trial.graphs)), len(trial.graphs))
    graphs = [trial.graphs[at] for at in order]
    case, places = trial.open(graphs), [(order.index(at), row) for at, row in trial.places]
    _check_predictions(trial, case, graphs, places)
    asked = [places[trial.places.index(trial.place)], *chance.choices(places, k=3)]
    indices = [trial.index_of(graphs, *place) for place in asked]
    after, *_ = case.explain_many(indices, "lrp", **trial.choice)
    _check_same(trial, "lrp", trial.explain("lrp"), after)


@comparison(0.35, lambda recipe: "pos" in recipe.reads and recipe.dtype in ("float32", "float64"))
def move(trial, chance):
    """Half precision is left out, because moved coordinates round to another shape."""
    method = chance.choice(["lrp", "occlusion", "gradient_x_input", "integrated_gradients"])
    before = trial.explain(method)
    case = trial.open(trial.replacing(edits.moved(trial.graph)))
    _check_same(trial, method, before, case.explain(trial.index, method, **trial.choice))


@comparison(0.1)
def default_panes(trial, chance):
    defaults = trial.case.default_settings
    if not defaults:
        raise Wrong("The case has no default method.")
    for method, settings in defaults.items():
        try:
            explanation = trial.explain(method, **settings)
            if chance.random() < 0.3:
                str(trial.case.verdict(explanation))
        except gg.GlassgraphError:
            if not trial.oracle.deleted_nodes(trial.graph, trial.row, trial.direction).isfinite().all():
                raise Undefined("the model has no value") from None
            raise
        _check_output(trial, explanation)
        given = [scores for name in _SCORES if (scores := getattr(explanation, name)) is not None]
        if not given or not all(scores.to_dense().isfinite().all() for scores in given):
            raise Wrong(f"{method} gives no scores, or some that are not finite: {given}")
