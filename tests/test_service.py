import csv
import io

import networkx as nx
import pytest
import torch
from rdkit import Chem
from torch_geometric.data import Data
from torch_geometric.nn import GAT, GCN
from torch_geometric.utils import from_networkx

import glassgraph as gg
from glassgraph.explainers import METHODS
from glassgraph.service import cache, export
from glassgraph.service.evidence import Evidence
from glassgraph.service.heat import heat_of
from glassgraph.service.internals import activation_map, weight_map
from glassgraph.service.intrinsic import linear_account, tree_account
from glassgraph.service.methods import changed_settings, declared_settings
from glassgraph.service.predictions import predict, suggestions
from glassgraph.service.scene import Request
from glassgraph.service.service import Service
from glassgraph.service.view import NODE_COUNTS, View

TAB = Request("tab", 1)


def small_case(graph=None, *, model_seed=0, data_seed=0, architecture=GCN, **keywords):
    graph = nx.lollipop_graph(4, 3) if graph is None else graph
    with torch.random.fork_rng():
        torch.manual_seed(model_seed)
        model = architecture(3, 8, 2, out_channels=3)
        torch.manual_seed(data_seed)
        data = Data(x=torch.randn(len(graph), 3), edge_index=from_networkx(graph).edge_index)
    return gg.Case(model, data, task="node_classification", **{"name": "small"} | keywords)


def node_scores(scene, pane=0):
    ids = [node["id"] for node in scene.drawings[0]["nodes"]]
    return dict(zip(ids, scene.panes[pane].heat["nodes"]["values"], strict=True))


@pytest.fixture
def explained(monkeypatch):
    """The methods that have really been run."""
    methods, explain = [], gg.Case.explain

    def counted(case, index, method, **keywords):
        methods.append(method)
        return explain(case, index, method, **keywords)

    monkeypatch.setattr(gg.Case, "explain", counted)
    return methods


def test_a_repeated_request_is_cached_and_any_difference_is_not(explained, monkeypatch):
    service = Service([small_case()])
    default_rule = METHODS["lrp"].settings().rule
    for same in ["?index=1&methods=lrp", f"?index=1&methods=lrp&lrp.rule={default_rule}&layer=1"]:
        service.scene(same, TAB)
    assert len(explained) == 1
    for different in [
        "index=2",
        "index=1&target=0",
        "index=1&target=0&versus=1",
        "index=1&lrp.rule=alpha_beta",
    ]:
        service.scene(f"?methods=lrp&{different}", TAB)
    assert len(explained) == 5
    monkeypatch.setattr(cache, "code_version", lambda: "a later release")
    service.scene("?index=1&methods=lrp", TAB)
    assert len(explained) == 6


def test_cases_of_one_name_and_shape_never_share_a_result():
    shared = cache.ResultCache()
    for case in [small_case(), small_case(model_seed=1), small_case(data_seed=1)]:
        scene = Service([case], shared).scene("?index=3&methods=lrp", TAB)
        assert list(node_scores(scene).values()) == pytest.approx(case.explain(3, "lrp").node_scores.tolist())


def test_a_method_registered_again_is_run_again(monkeypatch):
    monkeypatch.setitem(METHODS, "mine", METHODS["random"])
    service = Service([small_case()])
    for height in (1.0, 2.0, 3.0):
        del METHODS["mine"]
        gg.register("mine", cost="instant")(
            lambda field, _, height=height: gg.Scores(node_scores=torch.full((len(field.nodes),), height))
        )
        assert set(node_scores(service.scene("?methods=mine", TAB)).values()) == {height}


def test_a_name_from_the_browser_is_never_a_path():
    folder = str(gg.gallery.RECIPES["karate"].folder)
    assert Service([folder]).subject({}).case.name == "karate"
    for service, name in [(Service(), folder), (Service([small_case()]), "karate")]:
        with pytest.raises(gg.GlassgraphError, match="Unknown case"):
            service.subject({"case": name})


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ("?index=7", "7"),
        ("?index=" + "9" * 40, "999"),
        ("?methods=lrp,cam,random,structure,occlusion,lrp,lrp", "at most 6"),
        ("?lrp.colour=red", "'colour'"),
        ("?lrp.progress=1", "'progress'"),
        ("?layer=0", "'layer'"),
        ("?versus=3", "Unknown class"),
        ({"index": ["1"]}, "'index'"),
        (None, "'view'"),
    ],
)
def test_a_bad_view_is_refused(sent, cause):
    with pytest.raises(gg.GlassgraphError, match=cause):
        Service([small_case()]).scene(sent, TAB)


def test_an_address_opens_the_view_that_made_it():
    service = Service(["esol"])
    sent = {"index": "C#C[NH3+]", "methods": ["lrp"], "layer": 2, "settings": {"lrp": {"gamma": 0.125}}}
    view = service.subject(sent).view
    assert service.subject(view.address()).view == view
    assert View.read("?index=3&utm_source=mail") == View(index="3")


def test_a_list_of_numbers_is_a_setting_too():
    service = Service([small_case()])
    view = service.subject("?methods=walks&walks.subgraph=0,2").view
    assert view.settings == {"walks": {"subgraph": [0, 2]}}
    assert service.subject(view.address()).view == view


