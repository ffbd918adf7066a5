"""Every method on the same predictions, with the same removal, beside both baselines."""

from itertools import cycle, product
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field as setting
from pydantic import field_validator

from ..case import Case
from ..engine.arrays import Array
from ..engine.field import Progress
from ..engine.masking import Over
from ..engine.removal import Removal
from ..errors import GlassgraphError
from ..explainers.method import find
from . import needs, targets, variants
from .estimates import combined, interval, mean, share
from .measures import Entrant, Examination, Pair, Rules
from .report import Chart, Report
from .sampling import Count, SampleSettings, draw, sample
from .study import Study

BASELINES = ("structure", "random")
_OTHER_RULES = ("gamma", "alpha_beta")
_MEASURES = {
    **dict.fromkeys(["deletion_gain", "insertion_gain", "over_structure"], (-np.inf, np.inf)),
    **dict.fromkeys(["auroc", "f1"], (0, 1)),
    "kendall_tau": (-1, 1),
    **dict.fromkeys(["fidelity_plus", "fidelity_minus"], (0, np.inf)),
    **dict.fromkeys(["characterisation", "sparsity", "contrastivity"], (0, 1)),
    "stability": (-1, 1),
    **dict.fromkeys(["randomised", "randomised_features"], (0, 1)),
    "milliseconds": (0, np.inf),
}
"""In the table's order, each with the range that it can take."""

Row = dict[str, Any]
Item = tuple[Any, int | None]
"""An index, and its label or value if there is a choice."""
Part = tuple[list[Row], list[Pair]]


