"""How long a click on Cora takes to paint, and how much memory the server needs.

The baseline is a bare Dash page with as many Cytoscape panes of the same size and style, whose callback
computes nothing: it returns the very elements that the dashboard painted for that click. The two pages take
turns, so that both meet the same load. A time runs from the mouse button's release until every canvas is
redrawn. Clicks go to new nodes, and every other time back to one that was explained before.
"""

import logging
import random
import threading
from statistics import median

import dash_cytoscape
import waitress
from dash import Dash, Input, Output, html
from serving import chromium, server
from timing import Race, megabytes, race_table

from glassgraph.components.pane_styles import STYLESHEET

METHODS = "lrp,grad_cam,gradient_x_input,sensitivity"
WARM_UP_CLICKS, CLICKS = 3, 24
PAUSE_MS = 900
"""Between clicks, for the charts to arrive as they would while a user looks."""
MOST_RATIOS = {"uncached": 2.0, "cached": 1.3}

PANES = (
    "[...document.querySelectorAll('[id^=graph-]')].filter(box => box.clientWidth).map(box => box._cyreg.cy)"
)
START_TIMER = f"""node => {{
    let released;
    addEventListener("mouseup", event => released = event.timeStamp, {{capture: true, once: true}});
    const redrawn = cy => new Promise(done => {{
        const explained = () => cy.$id(node).data("node")?.focus;
        const check = () => explained() ? done(performance.now()) : cy.one("render", check);
        cy.one("render", check);
    }});
    window.timer = Promise.all({PANES}.map(redrawn)).then(times => Math.max(...times) - released);
}}"""
SPOT = f"""node => {{
    const [cy] = {PANES};
    const box = cy.container().getBoundingClientRect(), {{x, y}} = cy.$id(node).renderedPosition();
    return [box.x + x, box.y + y];
}}"""
SNAPSHOT = f"""() => {PANES}.map(cy => ({{
    elements: cy.elements().jsons().map(({{data, position, classes}}) => ({{data, position, classes}})),
    zoom: cy.zoom(), pan: cy.pan(), size: {{width: cy.width(), height: cy.height()}},
}}))"""


def serve_baseline(snapshots):
    """A page that, on any click, shows the last of `snapshots`."""
    app = Dash(__name__, update_title="", compress=True, include_assets_files=False)
    panes = [
        dash_cytoscape.Cytoscape(
            id=f"graph-{number}",
            elements=pane["elements"],
            stylesheet=STYLESHEET,
            layout={"name": "preset", "fit": False},
            zoom=pane["zoom"],
            pan=pane["pan"],
            style=pane["size"],
            autoRefreshLayout=False,
            autoungrabify=True,
            autounselectify=True,
        )
        for number, pane in enumerate(snapshots[-1])
    ]
    app.layout = html.Div(panes, style={"display": "flex", "flexWrap": "wrap"})
    properties = ("elements", "zoom", "pan")
    outputs = [Output(f"graph-{number}", name) for number in range(len(panes)) for name in properties]

    @app.callback(outputs, Input("graph-0", "tapNodeData"), prevent_initial_call=True)
    def redraw(_tapped):
        return [pane[name] for pane in snapshots[-1] for name in properties]

    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    bare = waitress.create_server(app.server, host="127.0.0.1", port=0)
    threading.Thread(target=bare.run, daemon=True).start()
    return f"http://127.0.0.1:{bare.effective_port}/"


def click(page, node):
    page.mouse.move(*page.evaluate(SPOT, node))
    page.wait_for_timeout(100)
    page.evaluate(START_TIMER, node)
    page.mouse.down()
    page.wait_for_timeout(60)
    page.mouse.up()
    milliseconds = page.evaluate("window.timer")
    page.wait_for_timeout(PAUSE_MS)
    # Work that is left over would slow the other page's click.
    page.wait_for_function("() => !document.querySelector('[data-dash-is-loading=true]')", timeout=120_000)
    return milliseconds


def time_clicks(browser, url, clicks):
    """A random walk. Each row has the kind of click, both times and the number of elements in a pane."""
    dashboard, baseline = (browser.new_page(viewport={"width": 1440, "height": 1200}) for _ in range(2))
    dashboard.goto(url)
    dashboard.wait_for_selector("#occlusion .scatterlayer .trace", timeout=120_000)
    snapshots = [dashboard.evaluate(SNAPSHOT)]
    baseline.goto(serve_baseline(snapshots))
    baseline.wait_for_selector("#graph-1 canvas")

    chance, seen, rows = random.Random(0), set(), []
    for step in range(WARM_UP_CLICKS + clicks):
        nodes = [element["data"] for element in snapshots[-1][0]["elements"] if "node" in element["data"]]
        seen.update(node["id"] for node in nodes if node["node"]["focus"])
        others = [node["id"] for node in nodes if not node["node"]["focus"]]
        node = chance.choice([id for id in others if (id in seen) == step % 2] or others)
        ours = click(dashboard, node)
        snapshots.append(dashboard.evaluate(SNAPSHOT))
        kind = "cached" if node in seen else "uncached"
        rows.append((kind, ours, click(baseline, node), len(snapshots[-1][0]["elements"])))
    return rows[WARM_UP_CLICKS:]


def report(device):
    with server("cora") as (url, process), chromium() as browser:
        rows = time_clicks(browser, f"{url}?methods={METHODS}", CLICKS)
        peak = megabytes("VmHWM", process)
    races = []
    for kind, most in MOST_RATIOS.items():
        own = [row[1:] for row in rows if row[0] == kind]
        ours, empty, elements = map(median, zip(*own, strict=True))
        title = f"{len(own)} {kind} clicks, {elements:.0f} elements a pane"
        races.append(Race(title, ours / 1e3, empty / 1e3, 1 / most))
    yield from race_table(races)
    yield f"\nThe server's peak: {peak:.0f} MB."
