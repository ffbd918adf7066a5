import subprocess
import sys

import pytest
from rdkit import Chem, RDConfig
from rdkit.Chem.rdMolDescriptors import CalcMolFormula

from glassgraph import GlassgraphError
from glassgraph.graphs import sources
from glassgraph.graphs.molecules import ATOM_FEATURES, BOND_FEATURES, MAX_ATOMS, featurize
from glassgraph.graphs.solubility import read_esol, read_familiar_molecules


def named(names, row):
    return {name: value for name, value in zip(names, row.tolist(), strict=True) if value}


def test_the_features_of_vanillin():
    graph = featurize("O=Cc1ccc(O)c(OC)c1")
    assert graph.x.shape == (11, 47)
    assert named(ATOM_FEATURES, graph.x[0]) == {"degree": 1, "is O": 1}
    assert named(ATOM_FEATURES, graph.x[9]) == {"degree": 1, "hydrogens": 3, "implicit valence": 3, "is C": 1}
    assert named(BOND_FEATURES, graph.edge_attr[0]) == {"conjugated": 1, "in a ring": -1, "double": 1}
    assert named(BOND_FEATURES, graph.edge_attr[4]) == {"conjugated": 1, "in a ring": 1, "aromatic": 1}
    assert named(BOND_FEATURES, graph.edge_attr[16]) == {"conjugated": -1, "in a ring": -1, "single": 1}


def test_edges_follow_rdkits_bonds_with_both_directions_adjacent():
    smiles = "Cn1cnc2c1c(=O)n(C)c(=O)n2C"
    graph = featurize(f"  {smiles}\n")
    bonds = [[bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()] for bond in Chem.MolFromSmiles(smiles).GetBonds()]
    assert graph.smiles == smiles
    assert graph.edge_index[:, ::2].T.tolist() == bonds
    assert graph.edge_index[:, 1::2].equal(graph.edge_index[:, ::2].flip(0))
    assert graph.edge_attr[::2].equal(graph.edge_attr[1::2])


@pytest.mark.parametrize(("smiles", "atoms"), [("C", 1), ("[Na+].[Cl-]", 2), ("[Xe]", 1)])
def test_molecules_with_no_bond(smiles, atoms):
    graph = featurize(smiles)
    assert graph.validate()
    assert (graph.num_nodes, graph.edge_index.shape, graph.edge_attr.shape) == (atoms, (2, 0), (0, 6))
    assert graph.x[:, 3:].sum(dim=1).tolist() == [1] * atoms


@pytest.mark.parametrize(
    ("smiles", "cause"),
    [
        ("", "empty"),
        (" \n", "empty"),
        ("CCO ethanol", "a space at position 4"),
        ("CC\nO", "a space at position 3"),
        ("CCOé", "the character 'é'"),
        ("CC\0O", "the character"),
        ("C1CC", "RDKit cannot read it"),
        ("ethanol", "RDKit cannot read it"),
        ("C(C)(C)(C)(C)C", "valence"),
        pytest.param("C" * (MAX_ATOMS + 1), f"limit is {MAX_ATOMS}", id="large"),
        pytest.param("C" * 1_000_000, "1,000,000 characters", id="huge"),
    ],
)
def test_a_bad_smiles_gets_one_message(smiles, cause, capfd):
    with pytest.raises(GlassgraphError, match=cause):
        featurize(smiles)
    assert capfd.readouterr().err == ""


def test_the_atom_limit_is_inclusive():
    assert featurize("C" * MAX_ATOMS).num_nodes == MAX_ATOMS


def test_rdkit_is_loaded_only_when_needed():
    check = "import sys, glassgraph.gallery; sys.exit('rdkit' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_familiar_molecules_need_no_file_of_rdkits(monkeypatch, tmp_path):
    monkeypatch.setattr(RDConfig, "RDDataDir", str(tmp_path))
    molecules = {graph.name: Chem.MolFromSmiles(graph.smiles) for graph in read_familiar_molecules().data}
    formulas = {
        "Sucrose": "C12H22O11",
        "Caffeine": "C8H10N4O2",
        "Cholesterol": "C27H46O",
        "Testosterone": "C19H28O2",
        "Penicillin G": "C16H18N2O4S",
        "Diazepam": "C16H13ClN2O",
        "Vitamin C": "C6H8O6",
        "Stearic acid": "C18H36O2",
    }
    assert {name: CalcMolFormula(molecules[name]) for name in formulas} == formulas
    assert not any(name.startswith("NCI") for name in molecules)


@pytest.mark.real_data
def test_esol_has_the_measured_target_and_holds_out_its_last_rows():
    if not sources.is_present("esol"):
        pytest.skip("the ESOL set is not in GLASSGRAPH_DATA")
    esol = read_esol()
    assert esol.data[0].y.item() == pytest.approx(-0.77)
    assert esol.splits["train"] + esol.splits["val"] == list(range(789))
    assert esol.splits["test"] == list(range(789, len(esol.data))) == list(range(789, 1128))
