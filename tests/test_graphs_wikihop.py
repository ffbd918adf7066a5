import json
import re
from collections import Counter
from itertools import permutations

import networkx as nx
import pytest

from glassgraph import GlassgraphError
from glassgraph.graphs.chains import generate_chains
from glassgraph.graphs.mentions import LINK_TYPES, MAX_MENTIONS, from_wikihop
from glassgraph.graphs.wikihop import parse_wikihop
from glassgraph.graphs.words import read_text
from glassgraph.settings import read_settings

RECORD = {
    "id": "mine",
    "query": "country_of_birth ada quill",
    "supports": [
        "Ada Quill is a poet. She was born in Port Elm.",
        "Port Elm lies in NORLAND. It faces Norlandia, and it is small.",
        "Many left Sudia. They never returned.",
    ],
    "candidates": ["norland", "port elm", "sudia", "atlantis"],
    "answer": "Norland",
}
SAMPLES = {"dev.sample.json": 28, "train.sample.json": 22}


def sample(file):
    folder = read_settings().data
    if not folder or not (folder / "wikihop" / file).is_file():
        pytest.skip("the WikiHop samples are not in GLASSGRAPH_DATA")
    return read_text(folder / "wikihop" / file)


def written(**changes):
    return json.dumps(RECORD | changes)


def typed_edges(graph):
    pairs = zip(graph.edge_index.T.tolist(), graph.edge_type.tolist(), strict=True)
    return sorted((*ends, LINK_TYPES[kind]) for ends, kind in pairs)


def edges_by_definition(graph):
    documents, entities = graph.spans[:, 0].tolist(), graph.candidate.tolist()
    kinds = {
        (True, True): ["COREF", "DOC-BASED"],
        (True, False): ["DOC-BASED"],
        (False, True): ["MATCH"],
        (False, False): ["COMPLEMENT"],
    }
    return [
        (a, b, kind)
        for a, b in permutations(range(graph.num_nodes), 2)
        for kind in kinds[documents[a] == documents[b], entities[a] == entities[b]]
    ]


def test_mentions_pronouns_and_edges():
    (graph,) = from_wikihop(written())
    assert graph.node_names == ["Ada Quill", "She", "Port Elm", "Port Elm", "NORLAND", "It", "Sudia"]
    assert graph.candidate.tolist() == [-1, -1, 1, 1, 0, 1, 2]
    assert graph.is_subject.tolist() == [True, True] + [False] * 5
    assert graph.spans[:, 0].tolist() == [0, 0, 0, 1, 1, 1, 2]
    assert graph.y.tolist() == [0]
    assert typed_edges(graph) == edges_by_definition(graph)
    assert Counter(kind for *_, kind in typed_edges(graph)) == {
        "MATCH": 4,
        "DOC-BASED": 12,
        "COREF": 4,
        "COMPLEMENT": 26,
    }


def test_a_record_needs_no_answer():
    assert from_wikihop(written(answer=None))[0].y.tolist() == [-1]


@pytest.mark.parametrize(
    "text",
    [f"{written()}\r\n{written()}\r\n", "\ufeff" + json.dumps([RECORD, RECORD | {"notes": []}], indent=2)],
    ids=["a record a line", "indented"],
)
def test_text_as_people_save_it(text):
    assert parse_wikihop(text) == 2 * parse_wikihop(written())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" [] ", "holds no record"),
        (f"[\n{written()},\n{written()[:40]}", "line 3, column .* not valid JSON"),
        ("[" * 100_000, "is nested too deeply"),
        (f"[{written()}, 7]", "record 2: "),
        (f"[{written()}, {{}}]", "record 2: `query`: Field required"),
        (written(supports="One text"), r"record 1 \(mine\): `supports`: .* list"),
        (written(query="country"), "record 1 .* a relation and a subject"),
        (written(answer="mars"), "record 1 .* 'mars' is not among the candidates"),
        (written(candidates=["norland", " "]), "record 1 .* empty"),
        (written(candidates=["norland"] * 81), "record 1 .* at most 80"),
        (written(supports=["Nobody."]), "record 1: .* no document that mentions a candidate"),
        (written(supports=["Sudia " * 600]), f"record 1: .* more than {MAX_MENTIONS} mentions"),
        (written(supports=["a " * 100_002]), "record 1 .* more than 200,000 characters"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_fault_is_named_with_its_line_or_record(text, message):
    with pytest.raises(GlassgraphError, match=f"mine.json,? {message}"):
        from_wikihop(text, "mine.json")


@pytest.mark.real_data
@pytest.mark.parametrize(("file", "count"), SAMPLES.items())
def test_the_real_records(file, count):
    text = sample(file)
    graphs = from_wikihop(text)
    assert len(graphs) == count
    for graph, record in zip(graphs, json.loads(text), strict=True):
        assert graph.class_names[graph.y] == record["answer"]
        assert (graph.candidate == graph.y).any()
        found = Counter(zip(graph.candidate.tolist(), map(str.lower, graph.node_names), strict=True))
        for number, name in enumerate(record["candidates"]):
            if re.fullmatch(r"[a-z ]+", name):
                pattern = re.compile(rf"(?=\b{name}\b)")
                assert found[number, name] == sum(len(pattern.findall(t.lower())) for t in record["supports"])
    smallest = min(graphs, key=lambda graph: graph.num_nodes)
    assert typed_edges(smallest) == edges_by_definition(smallest)


def test_a_planted_chain_leads_from_the_subject_to_the_answer_in_three_steps():
    for graph in generate_chains(50, seed=5):
        chain = nx.DiGraph(graph.edge_index[:, graph.edge_truth].T.tolist())
        steps = list(nx.topological_generations(chain))
        assert len(steps) == 4
        assert sorted(steps[0]) == graph.is_subject.nonzero().flatten().tolist()
        assert graph.candidate[steps[3]].tolist() == graph.y.tolist()
        assert len(graph.candidate[steps[1] + steps[2]].unique()) == 1
        assert {LINK_TYPES[kind] for kind in graph.edge_type[graph.edge_truth]} == {"MATCH", "DOC-BASED"}
