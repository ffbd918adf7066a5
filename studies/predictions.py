"""The model's predictions against the labels: where to look for its mistakes."""

from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field as setting

from ..case import Case
from ..engine.arrays import to_array
from ..engine.field import Progress
from ..engine.outputs import winning_classes
from ..errors import GlassgraphError
from . import needs
from .estimates import combined, interval, share
from .report import Chart, Report
from .sampling import SampleSettings, labelled
from .study import Study

_BLOCK = 1024
_MOST_CLASSES = 50


class PredictionSettings(SampleSettings):
    output: int = setting(0, ge=0, description="For a regression with several outputs: which one, from 0.")


def _items(case: Case, settings: PredictionSettings) -> list[Any]:
    if not case.is_classification and settings.output >= len(case.class_names):
        raise GlassgraphError(
            f"There is no output {settings.output}: the last is {len(case.class_names) - 1}."
        )
    return list(labelled(case, settings))


def _work(case: Case, settings: PredictionSettings, indices: list[Any], progress: Progress) -> pd.DataFrame:
    blocks = []
    for start in range(0, len(indices), _BLOCK):
        progress(start / len(indices))
        blocks.append(to_array(case.predict_many(indices[start : start + _BLOCK])))
    outputs, labels = np.concatenate(blocks), np.array([case.label(index) for index in indices])
    frame = pd.DataFrame({"index": indices})
    if case.level == "graph" and isinstance(getattr(case.graph(indices[0]), "name", None), str):
        frame["name"] = [case.graph(index).name for index in indices]
    if case.is_classification:
        classes = winning_classes(outputs)
        return frame.assign(label=labels, predicted=classes)
    labels = labels.reshape(len(labels), -1)
    if labels.shape != outputs.shape:
        raise GlassgraphError(
            f"This study needs a label for each of {outputs.shape[1]} outputs, not {labels.shape[1]}."
        )
    return frame.assign(measured=labels[:, settings.output], predicted=outputs[:, settings.output])


def _conclude(case: Case, _: PredictionSettings, parts: list[pd.DataFrame]) -> Report:
    rows = pd.concat(parts, ignore_index=True)
    return _classes(case, rows) if case.is_classification else _values(case, rows)


def _values(case: Case, rows: pd.DataFrame) -> Report:
    rows = rows.assign(error=rows["predicted"] - rows["measured"]).dropna(subset="error")
    if rows.empty:
        raise GlassgraphError("This study needs labels, and that output has none. Choose another `output`.")
    rows = rows.sort_values("error", key=abs, ascending=False, kind="stable", ignore_index=True)
    rmse = combined("rmse", np.sqrt, rows["error"] ** 2)
    error = f"{interval(rmse, 'rmse', '.3g')} {case.unit or ''}".strip()
    findings = [
        f"On {len(rows):,} labelled predictions, the RMSE is {error}. "
        f"The labels' own deviation is {rows['measured'].std(ddof=0):.3g}."
    ]
    chart = Chart(
        "points", "Predicted against measured", "predictions", "measured", "predicted", diagonal=True
    )
    return Report(
        findings, {"predictions": rows}, [chart], {"predictions": [[index] for index in rows["index"]]}
    )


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
        {"predictions": [[index] for index in rows["index"]], "confusion": behind},
    )


PREDICTIONS = Study(
    name="predictions",
    title="Predictions",
    question="How good is the model, and where does it go wrong?",
    settings=PredictionSettings,
    tables={
        "predictions": "Each prediction beside its label; for a regression, the worst first.",
        "confusion": "How many of each class go to each class.",
    },
    needs=(needs.labels,),
    items=_items,
    work=_work,
    conclude=_conclude,
)
