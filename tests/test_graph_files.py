"""Each graph format against networkx or PyG, and the limits."""

import gzip
import io
import pickle
import zipfile
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.io import read_tu_data

from glassgraph import GlassgraphError
from glassgraph.graphs import file
from glassgraph.graphs.file import File
from glassgraph.graphs.readers import read, read_files
from glassgraph.settings import read_settings

EDGES = torch.tensor([[0, 1, 2, 2], [1, 2, 0, 3]])
X, Y = torch.arange(8.0).reshape(4, 2), torch.tensor([0, 1, -1, 1])
WRITERS = {"graphml": nx.write_graphml, "gexf": nx.write_gexf, "gml": nx.write_gml}


def files(**contents):
    return [
        File(
            name.replace("__", "."), content.encode() if isinstance(content, str) else content, uploaded=True
        )
        for name, content in contents.items()
    ]


def pairs(contents):
    names = contents.graphs.node_names
    return [(names[a], names[b]) for a, b in contents.graphs.data.edge_index.T.tolist()]


def saved(write, content):
    write(content, stream := io.BytesIO())
    return stream.getvalue()


def npz(**arrays):
    return saved(lambda content, stream: np.savez_compressed(stream, **content), arrays)


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def network():
    graph = nx.relabel_nodes(nx.gnm_random_graph(12, 30, seed=1, directed=True), lambda n: f'N&"é{n}')
    for number, node in enumerate(graph):
        graph.nodes[node].update({"team": "ab"[number % 2]} | ({"age": number + 0.5} if number % 3 else {}))
    nx.set_edge_attributes(graph, {edge: n + 0.25 for n, edge in enumerate(graph.edges)}, "weight")
    return graph


@pytest.mark.parametrize("kind", WRITERS)
def test_what_networkx_writes_comes_back(kind):
    graph = network()
    contents = read_files([File(f"g.{kind.upper()}", saved(WRITERS[kind], graph))])
    assert (contents.graphs.node_names, pairs(contents), contents.directed) == (
        [*graph],
        [*graph.edges],
        True,
    )
    for name in ("team", "age"):
        assert contents.table.columns[name].cells() == [str(value) for _, value in graph.nodes(name, "")]
    assert contents.edge_table.numbers("weight")[0].tolist() == [w for *_, w in graph.edges(data="weight")]


def test_gephis_early_gexf_defaults_and_repeated_gml_edges():
    gexf = """<gexf xmlns="http://www.gephi.org/gexf"><graph><attributes class="node">
        <attribute id="0" title="kind"><default>plain</default></attribute></attributes>
        <nodes><node id="7" label="A"><attvalues><attvalue id="0" value="rare"/></attvalues></node>
        <node id="3" label="B"/></nodes><edges><edge source="3" target="7"/></edges></graph></gexf>"""
    contents = read_files(files(g__gexf=gexf))
    assert (pairs(contents), contents.table.columns["kind"].cells()) == ([("B", "A")], ["rare", "plain"])
    gml = (
        'graph [ # note\n node [ id 1 source "x" graphics [ x 1 ] ] node [ id 2 ]'
        + " edge [ source 1 target 2 ]" * 2
    )
    contents = read_files(files(g__gml=gml + "]"))
    assert (pairs(contents), list(contents.table.columns)) == ([("1", "2")] * 2, ["source"])


@pytest.mark.parametrize(
    "edges",
    [
        "Source,Target\n007,7\n7,NA\n",
        "Friendships\n\nweight;TO;FROM\n0,5;7;007\n\n1;NA;7\n",
        "# Directed graph\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n007\t7\n7\tNA\n",
        "007  7\n7 NA\n",
        ",source,target\n0,007,7\n1,7,NA\n",
    ],
)
def test_ids_are_text_in_every_form_of_edge_table(edges):
    assert pairs(read_files(files(e__txt=edges))) == [("007", "7"), ("7", "NA")]


@settings(max_examples=30)
@given(st.lists(st.text("aé1", min_size=1, max_size=30), min_size=2, max_size=8))
def test_ids_of_any_length_stay_whole_however_late_they_come(ids):
    edges = [("a", "b")] * 300 + list(pairwise(ids))
    assert pairs(read_files(files(e__csv="u,v\n" + "".join(f"{a},{b}\n" for a, b in edges)))) == edges


def test_a_node_table_sets_the_order_and_what_does_not_match_is_reported():
    nodes = ",Person,age\n0,Cy,30\n1,Ann,40\n2,Bob,50\n3,Loner,60\n"
    contents = read_files(files(people__csv=nodes, ties__csv="source,target\nann,Bob\nBob,Cy\nCy,Zed\nCy,\n"))
    assert pairs(contents) == [("Ann", "Bob"), ("Bob", "Cy"), ("Cy", "Zed")]
    assert contents.table.columns["age"].cells() == ["30", "40", "50", "60", ""]
    assert ("'Zed'" in contents.notes[0], "'Loner'" in contents.notes[1]) == (True, True)
    assert contents.skipped == ["row 5: it lacks a source or a target."]


