"""Generates the examples' data and trains their weights, with plain PyG: python examples/make.py"""

import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from rdkit import Chem
from rdkit.Chem import Crippen
from safetensors.torch import save_file
from torch.nn import functional as F
from torch_geometric.data import Batch
from torch_geometric.datasets import KarateClub
from torch_geometric.nn import GIN, GraphSAGE, global_add_pool
from torch_geometric.utils import to_undirected

HERE = Path(__file__).parent
SPORTS = ["rowing", "chess", "running"]


def people(count=150):
    """Friends mostly share a sport, and a tenth of the people have not said theirs."""
    chance = np.random.default_rng(0)
    sport = chance.integers(3, size=count)
    table = pd.DataFrame(
        {
            "id": [f"P{number:03}" for number in range(count)],
            "hours indoors": chance.normal(np.array([2, 4, 2])[sport], 1).clip(0).round(1),
            "hours on water": chance.normal(np.array([3, 1, 1])[sport], 1).clip(0).round(1),
            "district": chance.choice(["harbour", "hills", "old town"], count),
            "sport": np.where(chance.random(count) < 0.1, "", np.array(SPORTS)[sport]),
        }
    )
    odds = np.where(sport[:, None] == sport, 0.07, 0.005)
    pairs = np.argwhere(np.triu(chance.random((count, count)) < odds, 1))
    return table, pairs


def molecules():
    """Every core with every two groups, and the logP that RDKit computes for it."""
    cores = ["c1cc({})ccc1{}", "C1CC({})CCC1{}", "c1nc({})ccc1{}", "CC({})CC{}"]
    groups = ["C", "O", "N", "Cl", "CCC", "C(=O)O", "OC", "F"]
    written = (core.format(*pair) for core in cores for pair in product(groups, repeat=2))
    smiles = list(dict.fromkeys(map(Chem.CanonSmiles, written)))
    return pd.DataFrame(
        {"smiles": smiles, "logP": [round(Crippen.MolLogP(Chem.MolFromSmiles(s)), 2) for s in smiles]}
    )


def fit(model, loss, folder, steps=200):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=1e-3)
    for _ in range(steps):
        optimizer.zero_grad()
        loss(model).backward()
        optimizer.step()
    save_file(model.state_dict(), HERE / folder / "weights.safetensors")


def main():
    torch.manual_seed(0)
    club, network = KarateClub()[0], runpy.run_path(HERE / "own-code/models.py")["Net"]
    fit(network(), lambda model: F.nll_loss(model(club), club.y), "own-code")

    table, pairs = people()
    table.to_csv(HERE / "data/people.csv", index=False)
    friendships = pd.DataFrame(table["id"].to_numpy()[pairs], columns=["source", "target"])
    friendships.to_csv(HERE / "data/friendships.csv", index=False)
    x = torch.tensor(table[["hours indoors", "hours on water"]].to_numpy(), dtype=torch.float)
    y = torch.tensor([SPORTS.index(sport) if sport else -1 for sport in table["sport"]])
    edges = to_undirected(torch.tensor(pairs).T)
    fit(
        GraphSAGE(2, 16, 2, 3),
        lambda model: F.cross_entropy(model(x, edges), y, ignore_index=-1),
        "ready-made",
        60,
    )

    table = molecules()
    table.to_csv(HERE / "data/molecules.csv", index=False)
    featurize = runpy.run_path(HERE / "own-featuriser/atoms.py")["featurize"]
    batch = Batch.from_data_list([featurize(smiles) for smiles in table["smiles"]])
    wanted = (torch.tensor(table[["logP"]].to_numpy(), dtype=torch.float) - 1.5) / 2

    def error(model):
        return F.mse_loss(global_add_pool(model(batch.x, batch.edge_index), batch.batch), wanted)

    fit(GIN(6, 16, 2, 1), error, "own-featuriser", 600)


if __name__ == "__main__":
    main()
