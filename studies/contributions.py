"""How a node's local group shares the contribution to its prediction (Hu, Li & Dong 2020)."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field as setting

from ..case import Case
from ..engine.arrays import Array, to_array
from ..engine.field import Progress
from ..errors import GlassgraphError
from ..explanation import Explanation
from . import needs, targets
from .estimates import interval, mean, share
from .report import Chart, Report
from .sampling import SampleSettings, explain_all, sample
from .study import Study

INTERVALS = 8
_SAME = 1e-6
"""Contributions this close are equal, whatever the order in which they were summed."""


class ContributionSettings(SampleSettings):
    norm: Literal["l1", "l2"] = setting("l1", description="The norm that makes a node's contribution value.")
    target: targets.Target = None


def contribution_values(
    case: Case, indices: Sequence[Any], norm: str, progress: Progress, **keywords: Any
) -> Iterator[tuple[Explanation, Array]]:
    """The norm of each node's feature relevance: GCN-LRP's value, on any model that LRP can read."""
    if not case.methods()["gcn_lrp"]:
        for explanation in explain_all(case, indices, "gcn_lrp", progress, norm=norm, **keywords):
            assert explanation.node_scores is not None
            yield explanation, to_array(explanation.node_scores)
        return
    for explanation in explain_all(case, indices, "lrp", progress, **keywords):
        assert explanation.feature_scores is not None
        scores = to_array(explanation.feature_scores.to_dense())
        yield explanation, np.linalg.norm(scores, 1 if norm == "l1" else 2, axis=1)


def own_position(explanation: Explanation) -> int:
    return int(to_array(explanation.nodes).searchsorted(explanation.focus[0]))


def ranks_first(own: Any, highest: Any) -> Any:
    return own >= highest * (1 - _SAME)


def _work(case: Case, settings: ContributionSettings, indices: list[Any], progress: Progress) -> pd.DataFrame:
    groups, selves, target = [], [], targets.chosen(case, settings.target)
    for explanation, values in contribution_values(case, indices, settings.norm, progress, target=target):
        groups.append(values)
        selves.append(own_position(explanation))
    # All groups lie end to end, so that each statistic is one pass.
    sizes = np.array([len(group) for group in groups])
    starts, owners = sizes.cumsum() - sizes, np.arange(len(groups)).repeat(sizes)
    values = np.concatenate(groups).astype(np.float64)
    totals = np.bincount(owners, values)
    ratios = values / np.where(totals > 0, totals, 1)[owners]
    ascending = ratios[np.lexsort((ratios, owners))]
    own = ratios[starts + selves]
    frame = pd.DataFrame(
        {
            "index": indices,
            "group": sizes,
            "ratio": own,
            "mean": 1 / sizes,
            "median": (ascending[starts + (sizes - 1) // 2] + ascending[starts + sizes // 2]) / 2,
            "deviation": np.sqrt(np.bincount(owners, (ratios - 1 / sizes[owners]) ** 2) / sizes),
            "ranks_first": ranks_first(own, ascending[starts + sizes - 1]),
        }
        | _spread(np.delete(ratios, starts + selves), np.delete(owners, starts + selves), len(groups))
    )
    return frame[totals > 0]


def _spread(values: Array, owners: Array, count: int) -> dict[str, Array]:
    """Each group's shares of neighbours and of contribution, by interval. NaN unless its values differ."""
    low, high = np.full(count, np.inf), np.zeros(count)
    np.minimum.at(low, owners, values)
    np.maximum.at(high, owners, values)
    differ = high - low > _SAME * high
    steps = (values - low[owners]) / np.where(differ, high - low, 1)[owners] * INTERVALS
    cells = owners * INTERVALS + np.minimum(steps.astype(np.int64), INTERVALS - 1)
    columns: dict[str, Array] = {}
    for name, weights in (("nodes", None), ("contribution", values)):
        sums = np.bincount(cells, weights, count * INTERVALS).reshape(count, INTERVALS)
        shares = sums / np.where(differ, sums.sum(1), np.nan)[:, None]
        columns |= {f"{name}_{at + 1}": shares[:, at] for at in range(INTERVALS)}
    return columns


