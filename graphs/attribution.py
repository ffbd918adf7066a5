"""Public molecule sets on which explanations are scored. Most come with the true causes.

`node_truth` marks every atom that belongs to a cause, or for `crippen` holds each atom's own share.
Where several sets of atoms would each be a right answer, `node_truth_options` has a row for each.
"""

import csv
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.utils import index_to_mask, one_hot

from ..errors import GlassgraphError
from .graph_set import GraphSet
from .molecules import ATOM_FEATURES, BOND_FEATURES, featurize
from .sources import locate
from .splits import SPLITS

_BOND_FLAGS = {
    "in a ring": "is in a ring",
    "aromatic": "is aromatic",
    "double": "has a double bond",
    "triple": "has a triple bond",
}
_FLAG_COLUMNS = [BOND_FEATURES.index(name) for name in _BOND_FLAGS]
ATOM_ONLY_FEATURES = [*ATOM_FEATURES, *_BOND_FLAGS.values()]
MUTAGENICITY_ELEMENTS = ["C", "O", "Cl", "H", "N", "F", "Br", "S", "P", "I", "Na", "K", "Li", "Ca"]
_CLASSES = {
    "benzene": ["No benzene ring", "Benzene ring"],
    "logic8": ["Lacks one or both", "Chain and carbonyl"],
}


def featurize_atoms_only(smiles: str, as_written: bool = False) -> Data:
    """A GCN reads no bond features, so each atom carries flags for the kinds of its bonds."""
    graph = featurize(smiles, as_written)
    bonds, kinds = np.nonzero(graph.edge_attr.numpy()[:, _FLAG_COLUMNS] > 0)
    flags = np.zeros((graph.num_nodes, len(_FLAG_COLUMNS)), dtype=np.float32)
    flags[graph.edge_index.numpy()[0, bonds], kinds] = 1
    graph.x, graph.edge_attr = torch.from_numpy(np.hstack([graph.x.numpy(), flags])), None
    return graph


def read_attribution_task(name: str, as_written: bool = False) -> GraphSet:
    """A task of Sanchez-Lengeling et al. (2020). The last tenth of its training part validates."""
    files = {path.name.removeprefix(f"{name}_"): path for path in locate(name)}
    # `locate` has checked this pickle against its pinned checksum.
    truths = np.load(files["true_raw_attribution_datadicts.npz"], allow_pickle=True)["datadict_list"]
    # The table's own label column disagrees with the task's rule.
    labels = torch.from_numpy(np.load(files["y_true.npz"])["y"])
    molecules = []
    for row, label, truth in zip(_rows(files["smiles.csv"]), labels, truths.ravel(), strict=True):
        graph = featurize_atoms_only(row["smiles"], as_written)
        graph.name = (row.get("mol_id") or row["Compound ID"]).strip()
        if name in _CLASSES:
            graph.y, graph.node_truth_options = label.long(), truth["nodes"].T > 0
            graph.node_truth = torch.from_numpy(graph.node_truth_options.any(0))
        else:
            graph.y, graph.node_truth = label.float(), _onto_heavy_atoms(graph.smiles, truth["nodes"])
        molecules.append(graph)
    published = np.load(files["traintest_indices.npz"])
    train, test = published["train_index"].tolist(), published["test_index"].tolist()
    cut = len(train) - len(train) // 10
    return GraphSet(
        molecules,
        class_names=_CLASSES.get(name),
        feature_names=ATOM_ONLY_FEATURES,
        unit=None if name in _CLASSES else "log P",
        splits=dict(zip(SPLITS, (train[:cut], train[cut:], test), strict=True)),
        featurizer=_featurizer_name(as_written),
    )


def read_bbbp(as_written: bool = False) -> GraphSet:
    molecules = []
    for row in _rows(locate("bbbp")[0]):
        # RDKit rejects eleven of the rows.
        with suppress(GlassgraphError):
            labels = {"name": row["name"].strip(), "y": torch.tensor([int(row["p_np"])])}
            molecules.append(featurize_atoms_only(row["smiles"], as_written).update(labels))
    return GraphSet(
        molecules,
        class_names=["Kept out", "Enters the brain"],
        feature_names=ATOM_ONLY_FEATURES,
        splits=_shuffled_split(len(molecules)),
        featurizer=_featurizer_name(as_written),
    )


def read_mutagenicity() -> GraphSet:
    """The true causes are a mutagen's NO2 and NH2 groups (Luo et al. 2020). Label 0 is a mutagen."""
    with zipfile.ZipFile(locate("mutagenicity")[0]) as archive:
        ends, marked, owners, labels, elements = (
            torch.from_numpy(np.loadtxt(archive.open(f"Mutagenicity_{part}.txt"), np.int64, delimiter=","))
            for part in ("A", "edge_gt", "graph_indicator", "graph_labels", "node_labels")
        )
    ends, owners = ends - 1, owners - 1
    edge_owners, order = owners[ends[:, 0]].sort(stable=True)
    sizes, edge_counts = owners.bincount(), edge_owners.bincount(minlength=len(labels)).tolist()
    edges = (ends[order] - (sizes.cumsum(0) - sizes)[edge_owners, None]).split(edge_counts)
    causes = ((marked[order] > 0) & (labels[edge_owners] == 0)).split(edge_counts)
    atoms = one_hot(elements, len(MUTAGENICITY_ELEMENTS)).split(sizes.tolist())
    molecules = [
        Data(
            x=x,
            edge_index=pairs.T.contiguous(),
            y=label,
            edge_truth=truth,
            node_truth=index_to_mask(pairs[truth].flatten(), len(x)),
        )
        for x, pairs, truth, label in zip(atoms, edges, causes, labels[:, None], strict=True)
    ]
    return GraphSet(
        molecules,
        class_names=["Mutagen", "Not a mutagen"],
        feature_names=[f"is {symbol}" for symbol in MUTAGENICITY_ELEMENTS],
        splits=_shuffled_split(len(molecules)),
    )


def _featurizer_name(as_written: bool) -> str:
    return "atoms_only" if as_written else "atoms_only_2"


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table))


def _onto_heavy_atoms(smiles: str, shares: np.ndarray) -> torch.Tensor:
    """The published shares list hydrogens too. Ours are implicit, so each one's share goes to its atom."""
    from rdkit import Chem

    molecule = Chem.MolFromSmiles(smiles)
    heavy, whole = molecule.GetNumAtoms(), Chem.AddHs(molecule)
    bearers = [whole.GetAtomWithIdx(i).GetNeighbors()[0].GetIdx() for i in range(heavy, len(shares))]
    return torch.from_numpy(np.bincount([*range(heavy), *bearers], shares)).float()


def _shuffled_split(count: int) -> dict[str, list[int]]:
    order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    parts = order.split([count - 2 * (count // 10), count // 10, count // 10])
    return {split: sorted(part.tolist()) for split, part in zip(SPLITS, parts, strict=True)}
