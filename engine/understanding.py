"""Says in a few sentences what a model's outputs and inputs were taken to mean."""

from .binding import Binding
from .schema import Key, Meaning

_WORDS = {
    "node_feature": "node features",
    "edge_feature": "edge features",
    "graph_feature": "features of the whole graph",
    "coordinates": "coordinates, which are never faded or zeroed",
    "adjacency": "an adjacency matrix, which is not normalised anew after a deletion",
    "edge_weight": "edge weights, which count as structure",
    "node_ids": "numbers of nodes",
    "edge_ids": "numbers of edges",
    "constant": "constant, with no score",
}


def _name(key: Key) -> str:
    kind = key[0] if key[0] is None or isinstance(key[0], str) else "/".join(key[0])
    return f"`{key[1]}`" if kind is None else f"`{key[1]}` of {kind}"


def _words(meaning: Meaning) -> str:
    return (
        "structure other than this graph's, with no score" if meaning.rows is None else _WORDS[meaning.role]
    )


def understood(binding: Binding) -> list[str]:
    schema, trace = binding.schema, binding.trace
    groups: dict[str, list[str]] = {}
    for key, meaning in schema.meanings.items():
        groups.setdefault(_words(meaning), []).append(_name(key))
    sentences = [str(binding.reader.readout)]
    sentences += [f"It reads {', '.join(names)} as {words}." for words, names in groups.items()]
    unread = [
        _name((a.span.key, a.name))
        for a in trace.graph.attributes
        if a.role is None and a.name in ("x", "z", "pos", "edge_attr", "edge_weight", "edge_type")
    ]
    if unread:
        sentences.append(f"It does not read {', '.join(unread)}.")
    if schema.holds_graph:
        sentences.append("It holds a graph of its own, so nothing can be deleted from the data's.")
    elif trace.graph.num_edges > trace.graph.num_stored_edges:
        sentences.append(
            "It also uses edges that the data does not list. They are scored, and cannot be deleted."
        )
    if schema.mixed_ids:
        sentences.append(
            f"`{schema.mixed_ids}` numbers both nodes and other things, so nothing can be deleted."
        )
    if schema.numbers_nodes and not schema.holds_graph:
        sentences.append("It holds a row for each node, so a deleted node stays in place, without its edges.")
    if reason := trace.replayed.opaque:
        sentences.append(f"Changed inputs run through the model itself, since {reason}.")
    return sentences
