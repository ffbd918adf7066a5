from collections import Counter

import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from glassgraph.service.layout import place_nodes
from glassgraph.service.molecules import depict

LARGEST_NODE = 28


@pytest.mark.parametrize(
    "graph",
    [
        nx.empty_graph(1),
        nx.empty_graph(5),
        nx.path_graph(2),
        nx.star_graph(59),
        nx.complete_graph(12),
        nx.karate_club_graph(),
        nx.disjoint_union(nx.cycle_graph(5), nx.Graph([(0, 0), (0, 1)])),
    ],
    ids=["one node", "no edges", "one edge", "hub", "clique", "karate", "two parts and a loop"],
)
def test_nodes_never_overlap_and_a_layout_repeats(graph):
    pairs = np.array(graph.edges, dtype=np.int64).reshape(-1, 2)
    positions = place_nodes(len(graph), pairs)
    assert np.isfinite(positions).all()
    assert (pdist(positions) > LARGEST_NODE).all()
    assert np.array_equal(positions, place_nodes(len(graph), pairs))


def test_a_path_is_laid_out_in_order():
    positions = place_nodes(8, np.array(nx.path_graph(8).edges))
    assert (np.diff(np.linalg.norm(positions - positions[0], axis=1)) > 0).all()


@pytest.mark.parametrize(
    ("smiles", "labels"),
    [
        ("C", ["CH₄"]),
        ("O", ["H₂O"]),
        ("[Na+].[Cl-]", ["Na⁺", "Cl⁻"]),
        ("[Ca+2].[OH-]", ["Ca²⁺", "OH⁻"]),
        ("C[N+](=O)[O-]", ["", "N⁺", "O", "O⁻"]),
        ("[13CH4]", ["¹³CH₄"]),
    ],
)
def test_atoms_are_labelled_as_a_chemist_would(smiles, labels):
    assert depict(smiles).labels == labels


def test_hydrogens_point_away_from_the_bond():
    glycol = depict("OCCO")
    left, right = sorted((0, 3), key=lambda atom: glycol.positions[atom].real)
    assert (glycol.labels[left], glycol.labels[right]) == ("HO", "OH")


def test_a_bond_has_as_many_lines_as_its_order():
    lines = Counter((stroke.begin, stroke.end) for stroke in depict("C=CC#N").strokes)
    assert lines == {(0, 1): 2, (1, 2): 1, (2, 3): 3}


def test_benzene_has_three_double_bonds_inside_its_ring():
    benzene = depict("c1ccccc1")
    centre = sum(benzene.positions) / 6
    reaches = sorted(abs(sum(stroke.segment) / 2 - centre) for stroke in benzene.strokes)
    assert len(reaches) == 9
    assert reaches[2] < reaches[3] - 1
    assert reaches[3] == pytest.approx(reaches[-1], rel=1e-3)


def test_mirror_images_are_drawn_differently():
    assert depict("C[C@H](N)O").strokes != depict("C[C@@H](N)O").strokes
