"""A link predictor."""

from torch import Tensor, nn

from .convolutional import GCN


class LinkGCN(nn.Module):
    """A pair's logit is the dot product of its two GCN embeddings (Kipf & Welling 2016)."""

    def __init__(self, features: int, hidden: int = 32, embedding: int = 16, dropout: float = 0.3) -> None:
        super().__init__()
        self.encoder = GCN(features, embedding, hidden, dropout)

    def forward(self, x: Tensor, edge_index: Tensor, edge_label_index: Tensor) -> Tensor:
        embeddings: Tensor = self.encoder(x, edge_index)
        return (embeddings[edge_label_index[0]] * embeddings[edge_label_index[1]]).sum(dim=-1)
