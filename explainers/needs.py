"""What methods need of a model. Each returns the reason why a model falls short, or None."""

from ..engine import layers
from ..engine.tape import Kind
from ..engine.trace import Trace


def derivative(trace: Trace) -> str | None:
    """Without a path from the features to the output, every score would be silently zero."""
    if trace.escapes:
        return f"needs a derivative, but {trace.opaque}"
    if any(value.kind is Kind.INPUT for value in trace.signal):
        return None
    flat = [value for value in trace.values if value.varies and (value.kind is Kind.FLAT or not value.real)]
    if flat:
        return f"needs a derivative from the output to the features; found {flat[-1]}"
    # A model that reads only the structure still has messages to score.
    return (
        None if trace.taps and not trace.inputs else "needs an output that depends smoothly on the features"
    )


def insight(trace: Trace) -> str | None:
    return trace.opaque and f"needs to see the model's operations, but {trace.opaque}"


def relevance_rules(trace: Trace) -> str | None:
    unruled = next((value for value in trace.signal if value.kind is Kind.OTHER), None)
    return insight(trace) or (unruled and f"has no relevance rule for {unruled}") or derivative(trace)


def messages(trace: Trace) -> str | None:
    return None if trace.taps else f"needs messages to mask, but {trace.why_no_messages}"


def node_features(trace: Trace) -> str | None:
    return None if trace.columns[1]["node"] else "needs node features, and the model reads none"


def node_states(trace: Trace) -> str | None:
    return None if layers.node_states(trace) else "needs a layer with a row for each node, and found none"
