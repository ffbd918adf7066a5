from itertools import combinations

import pytest
from test_graphs_conllu import PLAIN, TEXT
from test_graphs_wikihop import written

import glassgraph as gg
from glassgraph.gallery import RECIPES
from glassgraph.graphs.mentions import LINK_TYPES, from_wikihop
from glassgraph.graphs.propositions import ARC_TYPES, from_conllu, own_sentences, propositions
from glassgraph.models.architectures import Architecture
from glassgraph.service import texts
from glassgraph.service.service import Service


@pytest.fixture
def service_of():
    services = []

    def start(name, graphs):
        recipe = RECIPES[name]
        model = Architecture(name=recipe.architecture, arguments=recipe.arguments).build()
        types = LINK_TYPES if name == "qa" else ARC_TYPES
        services.append(Service([gg.Case(model, graphs, recipe.task, edge_type_names=types)]))
        return services[-1]

    yield start
    for service in services:
        service.close()


def test_a_repeated_sentence_keeps_its_own_predicates(service_of):
    tree = texts.tree_of(service_of("srl", from_conllu(f"{TEXT}\n{TEXT}")).subject({"index": "2,0"}))
    assert [word.as_predicate and word.as_predicate[0] for word in tree.words] == [None, "2", None, "3"]
    assert (tree.predicate, tree.neighbours[0][0], tree.neighbours[1]) == (1, "1", None)


def test_arcs_that_overlap_are_on_different_levels(service_of):
    sentences = list(own_sentences())
    service = service_of("srl", [propositions(sentence)[0] for sentence in sentences])
    for position, sentence in enumerate(sentences):
        arcs = texts.tree_of(service.subject({"index": f"{position},0"})).arcs
        assert {arc.dependent: (arc.head, arc.label) for arc in arcs} == {
            word: arc
            for word, arc in enumerate(zip(sentence.heads, sentence.relations, strict=True))
            if arc[0] >= 0
        }
        gaps = [(arc.level, set(range(*sorted((arc.head, arc.dependent))))) for arc in arcs]
        assert not any(a[0] == b[0] and a[1] & b[1] for a, b in combinations(gaps, 2))


def test_mentions_that_overlap_share_a_passage(service_of):
    record = written(supports=["In the German Empire."], candidates=["german empire", "empire"], answer=None)
    (passages,) = texts.documents_of(service_of("qa", from_wikihop(record)).subject({})).passages
    assert [(passage.text, passage.mentions) for passage in passages] == [
        ("In the ", []),
        ("German ", [0]),
        ("Empire", [0, 1]),
        (".", []),
    ]


def test_too_much_text_is_refused(service_of, monkeypatch):
    service = service_of("srl", from_conllu(PLAIN))
    with pytest.raises(gg.GlassgraphError, match="up to 2,000,000 characters"):
        texts.open_text(service, service.subject({}), "a" * 2_000_001)
    monkeypatch.setattr(texts, "MOST_EDGES", 11)
    assert "more than 11 edges" in texts.open_text(service, service.subject({}), PLAIN).wait(60).message
    assert len(service.cases.offers) == 1


def test_a_read_only_server_takes_no_text(service_of, monkeypatch):
    monkeypatch.setenv("GLASSGRAPH_READ_ONLY", "1")
    service = service_of("srl", from_conllu(PLAIN))
    with pytest.raises(gg.GlassgraphError, match="read-only"):
        texts.open_text(service, service.subject({}), PLAIN)
