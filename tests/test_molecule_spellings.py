"""One molecule, however it is written: as a graph, in an SDF file, in a stored bundle and as a search."""

import io
import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from rdkit import Chem

import glassgraph as gg
from glassgraph import bundle, gallery
from glassgraph.graphs import sources
from glassgraph.graphs.atom_matching import match_atoms
from glassgraph.graphs.molecules import ATOM_FEATURES, featurize, skeleton
from glassgraph.graphs.readers import read
from glassgraph.graphs.solubility import read_esol, read_familiar_molecules
from glassgraph.models.tasks import run
from glassgraph.service.molecules import search, structure_svg

AWKWARD = [
    "CC(C)[C@@H]1CC[C@@H](C)C[C@H]1O",
    "[H]/N=C(\\C)NCC",
    "C/C=C/C=C\\C(=O)[O-].[Na+]",
    "c1ccc2[nH]ccc2c1",
    "C[N+](C)(C)CC[NH3+]",
    "C[S@](=O)c1ccccc1N(=O)=O",
    "C[C@H]1CC[C@@H](O)CC1",
    "[2H]C([2H])([2H])O",
    "C[SiH2]C",
    "N->[Pt](Cl)(Cl)<-N",
]


@pytest.fixture(scope="module")
def real():
    return [graph.smiles for graph in read_familiar_molecules().data]


@pytest.fixture(scope="module")
def esol():
    return gg.load("esol")


def renumbered(molecule, generator):
    return Chem.RenumberAtoms(
        molecule, generator.sample(range(molecule.GetNumAtoms()), molecule.GetNumAtoms())
    )


def spellings(smiles, generator):
    molecule = Chem.MolFromSmiles(smiles)
    flat = Chem.Mol(molecule)
    Chem.RemoveStereochemistry(flat)
    for form, options in [
        (flat, {}),
        (molecule, {"allHsExplicit": True, "allBondsExplicit": True}),
        (molecule, {"kekuleSmiles": True}),
        (Chem.AddHs(molecule), {}),
    ]:
        yield Chem.MolToSmiles(renumbered(form, generator), canonical=False, **options)


def test_every_spelling_gets_one_prediction(esol, real):
    generator = random.Random(0)
    for smiles in [*AWKWARD, *real[:44], *real[44::12]]:
        written = [smiles, *spellings(smiles, generator)]
        with torch.no_grad():
            outputs = [run(esol.model, esol.featurize(one).to(esol.device)).item() for one in written]
        assert outputs == pytest.approx([outputs[0]] * 5, abs=1e-4), written
        assert len(set(map(skeleton, written))) == 1


@pytest.mark.parametrize("name", ["esol", "benzene", "logic8", "crippen", "bbbp"])
def test_the_gallery_names_the_featuriser_that_ignores_spelling(name):
    manifest = json.loads((gallery.RECIPES[name].folder / bundle.MANIFEST).read_bytes())
    assert manifest["featurizer"] in ("atoms_and_bonds_2", "atoms_only_2")


def test_an_sdf_file_keeps_its_order_of_atoms_and_its_stereochemistry(esol, real, tmp_path):
    generator, text = random.Random(1), io.StringIO()
    given = [*AWKWARD[:1], *AWKWARD[2:], *real[:44]]
    with Chem.SDWriter(text) as writer:
        for smiles in given:
            writer.write(renumbered(Chem.MolFromSmiles(smiles), generator))
    (path := tmp_path / "set.sdf").write_text(text.getvalue())
    case = gg.load("esol", data=path)
    for index, molecule in enumerate(Chem.SDMolSupplier(str(path))):
        graph, symbols = case.graph(index), [atom.GetSymbol() for atom in molecule.GetAtoms()]
        assert [ATOM_FEATURES[3 + row.argmax()] for row in graph.x[:, 3:]] == [f"is {s}" for s in symbols]
        bonds = torch.tensor(Chem.GetAdjacencyMatrix(molecule)).nonzero().tolist()
        assert sorted(graph.edge_index.T.tolist()) == bonds
        assert graph.smiles.count(".") == given[index].count(".")
        assert Chem.CanonSmiles(graph.smiles) == Chem.MolToSmiles(molecule)
        assert [atom.GetSymbol() for atom in match_atoms(case, index).molecule.GetAtoms()] == symbols
    torch.testing.assert_close(case.predict_many(case.indices()), esol.predict_many(given), atol=1e-4, rtol=0)
    assert read(path).graphs.featurizer == "atoms_and_bonds_2"


