"""GraphMask: gates that were fitted over a data set say, in one pass, which messages each layer needs."""

import numpy as np
import torch

from ..engine.arrays import to_array
from ..engine.field import Field
from ..engine.messages import with_ends
from ..engine.scores import Scores
from ..errors import GlassgraphError
from . import needs
from .gate_fitting import GateSettings
from .gates import THRESHOLD, GatedRun, Gates
from .kept import kept_scores
from .method import register


@register(
    "graphmask",
    title="GraphMask",
    paper="Schlichtkrull, De Cao & Titov 2021",
    meaning="1 where a layer needs the message, 0 where a fixed vector does as well. It ignores the class.",
    settings=GateSettings,
    signed=False,
    unit="mask",
    cost="optimised",
    needs=(needs.messages,),
    takes_many=True,
)
def graphmask(field: Field, settings: GateSettings) -> Scores:
    trace = field.trace
    gates: Gates = field.context.gates.get(trace, settings, field.progress)
    if not gates.fit(trace):
        raise GlassgraphError(
            "The model passes other messages on this graph than on those that its gates were fitted to. "
            "Try erasure, which needs no gates."
        )
    program = field.program(with_ends)
    with torch.inference_mode():
        run = GatedRun(trace, program)
        field.checked(run.original)
        logits, masked = run.decide(gates)
    table = np.full((trace.depth, len(field.edges) + len(field.nodes) + 1), -np.inf)
    # The gates may have read more messages than can reach the output.
    for own, each in zip(run.messages, logits, strict=True):
        for step in [s for s in trace.plan().message_gates if s.value.site is own.round.step.value.site]:
            values = to_array(each)
            if step.rows is not own.round.step.rows:
                values = values[field.cut.locate(field.keys_of(step), own.round.step.rows)]
            np.maximum.at(table[own.round.layer], field.places(step.value.site, step), values)
    table = table[:, : len(field.edges)]
    scores = kept_scores(field, table > THRESHOLD, masked, probabilities=0.5 + np.tanh(table / 2) / 2)
    for details in scores.details:
        details["validation"] = gates.report
    return scores
