"""Each featuriser here notes which atom became which node, and the matching must find that out for itself."""

import json
import random
import zlib

import pytest
import torch
from rdkit import Chem
from rdkit.Chem import AllChem
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import global_add_pool
from torch_geometric.utils import from_smiles, to_dense_adj

import glassgraph as gg
from glassgraph import studies
from glassgraph.graphs.atom_matching import match_atoms
from glassgraph.graphs.molecules import featurize
from glassgraph.service.keeping import finished_scene, keep
from glassgraph.service.service import Service

SMILES = [
    "OCCN",
    "NC(C)C(=O)O",
    "Oc1ccc(Cl)cc1",
    "FC(Cl)(Br)CC",
    "O=[N+]([O-])c1ccccn1",
    "CC(=O)Oc1ccccc1C(=O)O",
    "Cl.CN(C)CCO",
    "C1COCCN1",
    "SCC(C)O",
    "Cn1cnc2c1c(=O)n(C)c(=O)n2C",
    "NC(=O)CCC#N",
    "C1CCC2CCCCC2C1",
]


def shuffled(molecule):
    order = list(range(molecule.GetNumAtoms()))
    random.Random(zlib.crc32(Chem.MolToSmiles(molecule).encode())).shuffle(order)
    return Chem.RenumberAtoms(molecule, order)


PREPARE = {
    "as written": lambda molecule: molecule,
    "canonical": lambda molecule: Chem.MolFromSmiles(Chem.MolToSmiles(molecule)),
    "shuffled": shuffled,
    "hydrogens": lambda molecule: shuffled(Chem.AddHs(molecule)),
    "no salt": lambda molecule: shuffled(
        max(Chem.GetMolFrags(molecule, asMols=True), key=Chem.Mol.GetNumAtoms)
    ),
}
DESCRIBE = {
    "one-hot": lambda atom: [
        *(atom.GetTotalNumHs() == count for count in range(4)),
        *(atom.GetSymbol() == symbol for symbol in ["S", "O", "Br", "C", "F", "N", "Cl", "H"]),
    ],
    "counted from 0": lambda atom: [atom.GetAtomicNum() - 1, atom.GetDegree(), atom.GetTotalNumHs()],
    "mass": lambda atom: [atom.GetMass() / 100, atom.GetTotalDegree()],
    "element": lambda atom: [atom.GetAtomicNum()],
    "nothing": lambda atom: [1],
}


def featurizer(prepare, describe):
    def make(smiles):
        molecule = PREPARE[prepare](Chem.MolFromSmiles(smiles))
        return Data(
            x=torch.tensor([DESCRIBE[describe](atom) for atom in molecule.GetAtoms()], dtype=torch.float),
            edge_index=torch.tensor(Chem.GetAdjacencyMatrix(molecule)).nonzero().T,
            smiles=smiles,
            truth=json.dumps(kinds(molecule)),
        )

    return make


def kinds(molecule):
    return [[atom.GetSymbol(), atom.GetTotalNumHs(includeNeighbors=True)] for atom in molecule.GetAtoms()]


class Sum(nn.Module):
    def forward(self, x, batch):
        return global_add_pool(x.float().sum(1, keepdim=True), batch)