def as_first_released(smiles):
    """The three counts of each atom, from RDKit's reading of the text."""
    atoms = Chem.MolFromSmiles(smiles).GetAtoms()
    return [[atom.GetDegree(), atom.GetTotalNumHs(), atom.GetNumImplicitHs()] for atom in atoms]


def test_a_stored_bundle_keeps_the_featuriser_that_it_was_trained_with():
    case = gg.load(Path(__file__).with_name("bundles-v1") / "molecules-gin")
    for smiles in [*AWKWARD, "[CH3][CH2][OH]"]:
        assert case.graph(smiles).x[:, :3].tolist() == as_first_released(smiles)


def test_so_does_a_stored_bundle_that_names_its_data_set(tmp_path, monkeypatch):
    monkeypatch.delenv("GLASSGRAPH_DATA", raising=False)
    monkeypatch.setenv("GLASSGRAPH_DOWNLOADS", str(tmp_path))
    shipped = bundle.read(gallery.RECIPES["esol"].folder)
    bundle.save(replace(shipped, graphs=read_familiar_molecules(as_written=True)), tmp_path / "old")
    manifest = json.loads((tmp_path / "old" / bundle.MANIFEST).read_bytes())
    del manifest["featurizer"]
    (tmp_path / "old" / bundle.MANIFEST).write_text(json.dumps(manifest))
    case = gg.load(tmp_path / "old")
    for graph in [*case.data, case.graph(AWKWARD[0])]:
        assert graph.x[:, :3].tolist() == as_first_released(graph.smiles)
    assert not case.graph(AWKWARD[0]).x.equal(featurize(AWKWARD[0]).x)


SMARTS = [
    "[OH]",
    "[Cl]",
    "[N+](=O)[O-]",
    "C(=O)[OH]",
    "[nH]",
    "[CH3]",
    "C=O",
    "CO",
    "[NH2]c",
    "[R2]",
    "[O-]",
    "cc",
]


def assert_agrees_with_rdkit(smiles):
    molecules = [Chem.MolFromSmiles(one) for one in smiles]
    for pattern in SMARTS:
        expected = [molecule.HasSubstructMatch(Chem.MolFromSmarts(pattern)) for molecule in molecules]
        assert search(smiles, pattern)[0] == expected, pattern


def test_a_search_agrees_with_rdkits_smarts(real):
    assert_agrees_with_rdkit(real)


@pytest.mark.real_data
def test_a_search_of_esol_agrees_with_rdkits_smarts():
    if not sources.is_present("esol"):
        pytest.skip("the ESOL set is not in GLASSGRAPH_DATA")
    smiles = [graph.smiles for graph in read_esol().data]
    assert_agrees_with_rdkit(smiles)
    assert [sum(search(smiles, pattern)[0]) for pattern in SMARTS[:3]] == [242, 252, 58]


@pytest.mark.parametrize(
    ("pattern", "found", "note"),
    [
        ("C1=CC=CC=C1", [1, 1, 1, 0], "Read as SMILES, which finds 3; as SMARTS it would find 0"),
        ("C1=CC=CC=C1[OH]", [1, 0, 0, 0], "Read as SMILES"),
        ("[H]OC1=CC=CC=C1", [1, 0, 0, 0], "Read as SMILES"),
        ("N(=O)=O", [0, 0, 1, 0], "Read as SMILES"),
        ("CO", [0, 1, 0, 1], "Read as SMARTS, which finds 2; as SMILES it would find 3"),
        ("[OH]", [1, 0, 0, 1], ""),
        ("c1ccccc1", [1, 1, 1, 0], ""),
    ],
)
def test_a_search_says_how_it_was_read_where_that_matters(pattern, found, note):
    has_it, said = search(["Oc1ccccc1", "COc1ccccc1", "[O-][N+](=O)c1ccccc1", "CCO"], pattern)
    assert has_it == found
    assert said.startswith(note) and bool(said) == bool(note)


def test_the_marked_atoms_are_those_of_the_same_reading():
    assert [structure_svg(smiles, "C(=O)[OH]").count("<circle") for smiles in ("CC(=O)O", "CC(=O)OC")] == [
        3,
        0,
    ]