def _conclude(case: Case, settings: ContributionSettings, parts: list[pd.DataFrame]) -> Report:
    nodes = pd.concat(parts, ignore_index=True)
    if nodes.empty:
        raise GlassgraphError(
            "This study needs predictions that some feature contributes to, and found none."
        )

    def by(column: str) -> list[Any]:
        rows = nodes.loc[nodes[column] > 0, ["index", column]]
        return list(rows.sort_values(column, ascending=False, kind="stable")["index"])

    statistics = {"itself": "ratio", "group's mean": "mean", "median": "median", "deviation": "deviation"}
    ratios = [{"of": name} | mean("ratio", nodes[column], (0, 1)) for name, column in statistics.items()]
    is_above = nodes["ratio"] > nodes["mean"] * (1 + _SAME)
    standings = {
        "first": nodes["ranks_first"],
        "not first": ~nodes["ranks_first"],
        "above the mean": is_above,
    }
    shares = [{"standing": name} | share("share", flags) for name, flags in standings.items()]
    cells = [(at, kind) for kind in ("nodes", "contribution") for at in range(1, INTERVALS + 1)]
    spread = [
        {"interval": at, "of": kind} | mean("share", nodes[f"{kind}_{at}"], (0, 1)) for at, kind in cells
    ]
    findings = [
        f"The node itself contributes most in {interval(shares[0], 'share', '.1%')} of {len(nodes):,} "
        f"predictions, and more than its group's mean in {shares[2]['share']:.1%}.",
        f"Its mean contribution ratio is {ratios[0]['ratio']:.3f}, against {ratios[1]['ratio']:.3f} for a "
        "member of its group.",
    ]
    if nodes["nodes_1"].notna().any():
        low, high = (nodes[[f"nodes_{at}", f"contribution_{at}"]].mean().tolist() for at in (1, INTERVALS))
        findings.append(
            f"The lowest of {INTERVALS} intervals holds {low[0]:.0%} of the neighbours and "
            f"{low[1]:.0%} of their contribution. The highest holds {high[0]:.0%} and {high[1]:.0%}."
        )
    tables = {"ratios": ratios, "standing": shares, "intervals": spread}
    return Report(
        findings + targets.described(case, settings.target),
        {name: pd.DataFrame(rows) for name, rows in tables.items()} | {"nodes": nodes},
        [
            Chart("bars", "The node against its group", "ratios", "of", "ratio"),
            Chart("bars", "Where it stands in its group", "standing", "standing", "share"),
            Chart("bars", "Neighbours, from least to most", "intervals", "interval", "share", "of"),
            Chart("points", "Its ratio by the size of its group", "nodes", "group", "ratio"),
        ],
        {
            "ratios": [by(column) for column in statistics.values()],
            "standing": [list(nodes["index"][flags]) for flags in standings.values()],
            "intervals": [by(f"{kind}_{at}") for at, kind in cells],
            "nodes": [[index] for index in nodes["index"]],
        },
    )


CONTRIBUTIONS = Study(
    name="contributions",
    title="Contributions",
    question="How much of a prediction comes from the node itself, and how is the rest spread?",
    paper="Hu, Li & Dong 2020",
    settings=ContributionSettings,
    tables={
        "ratios": "The node's own contribution ratio, and its group's mean, median and deviation.",
        "standing": "How often the node ranks first in its group, and how often above the mean.",
        "intervals": "The shares of neighbours and of their contribution in eight equal intervals.",
        "nodes": "All of these for each explained node.",
    },
    needs=(needs.node_task, needs.relevance),
    items=sample,
    work=_work,
    conclude=_conclude,
)