class ByElement(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(60, 1)

    def forward(self, z, batch):
        return global_add_pool(self.table(z), batch)


def case_of(make, smiles=SMILES, typed=True, model=Sum):
    return gg.Case(
        model(), [make(one) for one in smiles], "graph_regression", featurize=make if typed else None
    )


def assert_tied(case, index):
    graph, match = case.graph(index), match_atoms(case, index)
    assert match.molecule, (graph.smiles, match.reason)
    assert kinds(match.molecule) == json.loads(graph.truth), graph.smiles
    return Chem.GetAdjacencyMatrix(match.molecule)


@pytest.mark.parametrize("describe", ["one-hot", "counted from 0", "mass"])
@pytest.mark.parametrize("prepare", PREPARE)
def test_nodes_are_tied_to_their_own_atoms(prepare, describe):
    case = case_of(featurizer(prepare, describe))
    for index in [*case.indices(), "ClCCCO", "OC(=O)CC(N)=O"]:
        assert torch.tensor(assert_tied(case, index)).nonzero().T.equal(case.graph(index).edge_index)


@pytest.mark.parametrize("describe", DESCRIBE)
@pytest.mark.parametrize("prepare", ["canonical", "shuffled"])
def test_one_molecule_alone_gets_the_right_elements_or_none(prepare, describe):
    for smiles in SMILES:
        case = case_of(featurizer(prepare, describe), [smiles], typed=False)
        match = match_atoms(case, 0)
        assert match.molecule or describe not in ("element", "counted from 0")
        if match.molecule:
            assert [kind[0] for kind in kinds(match.molecule)] == [
                k[0] for k in json.loads(case.graph(0).truth)
            ]


def test_with_no_telling_feature_only_a_featuriser_that_keeps_the_order_is_believed():
    assert_tied(case_of(featurizer("as written", "nothing")), 0)
    # The list is canonical, so only a typed molecule shows that this featuriser renumbers.
    case = case_of(featurizer("canonical", "nothing"), [Chem.CanonSmiles(smiles) for smiles in SMILES])
    assert "several ways" in match_atoms(case, "OCCN").reason
    assert_tied(case, "C1CCC2CCCCC2C1")


def test_bond_types_tell_an_acids_oxygens_apart():
    def make(smiles):
        molecule = shuffled(Chem.MolFromSmiles(smiles))
        orders = torch.tensor(Chem.GetAdjacencyMatrix(molecule, useBO=True), dtype=torch.float)
        graph = featurizer("shuffled", "element")(smiles)
        return graph.update({"edge_attr": orders[orders > 0][:, None]})

    case = case_of(make)
    for index in (1, 5, "OC(=O)CCC(=O)O", "OC(=O)CC(O)C(=O)O"):
        assert_tied(case, index)


def test_pygs_featuriser():
    def make(smiles):
        molecule = Chem.MolFromSmiles(Chem.CanonSmiles(smiles))
        return from_smiles(Chem.CanonSmiles(smiles)).update(
            {"smiles": smiles, "truth": json.dumps(kinds(molecule))}
        )

    case = case_of(make)
    for index in case.indices():
        assert_tied(case, index)


def in_space(smiles):
    molecule = shuffled(Chem.AddHs(Chem.MolFromSmiles(smiles)))
    AllChem.EmbedMolecule(molecule, randomSeed=1)
    return Data(
        z=torch.tensor([atom.GetAtomicNum() for atom in molecule.GetAtoms()]),
        pos=torch.tensor(molecule.GetConformer().GetPositions(), dtype=torch.float) / 10,
        smiles=smiles,
        truth=json.dumps(kinds(molecule)),
    )


def test_coordinates_show_the_bonds_of_a_graph_with_no_edges():
    case = case_of(in_space, [*SMILES[:6], "IC1CC1C1CCC1"], typed=False, model=ByElement)
    for index in case.indices():
        bonded = torch.tensor(assert_tied(case, index)) > 0
        assert torch.cdist(case.graph(index).pos, case.graph(index).pos)[bonded].max() < 0.23


def test_edges_that_are_no_bonds_are_drawn_beside_the_bonds():
    class Near(ByElement):
        def forward(self, z, pos, batch):
            lengths = torch.cdist(pos, pos)
            source, target = ((lengths > 0) & (lengths < 0.2) & (batch[:, None] == batch)).nonzero().T
            own = self.table(z)
            return global_add_pool(own.index_add(0, target, own[source]), batch)

    case = case_of(in_space, ["CO"], typed=False, model=Near)
    service = Service([case])
    (drawing,) = finished_scene(service, service.subject({"index": "0", "methods": ["lrp"]})).drawings
    service.close()
    symbols = [kind[0] for kind in json.loads(case.graph(0).truth)]
    drawn = [
        (symbols[edge["source"]], symbols[edge["target"]], edge["unbonded"]) for edge in drawing["edges"]
    ]
    assert drawing["molecule"] and sum(not unbonded for *_, unbonded in drawn) == 5
    assert drawn.count(("H", "H", True)) == 3


def test_an_adjacency_matrix_shows_the_bonds():
    class Dense(nn.Module):
        def forward(self, x, adj):
            return (adj @ x).sum().reshape(1, 1)

    graph = featurizer("shuffled", "counted from 0")("CC(=O)Oc1ccccc1C(=O)O")
    graph.adj, graph.edge_index = to_dense_adj(graph.edge_index)[0], None
    assert_tied(gg.Case(Dense(), [graph], "graph_regression"), 0)


def test_a_complete_graph_must_be_in_the_order_of_its_smiles():
    def complete(prepare):
        graph = featurizer(prepare, "element")("OC(=O)CCN")
        return graph.update({"edge_index": (1 - torch.eye(6)).nonzero().T})

    assert_tied(case_of(complete, ["as written"], typed=False), 0)
    # The second graph shows that the first may be in order by chance.
    case = case_of(complete, ["as written", "canonical"], typed=False)
    assert [match_atoms(case, index).molecule for index in (0, 1)] == [None, None]


@pytest.mark.parametrize(
    ("claimed", "reason"),
    [
        ("OCCS", "other elements"),
        ("OC(C)N", "not the bonds"),
        ("OCCCCN", "not as many"),
        ("OC(", "cannot read"),
    ],
)
def test_a_graph_of_another_molecule_is_drawn_plainly_and_the_page_says_why(claimed, reason):
    make = featurizer("shuffled", "one-hot")
    case = case_of(lambda smiles: make(smiles).update({"smiles": claimed if smiles == "OCCN" else smiles}))
    service = Service([case])
    scene = finished_scene(service, service.subject({"index": "0", "methods": ["lrp"]}))
    service.close()
    assert not scene.drawings[0]["molecule"]
    assert any("plain graph" in fact and reason in fact for fact in scene.panes[0].heat["facts"])


def nitrogens(prepare):
    make = featurizer(prepare, "element")
    return lambda smiles: (graph := make(smiles)).update({"x": (graph.x == 7).float(), "z": graph.x.long()})


@pytest.mark.parametrize("prepare", ["shuffled", "hydrogens", "no salt"])
def test_the_drawing_the_export_and_the_study_agree_on_the_atom(prepare):
    case = case_of(nitrogens(prepare))
    service = Service([case])
    subject = service.subject({"index": "Cl.OC(C)CCN", "methods": ["lrp"]})
    rows = json.loads(keep(service, subject, "json", lambda _: None, {}))["panes"][0]["nodes"]
    drawn = finished_scene(service, subject).drawings[0]["nodes"]
    service.close()
    (top,) = [row for row in rows if row["score"]]
    assert top["name"] == "N" and "N" in drawn[top["node"]]["label"]
    groups = studies.run(case, "chemistry", molecule="Cl.OC(C)CCN")["groups"].set_index("group")["relevance"]
    assert groups["Primary amines"] == pytest.approx(1, abs=1e-4)
    assert groups["aliphatic hydroxyl groups"] == 0


def test_two_models_that_number_one_molecule_differently_get_a_drawing_each():
    cases = [
        gg.Case(Sum(), [make("OC(C)CCN")], "graph_regression", featurize=make, name=name)
        for name, make in (("one", nitrogens("as written")), ("two", nitrogens("shuffled")))
    ]
    service = Service(cases)
    view = {"case": "one", "index": "0", "methods": ["lrp", "lrp"], "panes": {1: {"case": "two"}}}
    scene = finished_scene(service, service.subject(view))
    service.close()
    assert {pane.slot.drawn.case.name for pane in scene.panes} == {"one", "two"}
    for pane in scene.panes:
        assert "N" in scene.drawings[pane.drawing]["nodes"][pane.explanation.node_scores.argmax()]["label"]


def test_our_own_graphs_are_tied_in_any_order():
    graph = featurize("[H]/N=C(/C)CC(=O)O")
    case = gg.Case(Sum(), [graph, graph.subgraph(torch.tensor([6, 2, 0, 5, 1, 4, 3]))], "graph_regression")
    for index in (0, 1):
        hydrogens = [count for _, count in kinds(match_atoms(case, index).molecule)]
        assert hydrogens == case.graph(index).x[:, 1].tolist()