class ScoreboardSettings(SampleSettings):
    count: Count = 50
    methods: tuple[str, ...] = setting(
        (), description="Such as lrp, lrp:rule=gamma, lime:samples=500. By default, all that apply."
    )
    target: targets.Choice = setting(
        None, description="Of several labels or outputs: which, by name or number. By default all, in turns."
    )
    over: Literal["nodes", "edges", "features"] | None = setting(
        None,
        description="What is ranked. By default nodes, unless they are alike or only edges have a truth.",
    )
    removal: Removal = setting(
        "mask", description="Mask keeps degrees; delete edits the graph, and is slower."
    )
    keep: float = setting(0.2, gt=0, lt=1, description="For fidelity: the share of items in an explanation.")
    checks: int = setting(
        20,
        ge=0,
        description="How many of them get the slower measures, from sparsity to randomisation.",
    )

    @field_validator("methods", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return given.replace(",", " ").split() if isinstance(given, str) else given


def _over(case: Case, settings: ScoreboardSettings) -> Over:
    trace = needs.trace_of(case).replayed
    data = trace.graph.data
    # Where every node has the same features, the model reads only the edges.
    features = [a.name for a in trace.graph.attributes if a.level == "node" and a.is_feature]
    is_blank = not trace.graph.typed and features == ["x"] and bool((data.x == data.x[:1]).all())
    by_edges = not trace.columns[1]["node"] or ("edge_truth" in data and "node_truth" not in data)
    return settings.over or ("edges" if by_edges or (is_blank and trace.taps) else "nodes")


def _entrants(case: Case, settings: ScoreboardSettings) -> list[Entrant]:
    names = list(settings.methods)
    if not names:
        skipped = {*BASELINES, *(() if case.has_gates else ("graphmask",))}
        names = [name for name, obstacle in case.methods().items() if not obstacle and name not in skipped]
        names += [f"lrp:rule={rule}" for rule in _OTHER_RULES if "lrp" in names]
    over, entrants = _over(case, settings), []
    for name in dict.fromkeys([*names, *(BASELINES if over != "features" else ())]):
        method, *pairs = name.split(":")
        # A method that removes things itself is to remove what the scoreboard does.
        shared = {"over": over, "removal": settings.removal}
        given: dict[str, Any] = {
            key: shared[key] for key in shared if key in find(method).settings.model_fields
        }
        given |= dict(pair.partition("=")[::2] for pair in pairs)
        entrants.append(Entrant(name, method, find(method).configure(given).model_dump(exclude_unset=True)))
    return entrants


def _takes_turns(case: Case, settings: ScoreboardSettings) -> bool:
    return settings.target is None and targets.has_several(case)


def _items(case: Case, settings: ScoreboardSettings) -> list[Item]:
    indices, target = sample(case, settings), targets.chosen(case, settings.target)
    if not _takes_turns(case, settings):
        return [(index, target) for index in indices]
    columns = len(case.class_names)
    # A data set that is smaller than `count` leaves room for several turns on each prediction.
    turns = min(settings.count // len(indices), columns)
    order = np.random.default_rng(settings.seed).permutation(columns).tolist()
    return list(zip([index for index in indices for _ in range(turns)], cycle(order)))


def _work(case: Case, settings: ScoreboardSettings, items: list[Item], progress: Progress) -> Part:
    entrants, done = _entrants(case, settings), 0.0
    rules = Rules(
        _over(case, settings), settings.removal, settings.keep, settings.seed, _takes_turns(case, settings)
    )

    def pulse(_: float) -> None:
        progress(done)

    checked, others = set(draw(_items(case, settings), settings.checks, settings.seed)), None
    if not checked.isdisjoint(items):
        pulse(0)
        others = (
            variants.jittered(case, {index for index, _ in checked}, settings.seed),
            variants.untrained(case, settings.seed),
        )
    rows: list[Row] = []
    pairs: list[Pair] = []
    unrankable: dict[tuple[str, int | None], str | None] = {}
    for position, (index, target) in enumerate(items):
        examination = Examination(case, index, target, rules, pulse)
        about = {"index": index} | ({} if target is None else {"target": case.class_names[target]})
        for turn, entrant in enumerate(entrants if examination.trial.count > 1 else ()):
            done = (position + turn / len(entrants)) / len(items)
            pulse(0)
            row = about | {"method": entrant.name}
            try:
                if (entrant.name, target) not in unrankable:
                    # Untimed: the first call plans the model, and trains a method that learns.
                    unrankable[entrant.name, target] = examination.why_unrankable(entrant)
                if reason := unrankable[entrant.name, target]:
                    raise GlassgraphError(reason)
                rows.append(
                    row | examination.measure(entrant, others if (index, target) in checked else None)
                )
            except GlassgraphError as error:
                rows.append(row | {"refusal": str(error)})
        pairs += examination.agreement()
    return rows, pairs


def _characterisation(plus: Array, minus: Array, scale: Array) -> Array:
    """GraphFramEx's harmonic mean. A regression's changes count as shares of what all items do together."""
    scale = np.maximum(scale, 1e-12)
    necessary, sufficient = np.minimum(plus / scale, 1), 1 - np.minimum(minus / scale, 1)
    harmonic: Array = 2 * necessary * sufficient / np.maximum(necessary + sufficient, 1e-12)
    return harmonic


def _summary(case: Case, method: str, rows: pd.DataFrame) -> Row:
    summary: Row = {"method": method, "predictions": len(rows)}
    for name, within in _MEASURES.items():
        if name == "characterisation":
            summary |= combined(
                name, _characterisation, rows["fidelity_plus"], rows["fidelity_minus"], rows["scale"]
            )
        elif name.startswith("fidelity") and case.task.has_probabilities:
            summary |= share(name, rows[name])
        elif name in rows:
            summary |= mean(name, rows[name], within)
    return summary


def _by_target(case: Case, measured: pd.DataFrame, methods: pd.Series) -> pd.DataFrame:
    groups = dict(list(measured.groupby(["target", "method"])))
    return pd.DataFrame(
        {"target": target, "method": method, "predictions": len(rows)}
        | mean("deletion_gain", rows["deletion_gain"])
        | mean("insertion_gain", rows["insertion_gain"])
        for target, method in product(dict.fromkeys(case.class_names), methods)
        if (rows := groups.get((target, method))) is not None
    )


def _on_targets(case: Case, settings: ScoreboardSettings, measured: pd.DataFrame) -> list[str]:
    if not _takes_turns(case, settings):
        return targets.described(case, settings.target)
    unit = "" if case.task.has_probabilities else " Changes are in standard deviations of each output."
    return [
        f"The predictions take turns over {measured['target'].nunique():,} of the model's "
        f"{len(case.class_names):,} {case.task.target_noun}s. `target` chooses one.{unit}"
    ]


def _conclude(case: Case, settings: ScoreboardSettings, parts: list[Part]) -> Report:
    everything = pd.DataFrame([row for rows, _ in parts for row in rows])
    over = _over(case, settings)
    if "deletion_gain" not in everything:
        raise GlassgraphError(
            everything["refusal"].iloc[0]
            if len(everything)
            else f"The scoreboard needs predictions that depend on two {over} or more, and found none."
        )
    is_measured = everything["deletion_gain"].notna()
    measured = everything[is_measured].dropna(axis=1, how="all").reset_index(drop=True)
    groups = dict(list(measured.groupby("method", sort=False)))
    scores = pd.DataFrame([_summary(case, method, rows) for method, rows in groups.items()])
    scores = scores.sort_values("deletion_gain", ascending=False, kind="stable", ignore_index=True)
    tables = {"scores": scores, "predictions": measured.drop(columns="scale")}
    pairs = pd.DataFrame(
        [pair for _, pairs in parts for pair in pairs], columns=["first", "second", "spearman"]
    )
    order = pd.MultiIndex.from_product([scores["method"]] * 2, names=["first", "second"])
    tables["agreement"] = pairs.groupby(["first", "second"]).mean().reindex(order).reset_index()
    if _takes_turns(case, settings):
        tables["targets"] = _by_target(case, measured, scores["method"])
    left_out = [
        {"method": method, "predictions": len(rows), "reason": rows["refusal"].iloc[0]}
        for method, rows in everything[~is_measured].groupby("method", sort=False)
    ]
    if left_out:
        tables["left_out"] = pd.DataFrame(left_out)
    how = f"{over} {'deleted' if settings.removal == 'delete' and over != 'features' else 'masked'}"
    notes = {
        "deletion_gain": ("Gain over random", f"How much faster the output goes, with the top {how}."),
        "over_structure": ("Gain over structure", "Above zero, a method knows more than the graph alone."),
        "auroc": ("True causes found", "AUROC: 1 is perfect, and 0.5 is chance."),
        "kendall_tau": ("True shares found", "Kendall's τ: 1 is perfect, and 0 is chance."),
        "characterisation": ("Characterisation", f"The top {settings.keep:.0%} are both needed and enough."),
    }
    agreement = Chart("grid", "Which methods agree", "agreement", "second", "first", value="spearman")
    return Report(
        _findings(scores, measured, how) + _on_targets(case, settings, measured),
        tables,
        [
            Chart("bars", title, "scores", "method", y, note=note)
            for y, (title, note) in notes.items()
            if y in scores
        ]
        + [agreement],
        {
            "scores": [
                groups[name].sort_values("deletion_gain")["index"].drop_duplicates().tolist()
                for name in scores["method"]
            ]
        },
    )


def _findings(scores: pd.DataFrame, measured: pd.DataFrame, how: str) -> list[str]:
    asked = measured.columns.intersection(["index", "target"])
    count = len(measured.drop_duplicates(asked))
    findings = [f"Measured on {count:,} predictions, with {how}. Ranges are 95% intervals."]
    # A method that refused some predictions was measured on others than its rivals were.
    methods = scores[~scores["method"].isin(BASELINES) & (scores["predictions"] == count)]
    if methods.empty:
        return findings
    best = methods.iloc[0]
    findings.append(
        f"{best['method']} gains most over a random deletion: {interval(best, 'deletion_gain', '.3g')}."
    )
    if count > 1:
        lows = methods.filter(["deletion_gain_low", "over_structure_low"])
        sound = (lows > 0).all(axis=1)
        both = "both baselines" if lows.shape[1] > 1 else "random"
        for chosen, words in ((sound, f"Clearly better than {both}"), (~sound, "Not clearly better")):
            findings.append(f"{words}: {', '.join(methods['method'][chosen]) or 'none'}.")
    for name, words in (("auroc", "AUROC"), ("kendall_tau", "Kendall's τ")):
        if name in methods and methods[name].notna().any():
            best = methods.loc[methods[name].idxmax()]
            known = len(measured.dropna(subset=name).drop_duplicates(asked))
            findings.append(
                f"{best['method']} is closest to the truth, which {known:,} of them have: "
                f"{words} {interval(best, name, '.4f')}."
            )
    return findings


SCOREBOARD = Study(
    name="scoreboard",
    title="Scoreboard",
    question="Which method can be trusted on this model?",
    paper="Amara et al. 2022; Pope et al. 2019; Sanchez-Lengeling et al. 2020",
    settings=ScoreboardSettings,
    tables={
        "scores": "Each method's mean measures, with 95% intervals.",
        "predictions": "Each method's measures on each prediction.",
        "agreement": "The mean rank correlation between each two methods.",
        "targets": "Each method's gains on each of several labels or outputs.",
        "left_out": "Methods that could not be measured on some predictions, and why.",
    },
    columns={
        "deletion_gain": "How much sooner the output goes than in a random order. Higher is better.",
        "insertion_gain": "How much sooner it comes back than in a random order. Higher is better.",
        "over_structure": "The deletion gain, less that of the structure baseline. Higher is better.",
        "auroc": "The chance that a true cause outscores another item. Higher is better.",
        "f1": "How well the items above half the largest size match the causes. Higher is better.",
        "kendall_tau": "Rank agreement with the true shares. Higher is better.",
        "fidelity_plus": "How much the prediction changes without the top items. Higher is better.",
        "fidelity_minus": "How much it changes with only the top items. Lower is better.",
        "characterisation": "The harmonic mean of fidelity+ and 1 − fidelity−. Higher is better.",
        "sparsity": "The share of items that the map leaves dark.",
        "contrastivity": "How far the maps of the two likeliest classes differ. Higher is better.",
        "stability": "Rank agreement after 5% noise on the features and a new seed. Higher is better.",
        "randomised": "Rank agreement with an untrained model's explanation. Lower is better.",
        "randomised_features": "The same, on feature scores. Lower is better.",
        "milliseconds": "The time for one explanation, after any training.",
    },
    methods=lambda case, settings: [entrant.method for entrant in _entrants(case, settings)],
    items=_items,
    work=_work,
    conclude=_conclude,
)
