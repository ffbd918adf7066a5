"""The requests that the page sends, for a test client."""

import json

from dash import stringify_id

ROUTE = "/_dash-update-component"
VIEW = {"case": "karate", "index": "3", "methods": ["lrp"]}
STUDY = {"case": "karate", "name": "predictions", "given": {}}
VALUES = {
    "request": {"view": VIEW, "tab": "a", "serial": 1, "cancel": 0, "sent": 1},
    "painted": {"view": VIEW, "ready": ["lrp"], "done": [True], "nodes": [3]},
    "opened": "karate",
    "search": "3",
    "feature-node": "3",
    "occlusion-over": "nodes",
    "occlusion-removal": "mask",
    "judged-over": "edges",
    "judged-removal": "delete",
    "judged-pane": {"pane": 0},
    "settings-asked": {"view": VIEW, "entry": 1, "sent": 1},
    "keep-asked": {"view": VIEW, "form": "csv", "sent": 1},
    "trial-asked": {"view": VIEW, "pane": 0},
    "edit-kind": "set",
    "edit-node": "3",
    "edit-other": "3",
    "find-case": "karate",
    "shown-explain": {"case": "karate", "state": {}},
    "shown-gallery": {"case": "karate", "state": {}},
    "shown-find": {"case": "karate", "state": {"search": "3", "label": "1", "start": "0"}},
    "shown-studies": {"case": "karate", "state": {"name": "predictions"}},
    "upload-target": [":label"],
}
PATTERNS = {
    "setting": ("rule", "gamma"),
    "own": ("index", "5"),
    "judged": (0, 1),
    "study-setting": ("split", "all"),
    "study-asked": (0, STUDY),
    "study-chart": (0, {"points": [{"customdata": 0}]}),
    "study-save": ("", 1),
}


def entry(id, property, tab, values):
    if not id.startswith("{"):
        value = {"n_clicks": 1, "contents": ["data:,YQ=="], "filename": ["a.csv"]}.get(property)
        value = {"ticket": "a"} if id.endswith("-begun") else tab if id == "tabs" else value
        return {"id": id, "property": property, "value": values.get(id, value)}
    (kind,) = json.loads(id)
    name, value = PATTERNS[kind]
    return [{"id": {kind: name}, "property": property, "value": {kind: name} if property == "id" else value}]


def calls(client, values=VALUES):
    """A valid request for each input of each callback."""
    for callback in client.get("/_dash-dependencies").json:
        if callback["clientside_function"]:
            continue
        output = callback["output"]
        tabs = {"report": "methods", "linear-model": "intrinsic", "decision-tree": "intrinsic"}
        tab = tabs.get(output.partition(".")[0], "internals")
        outputs = [entry(*name.rsplit(".", 1), tab, values) for name in output.strip(".").split("...")]
        body = {
            role: [entry(**one, tab=tab, values=values) for one in callback[role]]
            for role in ("inputs", "state")
        }
        for changed in body["inputs"]:
            one = changed[0] if isinstance(changed, list) else changed
            yield body | {
                "output": output,
                "outputs": outputs if output.startswith("..") else outputs[0],
                "changedPropIds": [f"{stringify_id(one['id'])}.{one['property']}"],
            }
