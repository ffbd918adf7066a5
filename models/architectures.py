"""The networks that can be rebuilt from a name and JSON arguments, with no pickle."""

from pydantic import BaseModel, ConfigDict, JsonValue
from torch import nn

from ..errors import unknown
from .convolutional import GAT, GCN, SAGE
from .deep_gcn import DeepGCN, PooledGCN
from .entity_gcn import EntityGCN
from .graph_network import GraphNetwork, InfectionNetwork
from .heterogeneous import HeteroSAGE
from .link import LinkGCN
from .relational import StarNetwork
from .role_labeller import RoleLabeller
from .standard import StandardGraphs, StandardLinks, StandardNodes

ARCHITECTURES: dict[str, type[nn.Module]] = {
    "gcn": GCN,
    "gat": GAT,
    "sage": SAGE,
    "deep_gcn": DeepGCN,
    "pooled_gcn": PooledGCN,
    "link_gcn": LinkGCN,
    "hetero_sage": HeteroSAGE,
    "graph_network": GraphNetwork,
    "infection_network": InfectionNetwork,
    "star_network": StarNetwork,
    "role_labeller": RoleLabeller,
    "entity_gcn": EntityGCN,
    "standard_nodes": StandardNodes,
    "standard_graphs": StandardGraphs,
    "standard_links": StandardLinks,
}


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    arguments: dict[str, JsonValue]

    def build(self) -> nn.Module:
        if self.name not in ARCHITECTURES:
            raise unknown("architecture", self.name, ARCHITECTURES)
        return ARCHITECTURES[self.name](**self.arguments)