def test_a_row_of_totals_is_no_node_unless_an_edge_names_it():
    nodes = "id,age\nAnn,40\nBob,50\nTotal,90\nMean:,45\n"
    contents = read_files(files(people__csv=nodes, ties__csv="source,target\nAnn,Bob\n"))
    assert contents.table.columns["age"].cells() == ["40", "50"]
    assert contents.skipped == [f"people.csv, row {row}: it sums up the table." for row in (4, 5)]
    firms = read_files(files(people__csv=nodes, ties__csv="source,target\nAnn,Bob\nBob,Total\n"))
    assert firms.table.columns["age"].cells() == ["40", "50", "90"]


def csr(prefix, matrix):
    matrix = sparse.csr_array(matrix)
    return {f"{prefix}{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}


ADJACENCY = sparse.coo_array((np.ones(4), EDGES.numpy()), (4, 4))


@pytest.mark.parametrize(
    "arrays",
    [
        {"edge_index": EDGES, "x": X, "y": Y, "metadata": np.array({}, dtype=object)},
        {"edges": EDGES.T, "node_features": X, "node_labels": Y[:, None]},
        {**csr("adj_", ADJACENCY), **csr("attr_", X.numpy()), "labels": Y},
        {**csr("adj_matrix.", ADJACENCY), **csr("attr_matrix.", X.numpy()), "labels": Y},
        {"adj": ADJACENCY.toarray(), "features": X, "labels": np.array([[1, 0], [0, 1], [0, 0], [0, 1]])},
    ],
)
def test_the_usual_layouts_of_npz(arrays):
    contents = read_files(files(g__npz=npz(**arrays)))
    assert contents.graphs.data.edge_index.equal(EDGES)
    assert contents.graphs.data.x.equal(X)
    assert contents.table.columns[contents.target].cells() == ["0", "1", "", "1"]


def test_an_adjacency_matrix_keeps_its_weights():
    data = read_files(files(g__npz=npz(adj=np.array([[0, 2.5], [1, 0]])))).graphs.data
    assert (data.edge_index.tolist(), data.edge_weight.tolist()) == ([[0, 1], [1, 0]], [2.5, 1])


def test_saved_pyg_data_in_each_form(tmp_path):
    graphs = [Data(x=X + n, edge_index=EDGES[:, n:], y=torch.tensor([n])) for n in range(3)]
    torch.save(graphs, tmp_path / "list.pt")
    InMemoryDataset.save(graphs, str(tmp_path / "processed.pt"))
    for name in ("list.pt", "processed.pt"):
        contents = read(tmp_path / name)
        assert contents.table.columns["y"].cells() == ["0", "1", "2"]
        for own, graph in zip(contents.graphs.data, graphs, strict=True):
            assert (own.x.equal(graph.x), own.edge_index.equal(graph.edge_index)) == (True, True)
    graph = Data(x=X, edge_index=EDGES, y=Y, train_mask=Y == 1, test_mask=Y == 0)
    for content in (graph, graph.to_dict()):
        torch.save(content, tmp_path / "one.pt")
        assert read(tmp_path / "one.pt").table.columns["split"].cells() == ["test", "train", "", "train"]


def test_a_tu_folder_and_its_zip_give_what_pyg_reads(tmp_path):
    parts = {
        "A": "1, 2\n2, 1\n3, 4\n4, 3\n4, 5\n5, 4\n",
        "graph_indicator": "1\n1\n2\n2\n2\n",
        "graph_labels": "-1\n1\n",
        "node_labels": "0\n2\n1\n0\n2\n",
        "node_attributes": "0.5\n1.5\n2.5\n3.5\n4.5\n",
        "edge_labels": "0\n0\n1\n1\n0\n0\n",
    }
    for part, text in parts.items():
        (tmp_path / f"DS_{part}.txt").write_text(text)
    expected = read_tu_data(str(tmp_path), "DS")[0]
    archive = zipped({f"DS/DS_{part}.txt": text for part, text in parts.items()})
    for contents in (read(tmp_path), read_files(files(DS__zip=archive))):
        assert contents.table.columns["label"].cells() == ["-1", "1"]
        for key, axis in (("x", 0), ("edge_attr", 0), ("edge_index", 1)):
            assert torch.cat([graph[key] for graph in contents.graphs.data], axis).equal(expected[key])


LAUGHS = (
    '<!DOCTYPE g [<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;">]><graphml><graph><node id="&b;"/></graph></graphml>'
)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"g__graphml": LAUGHS}, "expand without bound"),
        ({"g__graphml": "<a>" * 1000}, "deep"),
        ({"g__graphml": "<graphml><graph><node id='a'/>"}, "cannot be read as XML"),
        ({"g__graphml": "<graphml><graph/><graph/></graphml>"}, "several graphs"),
        ({"g__gml": "graph [ node [ id 1 ]"}, "cut short"),
        ({"g__gml": "graph [ node [ id 1 ] ]"}, "no edges"),
        (
            {"e__csv": "source,target\na,b\n", "nodes__csv": "id,n\na,1\nb,2\na,3\n"},
            "'a' twice, in row 2 and row 4",
        ),
        (
            {"e__csv": "source,target\na,b\n", "nodes__csv": "id,n\nc,1\nd,2\n"},
            "No column of nodes.csv holds",
        ),
        ({"g__npz": npz(edge_index=EDGES, x=X[:3])}, "3 nodes, but its edges run from node 0 to 3"),
        ({"g__npz": npz(edge_index=EDGES * 10**12)}, "more than 5,000,000 nodes"),
        ({"g__npz": npz(edge_index=EDGES, x=np.array([{}], dtype=object))}, "'x' in g.npz is a pickle"),
        ({"g__npz": npz(other=X)}, "no edges among its arrays"),
        ({"g__pt": saved(torch.save, Data(edge_index=EDGES))}, "never unpickled"),
        ({"g__zip": zipped({"g.pt": saved(torch.save, Data(edge_index=EDGES))})}, "never unpickled"),
        ({"g__xlsx": "source,target"}, "cannot be read"),
        ({"g__xls": "old"}, "Save it as .xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_named_and_nothing_is_unpickled(given, cause, monkeypatch):
    for module, loader in ((pickle, "load"), (pickle, "loads"), (torch, "load")):
        monkeypatch.setattr(module, loader, None)
    with pytest.raises(GlassgraphError, match=cause):
        read_files(files(**given))


@pytest.mark.parametrize("name", ["a.zip", "a.npz", "a.xlsx", "a.csv.gz"])
def test_an_archive_that_swells_is_refused(name, monkeypatch):
    monkeypatch.setattr(file, "_ALWAYS_UNPACKED", 10**6)
    content = b"0" * 3 * 10**6
    with pytest.raises(GlassgraphError, match="unpacks to more than 1 MB"):
        read_files(
            [File(name, gzip.compress(content) if name.endswith("gz") else zipped({"a.csv": content}))]
        )


@pytest.mark.parametrize(("what", "count"), [("nodes", 4), ("edges", 3), ("columns", 2)])
def test_a_limit_is_inclusive(what, count, monkeypatch):
    given = files(e__csv="source,target\na,b\nb,c\nc,d\n")
    monkeypatch.setitem(file.LIMITS, what, count)
    assert read_files(given).summary() == "4 nodes and 3 edges"
    monkeypatch.setitem(file.LIMITS, what, count - 1)
    with pytest.raises(GlassgraphError, match=f"more than {count - 1} {what}"):
        read_files(given)


SOUND = {
    **{f"g.{kind}": saved(write, network()) for kind, write in WRITERS.items()},
    "g.npz": npz(edge_index=EDGES, x=X, y=Y),
    "g.csv": b'source,target,weight\na,b,1\n"b",c,2\n',
    "m.csv": b"smiles,y\nCCO,1\nCC,2\n",
    "g.zip": zipped({"D_A.txt": "1,2\n2,1\n", "D_graph_indicator.txt": "1\n1\n"}),
}


@settings(max_examples=250)
@given(
    name=st.sampled_from(list(SOUND)),
    place=st.floats(0, 1),
    cut=st.integers(0, 40),
    put=st.binary(max_size=3),
)
def test_a_damaged_file_is_read_or_refused(name, place, cut, put):
    at = int(place * len(SOUND[name]))
    try:
        contents = read_files([File(name, SOUND[name][:at] + put + SOUND[name][at + cut :])])
    except GlassgraphError as error:
        assert "\n" not in str(error)
    else:
        data = contents.graphs.data
        assert len(contents.table) == (len(data) if isinstance(data, list) else data.num_nodes)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "nodes", "summary", "skipped"),
    [
        ("political-books-network.graphml", None, "105 nodes and 441 edges", 0),
        ("quaker-edges.csv", "quaker-nodes.csv", "96 nodes and 162 edges", 0),
        ("diseasome.gexf", None, "1,419 nodes and 3,926 edges", 0),
        ("polblogs.gml", None, "1,490 nodes and 19,090 edges", 0),
        ("LesMiserables.gexf", None, "77 nodes and 254 edges", 0),
        ("cdk2.sdf", None, "47 molecules", 0),
        ("first_5K.smi", None, "4,991 molecules", 8),
    ],
)
def test_public_files_open_as_they_are(name, nodes, summary, skipped):
    folder = read_settings().data and read_settings().data / "user-files"
    if not folder or not folder.is_dir():
        pytest.skip("user-files is not in GLASSGRAPH_DATA")
    contents = read(folder / name, nodes and folder / nodes)
    assert (contents.summary(), len(contents.skipped)) == (summary, skipped)
