"""The public citation graphs."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch_geometric.data import Data
from torch_geometric.io import read_planetoid_data
from torch_geometric.utils import from_scipy_sparse_matrix, remove_self_loops, to_undirected

from .graph_set import GraphSet
from .sources import locate
from .splits import node_masks

# In Planetoid's label order, which for PubMed is not that of the original LINQS files.
PLANETOID_CLASSES = {
    "cora": [
        "Theory",
        "Reinforcement learning",
        "Genetic algorithms",
        "Neural networks",
        "Probabilistic methods",
        "Case based",
        "Rule learning",
    ],
    "citeseer": [
        "Artificial intelligence",
        "Machine learning",
        "Information retrieval",
        "Databases",
        "Agents",
        "Human-computer interaction",
    ],
    "pubmed": ["Experimental diabetes", "Type 2 diabetes", "Type 1 diabetes"],
}


def read_planetoid(name: str) -> GraphSet:
    """Cora, CiteSeer or PubMed with the public split. Each row of features sums to 1, or is all 0."""
    data = read_planetoid_data(str(locate(name)[0].parent), name)
    # In place: CiteSeer's features alone are 49 MB.
    torch.nn.functional.normalize(data.x, p=1, dim=1, out=data.x)
    words = [f"word {column}" for column in range(data.num_features)]
    return GraphSet(data, class_names=PLANETOID_CLASSES[name], feature_names=words)


def read_cora_ml() -> GraphSet:
    """Cora-ML made undirected, with 20 training papers a class and 500 for validation."""
    with np.load(locate("cora-ml")[0], allow_pickle=False) as file:

        def matrix(key: str) -> csr_array:
            parts = tuple(file[f"{key}.{part}"] for part in ("data", "indices", "indptr"))
            return csr_array(parts, shape=file[f"{key}.shape"])

        citations, _ = remove_self_loops(from_scipy_sparse_matrix(matrix("adj_matrix"))[0])
        labels = torch.from_numpy(file["labels"])
        data = Data(
            x=torch.from_numpy(matrix("attr_matrix").toarray()),
            edge_index=to_undirected(citations),
            y=labels,
            **node_masks(labels, train_per_class=20, validation=500),
        )
        classes = [
            path.rsplit("/")[-1].replace("_", " ").capitalize() for path in file["class_names"].tolist()
        ]
        return GraphSet(data, class_names=classes, feature_names=file["attr_names"].tolist())
