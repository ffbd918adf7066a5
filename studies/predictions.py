"""The model's predictions against the labels: where to look for its mistakes."""

import math
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field as setting

from ..case import Case
from ..engine.arrays import Array, to_array
from ..engine.field import Progress
from ..evaluation.ranks import auroc
from . import needs, targets
from .estimates import combined, interval, share
from .report import Chart, Report
from .sampling import SampleSettings, labelled
from .study import Study

_BLOCK = 1024
_MOST_CLASSES, _MOST_CHARTED, _MOST_BARS = 50, 12, 40

Part = tuple[pd.DataFrame, Array, Array]
"""Each prediction's index and name, its outputs, and its label, which has NaN for a gap."""


class PredictionSettings(SampleSettings):
    output: targets.Choice = setting(
        None, description="Of several labels or outputs: only this one, by name or number. By default all."
    )


def _items(case: Case, settings: PredictionSettings) -> list[Any]:
    return list(labelled(case, settings, targets.chosen(case, settings.output)))


def _work(case: Case, _: PredictionSettings, indices: list[Any], progress: Progress) -> Part:
    blocks = []
    for start in range(0, len(indices), _BLOCK):
        progress(start / len(indices))
        blocks.append(to_array(case.predict_many(indices[start : start + _BLOCK])))
    frame = pd.DataFrame({"index": indices})
    if not case.task.is_about_nodes and isinstance(getattr(case.graph(indices[0]), "name", None), str):
        frame["name"] = [case.graph(index).name for index in indices]
    labels = np.array([case.label(index) for index in indices]).reshape(len(indices), -1)
    return frame, np.concatenate(blocks), labels


def _conclude(case: Case, settings: PredictionSettings, parts: list[Part]) -> Report:
    rows = pd.concat([part[0] for part in parts], ignore_index=True)
    outputs, labels = np.concatenate([part[1] for part in parts]), np.concatenate([part[2] for part in parts])
    if case.task.picks_class:
        return _classes(case, rows.assign(label=labels[:, 0], predicted=case.task.default_targets(outputs)))
    only = targets.chosen(case, settings.output)
    columns = list(range(outputs.shape[1])) if only is None else [only]
    report = _labels if case.task.has_probabilities else _values
    return report(case, rows, outputs, labels, columns)


def _one_each(rows: pd.DataFrame) -> list[list[Any]]:
    return [[index] for index in rows["index"]]


def _values(case: Case, about: pd.DataFrame, outputs: Array, labels: Array, columns: list[int]) -> Report:
    frames, summary, findings, charts = [], [], [], []
    for column in columns:
        name, title = case.class_names[column], "Predicted against measured"
        rows = about.assign(measured=labels[:, column], predicted=outputs[:, column])
        rows = rows.assign(error=rows["predicted"] - rows["measured"]).dropna(subset="measured")
        if rows.empty:
            findings.append(f"None of these predictions has a label for {name!r}.")
            continue
        rows = rows.sort_values("error", key=abs, ascending=False, kind="stable")
        rmse, deviation = combined("rmse", np.sqrt, rows["error"] ** 2), rows["measured"].std(ddof=0)
        error = f"{interval(rmse, 'rmse', '.3g')} {case.unit or ''}".strip()
        where = {"output": name} if targets.has_several(case) else {}
        findings.append(
            f"On {len(rows):,} labelled predictions{f' of {name!r}' if where else ''}, the RMSE is {error}. "
            f"The labels' own deviation is {deviation:.3g}."
        )
        title += f": {name}" if where else ""
        charts.append(
            Chart("points", title, "predictions", "measured", "predicted", where=where, diagonal=True)
        )
        summary.append({"output": name, "labelled": len(rows)} | rmse | {"deviation": deviation})
        frames.append(rows.assign(**where))
    tables = {"predictions": pd.concat(frames, ignore_index=True)}
    behind = {"predictions": _one_each(tables["predictions"])}
    if len(columns) > 1:
        tables["outputs"], behind["outputs"] = pd.DataFrame(summary), [list(f["index"]) for f in frames]
    return Report(findings, tables, charts[:_MOST_CHARTED], behind)


