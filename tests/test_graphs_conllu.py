import gzip
from pathlib import Path

import conllu
import pytest

from glassgraph import GlassgraphError
from glassgraph.graphs import propositions, sources
from glassgraph.graphs.conllu import MAX_WORDS, parse_conllu
from glassgraph.graphs.propositions import ARC_TYPES, ROLES, from_conllu
from glassgraph.graphs.words import read_text

ROWS = [
    "1 Cats cat NOUN _ _ 2 nsubj _ _ _ ARG0 ARG0",
    "2 try try VERB _ _ 0 root _ _ try.01 V _",
    "3 to to PART _ _ 4 mark _ _ _ _ _",
    "4 sleep sleep VERB _ _ 2 xcomp _ _ sleep.01 ARG1 V",
]
TEXT = "# text = Cats try to sleep\n" + "".join(row.replace(" ", "\t") + "\n" for row in ROWS)
PLAIN = "".join("\t".join(row.split()[:10]) + "\n" for row in ROWS)


def test_a_graph_for_each_predicate():
    trying, sleeping = from_conllu(TEXT)
    assert [ROLES[role] for role in trying.y] == ["ARG0", "No role", "No role", "ARG1"]
    assert [ROLES[role] for role in sleeping.y] == ["ARG0", "No role", "No role", "No role"]
    assert sleeping.predicate.tolist() == [False, False, False, True] == sleeping.x[:, -1].bool().tolist()
    assert trying.predicate.tolist() == [False, True, False, False] == trying.x[:, -1].bool().tolist()
    assert sleeping.name == "Cats try to [sleep]"
    words = trying.node_names
    edges = zip(trying.edge_index.T.tolist(), trying.edge_type, strict=True)
    assert [(words[sender], words[receiver], ARC_TYPES[kind]) for (sender, receiver), kind in edges] == [
        ("try", "Cats", "nsubj (to dependent)"),
        ("Cats", "try", "nsubj (to head)"),
        ("sleep", "to", "mark (to dependent)"),
        ("to", "sleep", "mark (to head)"),
        ("try", "sleep", "xcomp (to dependent)"),
        ("sleep", "try", "xcomp (to head)"),
    ]


def test_with_no_roles_the_verbs_are_predicates_and_labels_are_unknown():
    graphs = from_conllu(PLAIN)
    assert [graph.name for graph in graphs] == ["Cats [try] to sleep", "Cats try to [sleep]"]
    assert graphs[0].y.tolist() == [-1] * 4
    assert from_conllu("1\tHello\t_\tINTJ\t_\t_\t0\troot\t_\t_")[0].name == "[Hello]"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\t", "   "),
        "\n \n" + TEXT.replace("\n", "\t\t\n") + "\t\t\n\n# the end\n",
        TEXT.replace("3\tto", "3-4\ttosleep" + "\t_" * 8 + "\n3\tto") + "4.1\tnap" + "\t_" * 8,
        TEXT.replace("xcomp", "xcomp:pred").replace("\troot", "\tROOT"),
    ],
    ids=["windows", "old mac", "spaces", "padding", "not words", "subtypes"],
)
def test_text_as_people_save_it(text):
    assert list(parse_conllu(text)) == list(parse_conllu(TEXT))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n\n", "holds no sentence"),
        ("Cats try to sleep", "line 1: a word needs 10 columns"),
        (TEXT + TEXT, "line 7: word 5 should come here.*empty line"),
        (TEXT.replace("PART", "TO"), "line 4: 'TO' in column 4"),
        (TEXT.replace("4\tmark", "9\tmark"), "line 4: the head '9'"),
        (TEXT.replace("4\tmark", "_\tmark"), "line 4: the head '_'"),
        (TEXT.replace("4\tmark", "3\tmark"), "line 4: the heads of word 3 lead back"),
        (TEXT.replace("0\troot", "4\tconj"), "line 3: the heads of word 2 lead back"),
        (TEXT + "\n" + TEXT.replace("xcomp", "dobj"), "line 11: 'dobj' in column 8"),
        (TEXT.replace("ARG1\tV", "ARG1"), "line 5: .* needs 13 columns, and this one has 12"),
        (TEXT.replace("sleep.01", "_"), "line 2: .* needs 12 columns, and this one has 13"),
        (
            "".join(f"{n}\ta\ta\tX\t_\t_\t{n - 1}\tdep\t_\t_\n" for n in range(1, MAX_WORDS + 2)),
            f"line {MAX_WORDS + 1}: .* more than {MAX_WORDS} words",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_with_its_line(text, message):
    with pytest.raises(GlassgraphError, match=f"mine.conllu,? {message}"):
        list(parse_conllu(text, "mine.conllu"))


def test_files_that_are_not_text(tmp_path):
    (tmp_path / "latin").write_bytes(TEXT.replace("sleep\tsleep", "rêver\trêver").encode("latin-1"))
    (tmp_path / "cut.gz").write_bytes(gzip.compress(TEXT.encode())[:-9])
    for name, message in [
        ("latin", "line 5: .* UTF-8"),
        ("cut.gz", "cannot be read"),
        ("no", "No such file"),
    ]:
        with pytest.raises(GlassgraphError, match=message):
            read_text(tmp_path / name)


@pytest.mark.real_data
def test_the_published_test_file_is_read_as_the_conllu_package_reads_it():
    if not sources.is_present("up-english-ewt"):
        pytest.skip("Universal Propositions is not in GLASSGRAPH_DATA")
    text = read_text(sources.locate("up-english-ewt")[1])
    ours, theirs = list(parse_conllu(text)), conllu.parse(text)
    for sentence, tokens in zip(ours, theirs, strict=True):
        words = [token for token in tokens if isinstance(token["id"], int)]
        assert sentence.words == [word["form"] for word in words]
        assert sentence.heads == [word["head"] - 1 for word in words]
        assert [label.split(":")[0] for label in sentence.relations] == [
            word["deprel"].split(":")[0] for word in words
        ]
    assert (len(ours), sum(len(s.words) for s in ours), sum(len(s.roles) for s in ours)) == (
        2077,
        25096,
        4799,
    )


def test_our_own_sentences_spell_their_text():
    text = Path(propositions.__file__).with_name("sentences.conllu").read_text()
    written = [line.removeprefix("# text = ") for line in text.splitlines() if line.startswith("# text")]
    assert written == [" ".join(s.words).replace(" .", ".") for s in propositions.own_sentences()]
