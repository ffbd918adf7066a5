"""What studies need of a case. Each returns what is missing, or None."""

from ..case import Case
from ..engine.labels import labels_in
from ..engine.trace import Trace
from ..explainers import needs as method_needs


def trace_of(case: Case) -> Trace:
    return case.field(case.default_index).trace


def node_task(case: Case) -> str | None:
    level = case.task.level
    return None if level == "node" else f"needs a model that predicts for nodes, not for {level}s"


def classes(case: Case) -> str | None:
    return None if case.task.has_probabilities else "needs a model that predicts classes, not values"


def relevance(case: Case) -> str | None:
    if obstacle := case.methods()["lrp"]:
        return f"needs LRP, which {obstacle}"
    return None if trace_of(case).columns[1]["node"] else "needs node features, and the model reads none"


def messages(case: Case) -> str | None:
    return method_needs.messages(trace_of(case))


def real_features(case: Case) -> str | None:
    trace = trace_of(case)
    if case.task.level == "link" or trace.graph.typed:
        return "needs one type of node, and predictions for nodes, edges or graphs"
    x = trace.graph.data.get("x")
    is_read = any(source.attribute.name == "x" for source in trace.columns[0])
    if not is_read or x.dim() != 2 or not x.is_floating_point():
        return "needs a model that reads a matrix of real-valued features, `x`"
    return None


def labels(case: Case) -> str | None:
    # A typed molecule has no label, though the data set's own may.
    graph = case.graph(case.default_index if case.task.is_about_nodes else 0)
    level = case.task.level
    if any(labels_in(store, level) is not None for store in graph.stores):
        return None
    name = "edge_label" if level in ("edge", "link") else "y"
    return f"needs labels: give the data `{name}`, with a row for each {level}"