def _labels(case: Case, about: pd.DataFrame, outputs: Array, labels: Array, columns: list[int]) -> Report:
    names = np.array(case.class_names, dtype=object)[columns]
    says = np.column_stack([case.task.answers(outputs, column) for column in columns]) == 1
    outputs, has, lacks = outputs[:, columns], labels[:, columns] == 1, labels[:, columns] == 0
    known, missed, extra = has | lacks, has & ~says, lacks & says
    wrong = missed | extra
    summary, mistakes = [], []
    for at, name in enumerate(names):
        truth, own = has[known[:, at], at], says[known[:, at], at]
        summary.append(
            {"label": name, "labelled": len(truth), "positives": int(truth.sum())}
            | {"auroc": auroc(outputs[known[:, at], at], truth)}
            | share("accuracy", own == truth)
            | {"baseline": max(truth.mean(), 1 - truth.mean()) if len(truth) else math.nan}
            | share("precision", truth[own])
            | share("recall", own[truth])
        )
        surest = np.argsort(-abs(outputs[:, at]), kind="stable")
        mistakes.append(list(about["index"].iloc[surest[wrong[surest, at]]]))
    table = pd.DataFrame(summary)
    rows = about.assign(
        labelled=known.sum(1),
        wrong=wrong.sum(1),
        missed=[", ".join(names[flags]) for flags in missed],
        extra=[", ".join(names[flags]) for flags in extra],
    ).sort_values("wrong", ascending=False, kind="stable", ignore_index=True)
    baseline = (table["baseline"] * table["labelled"]).sum() / known.sum()
    findings = [
        f"On {len(rows):,} predictions, {1 - wrong.sum() / known.sum():.1%} of the {known.sum():,} known "
        f"labels are right. Each label's commoner answer alone would give {baseline:.1%}."
    ]
    ranked = table.dropna(subset="auroc").sort_values("auroc")
    if len(ranked):
        (low, least), (high, most) = ranked[["label", "auroc"]].to_numpy()[[0, -1]]
        findings.append(
            f"The AUROC of {low!r} is {least:.3f}."
            if len(ranked) == 1
            else f"The mean AUROC of {len(ranked):,} labels is {ranked['auroc'].mean():.3f}, from "
            f"{least:.3f} for {low!r} to {most:.3f} for {high!r}."
        )
    charts = [
        Chart("bars", title, "labels", "label", y, most=_MOST_BARS)
        for y, title in (("auroc", "AUROC, by label"), ("recall", "The share of positives that are found"))
    ]
    behind = {"labels": mistakes, "predictions": _one_each(rows)}
    return Report(findings, {"labels": table, "predictions": rows}, charts, behind)


def _classes(case: Case, rows: pd.DataFrame) -> Report:
    names, right = np.array(case.class_names, dtype=object), rows["label"] == rows["predicted"]
    members = rows.groupby(["label", "predicted"])["index"].agg(list)
    seen = np.union1d(rows["label"], rows["predicted"])
    cells = [(a, b) for a in seen for b in seen] if len(seen) <= _MOST_CLASSES else list(members.index)
    behind = [members.get(cell, []) for cell in cells]
    confusion = pd.DataFrame(names[np.array(cells)], columns=["label", "predicted"]).assign(
        count=list(map(len, behind))
    )
    rows = rows.assign(label=names[rows["label"]], predicted=names[rows["predicted"]])
    accuracy = interval(share("accuracy", right), "accuracy", ".1%")
    return Report(
        [f"On {len(rows):,} labelled predictions, the accuracy is {accuracy}."],
        {"predictions": rows, "confusion": confusion},
        [Chart("grid", "Predicted against true", "confusion", "predicted", "label", value="count")],
        {"predictions": _one_each(rows), "confusion": behind},
    )


PREDICTIONS = Study(
    name="predictions",
    title="Predictions",
    question="How good is the model, and where does it go wrong?",
    settings=PredictionSettings,
    tables={
        "predictions": "Each prediction beside its label; for values or several labels, the worst first.",
        "confusion": "How many of each class go to each class.",
        "labels": "How well each of several labels is predicted, where it is known.",
        "outputs": "The error of each of several values, where it is known.",
    },
    columns={
        "baseline": "The accuracy of always giving the label's commoner answer.",
        "missed": "The labels that it has, and that the model denies.",
        "extra": "The labels that it lacks, and that the model gives it.",
    },
    needs=(needs.labels,),
    items=_items,
    work=_work,
    conclude=_conclude,
)
