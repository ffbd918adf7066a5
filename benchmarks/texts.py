"""The text cases: reading CoNLL-U beside the conllu package, and a click beside Captum on the one graph."""

from functools import partial

import conllu
from captum.attr import LayerGradientXActivation
from timing import race, race_table

import glassgraph as gg
from glassgraph.graphs.conllu import parse_conllu
from glassgraph.graphs.sources import locate
from glassgraph.graphs.words import read_text
from glassgraph.models.tasks import run


def _with_captum(case, index):
    """Gradient × input at the embeddings, for the predicted class."""
    graph, model = case.graph(index).to(case.device), case.model.to(case.device)
    row = index[1] if isinstance(index, tuple) else 0
    layers = list(model.embeddings) if hasattr(model, "embeddings") else [model.subject, model.words]
    method = LayerGradientXActivation(lambda _: run(model, graph)[row].max()[None], layers)
    return method.attribute(graph.x)


def races(device):
    texts = [read_text(path) for path in locate("up-english-ewt")]
    yield race(
        "Read 2,000 sentences", lambda text: list(parse_conllu(text)), conllu.parse, [texts[0], *texts]
    )
    for name, split in (("srl", "test"), ("srl-lstm", "test"), ("qa", "2wiki-test")):
        case = gg.load(name, device)
        indices = case.indices(split)
        # The first click in a stretch of the list records it, and the next ones only slice.
        for where, chosen in (("in a row", indices[:21]), ("far apart", indices[:: len(indices) // 20])):
            yield race(
                f"Gradient × input on `{name}`, {where}",
                partial(case.explain, method="gradient_x_input"),
                partial(_with_captum, case),
                chosen,
            )


def report(device):
    return race_table(races(device))