def test_a_paired_edge_is_not_counted_twice():
    case = small_case(nx.path_graph(2))
    scene = Service([case]).scene("?methods=lrp&index=0", TAB)
    occluded = case.explain(0, "occlusion", over="edges")
    assert heat_of(occluded, scene.drawings[0])["edges"]["values"] == pytest.approx(occluded.edge_scores[:1])
    assert scene.panes[0].heat["edges"]["values"] == pytest.approx(
        [case.explain(0, "lrp").edge_scores.sum().item()]
    )


@pytest.mark.parametrize("name", ["topics", "topics-links", "dishes", "infection", "esol"])
def test_simple_models_and_maps_on_every_kind_of_case(name):
    service = Service([name])
    subject = service.subject({})
    linear, tree = linear_account(subject), tree_account(subject)
    named = [feature for feature, _ in linear.features] + [step.feature for step in tree.steps]
    assert linear.features and tree.steps
    assert not any("feature " in feature for feature in named)
    first = activation_map(service.results.cache, subject, None, [])
    for layer in first.names:
        matrix = activation_map(service.results.cache, subject, layer, []).matrix
        assert torch.tensor(matrix.values).shape == (len(matrix.rows), len(matrix.columns))
    assert weight_map(subject, "no such layer").name == next(iter(subject.case.weights()))


def test_a_large_field_draws_its_most_relevant_nodes_joined_to_the_explained_one():
    case = small_case(nx.balanced_tree(14, 2))
    scene, whole = Service([case]).scene("?index=0&methods=lrp", TAB), case.explain(0, "lrp")
    drawn = nx.Graph((edge["source"], edge["target"]) for edge in scene.drawings[0]["edges"])
    assert len(drawn) == len(node_scores(scene)) == NODE_COUNTS[0]
    assert scene.drawings[0]["hidden_nodes"] == len(whole.nodes) - NODE_COUNTS[0]
    assert nx.is_connected(drawn)
    assert {0, *whole.nodes[whole.node_scores.abs().topk(40).indices].tolist()} <= set(drawn)


def test_one_attention_head_of_one_layer_can_be_drawn():
    case = small_case(nx.cycle_graph(3, nx.DiGraph), architecture=lambda *a, **k: GAT(*a, heads=2, **k))
    expected = case.explain(0, "attention")
    scene = Service([case]).scene("?index=0&methods=attention&layer=1&head=2", TAB)
    pairs = [(edge["source"], edge["target"]) for edge in scene.drawings[0]["edges"]]
    ends = map(tuple, expected.edge_index.T.tolist())
    assert (scene.layers, scene.heads, scene.drawings[0]["directed"]) == (2, 2, True)
    assert dict(zip(pairs, scene.panes[0].heat["edges"]["values"], strict=True)) == pytest.approx(
        dict(zip(ends, expected.details["head_scores"][0][1].tolist(), strict=True))
    )


@pytest.mark.parametrize(
    "address", ["?case=small&index=2", "?case=esol&index=C", "?case=esol&index=[Na%2B].[Cl-]", "?case=dishes"]
)
def test_lone_nodes_salts_and_typed_graphs_give_finite_charts(address):
    lonely = nx.disjoint_union(nx.path_graph(2), nx.empty_graph(1))
    service = Service([small_case(lonely), "esol", "dishes"])
    scene = service.scene(address + "&methods=lrp,sensitivity", TAB)
    evidence = Evidence(service.results, scene.subject, ["lrp", "sensitivity"])
    numbers = [*node_scores(scene).values(), *evidence.ratios().shares["lrp"]]
    numbers += [score for _, score in evidence.top_features(evidence.leading_node())["lrp"]]
    numbers += [score for _, score in evidence.sources().get("lrp", [])]
    assert torch.tensor(numbers).isfinite().all()


@pytest.mark.parametrize("method", sorted(METHODS))
def test_a_form_left_at_its_defaults_changes_nothing(method):
    settings = declared_settings(METHODS[method])
    assert [setting.name for setting in settings] == list(METHODS[method].settings.model_fields)
    typed = {setting.name: str(setting.default) for setting in settings if setting.default is not None}
    assert changed_settings(method, typed) == {}


def test_a_typed_molecule_is_recognised_however_it_is_spelled():
    case = gg.load("esol")
    listed = suggestions(case, "ethanol")[0][0]
    graph = case.graph(int(listed.index))
    respelled = Chem.MolToSmiles(Chem.MolFromSmiles(graph.smiles), allHsExplicit=True)
    assert Service([case]).scene({"index": respelled}, TAB).title == listed.name
    assert predict(case, respelled).label == listed.prediction.label


def test_names_in_a_csv_are_not_formulas():
    names = ["=1+1", "+x", "-x", "@x", 'Zoë, "<b>"', "a\nb", "plain"]
    subject = Service([small_case(nx.star_graph(6), node_names=names)]).subject("?index==1%2B1")
    rows = csv.DictReader(io.StringIO(export.to_csv(subject, subject.explain("lrp", {}))))
    assert [row["name"] for row in rows if row["kind"] == "node"] == ["'" + n for n in names[:4]] + names[4:]
