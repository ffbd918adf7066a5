"""Drives the dashboard as a user does, and reads back what is painted."""

import re
import shutil
from collections import defaultdict

import pytest
from playwright.sync_api import expect

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)

NEUTRAL = [243, 243, 241]
CY = "document.getElementById(`graph-${pane}`)._cyreg.cy"


def launch_chromium(playwright):
    """The one on PATH, else Playwright's own."""
    return playwright.chromium.launch(
        executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
    )


class Dashboard:
    def __init__(self, page):
        self.page, self.errors = page, []
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))

    def open(self, url, finished=True):
        self.page.goto(url)
        expect(self.page.locator("#prediction .verdict")).to_be_visible()
        if finished:
            self.settle()

    def settle(self, address=None):
        """Waits until every pane is painted, at an address that contains `address`."""
        if address:
            expect(self.page).to_have_url(
                re.compile(re.escape(address)) if isinstance(address, str) else address
            )
        expect(self.page.locator("body:not(.waiting) #panes[data-count]")).to_be_visible()
        expect(self.page.locator('.pane:visible:not([data-state="done"])')).to_have_count(0)

    def pane(self, number):
        return self.page.locator(".pane").nth(number)

    def cy(self, pane, expression):
        return self.page.evaluate(f"pane => {{ const cy = {CY}; return {expression}; }}", pane)

    def spot(self, node, pane=0):
        box = self.pane(pane).locator(".pane-graph").bounding_box()
        position = self.cy(pane, f"cy.$id('{node}').renderedPosition()")
        return box["x"] + position["x"], box["y"] + position["y"]

    def click_node(self, node, pane=0):
        self.page.mouse.click(*self.spot(node, pane))

    def loop(self, x, y, reach):
        """Drags along a square around a point."""
        self.page.mouse.move(x - reach, y - reach)
        self.page.mouse.down()
        for across, down in [(1, -1), (1, 1), (-1, 1)]:
            self.page.mouse.move(x + across * reach, y + down * reach)
        self.page.mouse.up()

    def download(self, choice):
        with self.page.expect_download() as started:
            self.page.get_by_role("button", name=choice).click()
        return started.value.path().read_bytes()

    def type(self, text):
        self.page.locator("#search").fill(text)
        self.page.keyboard.press("Enter")

    def choose(self, control, option):
        (self.page.locator(control) if isinstance(control, str) else control).click()
        self.page.get_by_role("option").filter(has=self.page.get_by_text(option, exact=True)).click()

    def node_scores(self, pane):
        return dict(self.cy(pane, "cy.nodes().map(node => [Number(node.id()), node.data('score')])"))

    def edge_scores(self, pane):
        rows = self.cy(
            pane, "cy.edges('[edge]').map(e => [+e.data('source'), +e.data('target'), e.data('score')])"
        )
        return {(source, target): score for source, target, score in rows}

    def pixels(self, pane):
        """The canvas's own colour just inside each node's rim, where no label is likely to lie."""
        if self.cy(pane, "cy.nodes('.molecule').length"):
            return self.contour_colours(pane)
        return dict(
            self.page.evaluate(
                f"""async pane => {{
                    await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
                    const cy = {CY};
                    const canvas = cy.container().querySelector("canvas[data-id$=node]").getContext("2d");
                    return cy.nodes().map(node => {{
                        const {{x, y}} = node.renderedPosition(), reach = 0.3 * node.renderedWidth();
                        const ring = [...Array(12).keys()].map(step => [...canvas.getImageData(
                            x + reach * Math.cos(step / 1.9), y + reach * Math.sin(step / 1.9), 1, 1).data]);
                        return [Number(node.id()), ring.map(pixel => pixel.slice(0, 3))];
                    }});
                }}""",
                pane,
            )
        )

    def contour_colours(self, pane):
        """The colour of the uppermost contour at each atom. Outside all of them, a score is about zero."""
        fills = self.cy(
            pane,
            """cy.nodes().map(atom => {
                const contours = [...cy.container().parentNode.querySelectorAll(".contour")];
                const upper = contours.findLast(path => path.isPointInFill(atom.position()));
                return [Number(atom.id()), getComputedStyle(upper ?? document.body).getPropertyValue("fill")];
            })""",
        )
        colours = {atom: [int(part) for part in re.findall(r"\d+", fill)] for atom, fill in fills}
        return {atom: [colour if any(colour) else NEUTRAL] for atom, colour in colours.items()}

    def legend_colours(self, pane):
        steps = (
            self.pane(pane)
            .locator(".legend-step")
            .evaluate_all("all => all.map(step => step.style.background)")
        )
        return [[int(part) for part in re.findall(r"\d+", step)] for step in steps]

    def traces(self, chart):
        return self.page.evaluate("id => document.querySelector(`#${id} .js-plotly-plot`).data", chart)

    def assert_painted(self, pane, explanation, directed=False):
        """Checks each node's and edge's number, and each node's colour on the canvas."""
        nodes = dict(zip(explanation.nodes.tolist(), explanation.node_scores.tolist(), strict=True))
        drawn = self.node_scores(pane)
        if "hidden nodes" in self.pane(pane).inner_text():
            assert set(sorted(nodes, key=lambda node: -abs(nodes[node]))[:10]) <= set(drawn)
            nodes = {node: score for node, score in nodes.items() if node in drawn}
        assert scored(drawn) == pytest.approx(nodes, rel=1e-4, abs=1e-6)
        if explanation.edge_scores is not None:
            edges, expected = self.edge_scores(pane), by_ends(explanation, explanation.edge_scores, directed)
            expected = {ends: score for ends, score in expected.items() if set(ends) <= set(drawn)}
            assert scored(edges) == pytest.approx(expected, rel=1e-4, abs=1e-6)
        legend, pixels, limit = self.legend_colours(pane), self.pixels(pane), max(map(abs, nodes.values()))
        signed = legend[0][2] > legend[0][0]
        for node, score in nodes.items():
            strength = (abs(score) / limit) ** 0.5
            step = 4 + 4 * strength * (1 if score > 0 else -1) if signed else 8 * strength
            colours = [legend[round(step + slack)] for slack in (-0.01, 0.01)]
            assert any(
                max(abs(a - b) for a, b in zip(pixel, colour, strict=True)) <= 2
                for pixel in pixels[node]
                for colour in colours
            ), f"node {node} scores {score} and is not painted {colours[0]}"


def scored(values):
    """Another pane's field may bring items into the drawing that this one does not score."""
    return {item: value for item, value in values.items() if value is not None}


def by_ends(explanation, scores, directed=False):
    totals = defaultdict(float)
    for ends, score in zip(explanation.edge_index.T.tolist(), scores.tolist(), strict=True):
        totals[tuple(ends if directed else sorted(ends))] += score
    return dict(totals)
