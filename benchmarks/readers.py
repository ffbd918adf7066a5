"""Time and memory for reading generated files, beside the usual library calls, which must find as much."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import networkx as nx
import numpy as np
import pandas as pd
import torch
from rdkit import Chem, RDConfig, RDLogger
from timing import peak_growth, seconds, table
from torch_geometric.data import Data
from torch_geometric.io import read_tu_data
from torch_geometric.utils import from_rdmol, from_smiles

from glassgraph.graphs.readers import read

RDLogger.DisableLog("rdApp.*")


def _molecules(count: int) -> pd.DataFrame:
    """RDKit's own NCI compounds, over and over."""
    lines = Path(RDConfig.RDDataDir, "NCI/first_5K.smi").read_text().splitlines()
    smiles = [text for line in lines if Chem.MolFromSmiles(text := line.split()[0])]
    return pd.DataFrame({"smiles": np.resize(smiles, count), "value": np.arange(count) / 7})


def _write_sdf(path: Path, count: int) -> None:
    with Chem.SDWriter(str(path)) as writer:
        for smiles, value in _molecules(count).itertuples(index=False):
            (molecule := Chem.MolFromSmiles(smiles)).SetDoubleProp("value", value)
            writer.write(molecule)


def _pairs(count: int) -> np.ndarray:
    """Distinct, among a tenth as many nodes."""
    nodes = count // 10
    return np.array(np.divmod(np.random.default_rng(0).choice(nodes**2, count, replace=False), nodes))


def _write_edges(prefix: str, path: Path, count: int) -> None:
    path.write_text(
        "source,target\n" + "".join(map(f"{prefix}{{}},{prefix}{{}}\n".format, *_pairs(count).tolist()))
    )


def _write_network(writer: Callable[..., None], path: Path, count: int) -> None:
    writer(nx.DiGraph(_pairs(count).T.tolist()), path)


def _arrays(count: int) -> dict[str, np.ndarray]:
    chance, nodes = np.random.default_rng(0), count // 10
    return {
        "edge_index": _pairs(count),
        "x": chance.random((nodes, 16), np.float32),
        "y": chance.integers(3, size=nodes),
    }


def _write_tu(path: Path, count: int) -> None:
    """Rings of twenty nodes."""
    nodes = np.arange(20 * count)
    parts = {
        "A": np.column_stack([nodes, nodes // 20 * 20 + (nodes + 1) % 20]) + 1,
        "graph_indicator": nodes // 20 + 1,
        "node_labels": nodes % 7,
        "graph_labels": np.arange(count) % 2,
    }
    with ZipFile(path, "w") as archive:
        for part, numbers in parts.items():
            np.savetxt(text := path.with_name(f"DS_{part}.txt"), numbers, "%d", ", ")
            archive.write(text, text.name)


@dataclass(frozen=True)
class Kind:
    title: str
    name: str
    write: Callable[[Path, int], object]
    counts: tuple[int, int]
    peer_title: str
    peer: Callable[[Path], int]
    """Gives the number of graphs or edges."""
    target: str | None = None


def _featurised(smiles: pd.Series) -> int:
    return len([from_smiles(text) for text in smiles])


def _factorised(path: Path) -> int:
    return len(pd.factorize(pd.read_csv(path).to_numpy().ravel())[0]) // 2


def _network(suffix: str) -> Kind:
    write, load = partial(_write_network, getattr(nx, f"write_{suffix}")), getattr(nx, f"read_{suffix}")
    return Kind(
        f"edges, {suffix}", f"data.{suffix}", write, (10_000, 100_000), "networkx", lambda p: load(p).size()
    )


FEW, MANY = (1_000, 20_000), (100_000, 5_000_000)
KINDS = [
    Kind(
        "molecules, CSV",
        "data.csv",
        lambda path, count: _molecules(count).to_csv(path, index=False),
        FEW,
        "pandas and PyG",
        lambda path: _featurised(pd.read_csv(path)["smiles"]),
        "value",
    ),
    Kind(
        "molecules, Excel",
        "data.xlsx",
        lambda path, count: _molecules(count).to_excel(path, index=False),
        (1_000, 5_000),
        "pandas and PyG",
        lambda path: _featurised(pd.read_excel(path)["smiles"]),
        "value",
    ),
    Kind(
        "molecules, SDF",
        "data.sdf",
        _write_sdf,
        (1_000, 5_000),
        "RDKit and PyG",
        lambda path: len([from_rdmol(molecule) for molecule in Chem.SDMolSupplier(str(path))]),
        "value",
    ),
    Kind(
        "graphs, TU",
        "data.zip",
        _write_tu,
        FEW,
        "PyG",
        lambda path: len(read_tu_data(str(path.parent), "DS")[0].y),
        "label",
    ),
    Kind("edges, numbered nodes", "data.csv", partial(_write_edges, ""), MANY, "pandas", _factorised),
    Kind("edges, named nodes", "data.csv", partial(_write_edges, "user"), MANY, "pandas", _factorised),
    *map(_network, ("graphml", "gexf", "gml")),
    Kind(
        "edges, npz",
        "data.npz",
        lambda path, count: np.savez(path, **_arrays(count)),
        MANY,
        "NumPy",
        lambda path: dict(np.load(path))["edge_index"].shape[1],
        "y",
    ),
    Kind(
        "edges, torch.save",
        "data.pt",
        lambda path, count: torch.save(
            Data(**{k: torch.from_numpy(v) for k, v in _arrays(count).items()}), path
        ),
        MANY,
        "torch",
        lambda path: torch.load(path, weights_only=False).num_edges,
        "y",
    ),
]


def _ours(path: Path) -> int:
    data = read(path).graphs.data
    return len(data) if isinstance(data, list) else data.num_edges


def _measured(reader: Callable[[Path], int], path: Path, count: int) -> str:
    found: list[float] = []
    growth = peak_growth(lambda: found.append(seconds(lambda: found.append(reader(path)))))
    assert found[0] == count, f"{found[0]} of {count} were read"
    return f"{found[1]:.2f} s, {growth:,.0f} MB"


def _rows() -> Iterator[list[str]]:
    for kind in KINDS:
        for count in kind.counts:
            with tempfile.TemporaryDirectory() as folder:
                kind.write(path := Path(folder, kind.name), count)
                ours, theirs = (_measured(reader, path, count) for reader in (_ours, kind.peer))
            yield [f"{count:,} {kind.title}", ours, f"{kind.peer_title}: {theirs}"]


def report(device: str) -> Iterator[str]:
    return table(["File", "Glassgraph", "Peer"], _rows())
