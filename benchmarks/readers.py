"""Time and memory for reading generated files, each in a process of its own, beside the usual library calls.

python benchmarks/readers.py [--full]      --full adds the peers at the large sizes, which takes minutes
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import psutil
from rdkit import RDConfig, RDLogger
from torch_geometric.utils import from_smiles

from glassgraph.graphs.readers import read


def molecules(path, count):
    """RDKit's own NCI compounds, over and over."""
    smiles = [
        line.split()[0] for line in Path(RDConfig.RDDataDir, "NCI/first_5K.smi").read_text().splitlines()
    ]
    pd.DataFrame({"smiles": np.resize(smiles, count), "value": np.arange(count) / 7}).to_csv(
        path, index=False
    )


def random_pairs(count):
    return np.random.default_rng(0).integers(count // 10, size=(2, count)).tolist()


def edge_table(path, count, form="{},{}\n"):
    path.write_text("source,target\n" + "".join(map(form.format, *random_pairs(count))))


def named_edge_table(path, count):
    edge_table(path, count, "user{},user{}\n")


def graphml(path, count):
    nodes = "".join(f'<node id="n{node}"/>\n' for node in range(count // 10))
    edges = "".join(map('<edge source="n{}" target="n{}"/>\n'.format, *random_pairs(count)))
    start = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><graph edgedefault="directed">'
    path.write_text(f"{start}{nodes}{edges}</graph></graphml>")


def pyg(path):
    RDLogger.DisableLog("rdApp.*")
    return [from_smiles(smiles) for smiles in pd.read_csv(path)["smiles"]]


def pandas(path):
    return pd.factorize(pd.read_csv(path).to_numpy().ravel())


def networkx(path):
    return nx.read_graphml(path)


# What, its writer and suffix, its peer, the sizes, and the largest at which the peer runs without --full.
FILES = [
    ("molecules", molecules, "csv", pyg, [10_000, 100_000], 10_000),
    ("edges, numbered nodes", edge_table, "csv", pandas, [1_000_000, 10_000_000], 10_000_000),
    ("edges, named nodes", named_edge_table, "csv", pandas, [1_000_000, 10_000_000], 1_000_000),
    ("edges, GraphML", graphml, "graphml", networkx, [100_000, 1_000_000], 100_000),
]


def measured(reader, path):
    before, start = psutil.Process().memory_info().rss, time.process_time()
    reader(path)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return f"{seconds:.2f} s, {(peak - before) / 1e6:,.0f} MB"


def apart(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def main():
    print("| File | Count | Glassgraph | Peer |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for title, write, suffix, peer, counts, quick in FILES:
            for count in counts:
                path = Path(folder, f"data.{suffix}")
                apart(write, path, count)
                runs_peer = count <= quick or "--full" in sys.argv
                other = f"{peer.__name__}: {apart(measured, peer, path)}" if runs_peer else ""
                print(f"| {title} | {count:,} | {apart(measured, read, path)} | {other} |", flush=True)


if __name__ == "__main__":
    main()
