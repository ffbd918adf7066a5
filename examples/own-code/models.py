"""Your own network, as it is. A file named models.py does not clash with Glassgraph's."""

import torch
from torch_geometric.nn import GCNConv


class Net(torch.nn.Module):
    def __init__(self, features=34, classes=4):
        super().__init__()
        self.conv1 = GCNConv(features, 16)
        self.conv2 = GCNConv(16, classes)

    def forward(self, data):
        hidden = self.conv1(data.x, data.edge_index).relu()
        return self.conv2(hidden, data.edge_index).log_softmax(dim=1)
