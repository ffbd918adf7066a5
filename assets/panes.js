// Paints a scene into the panes. It works on the Cytoscape instances themselves: a trip through React for
// every element would cost more than the explanation does.
(function (glassgraph) {
  const SHAPE_SIGNS = ["●", "■", "◆", "▲", "⬢", "⬟"];
  const MARGIN = 26;
  const MOST_STRETCH = 1.35;

  let scene = null;
  let look = {};
  let shown = [];
  let linking = false;

  const part = (pane, name) => pane.root.querySelector(`.pane-${name}`);
  const allPanes = () =>
    [...document.querySelectorAll(".pane")].map((root) => ({ root, cy: root.querySelector(".pane-graph")?._cyreg?.cy }));
  // Molecules are aligned with each other, and so move together. Another node's field has its own layout.
  const companions = (pane) => shown.filter((other) => other.frame === pane.frame);

  function adopt({ root, cy }) {
    if (cy.scratch("adopted")) return;
    cy.scratch("adopted", true);
    const pane = () => shown.find((one) => one.cy === cy);
    // The Dash wrapper reports each of these to React, which then compares every element.
    cy.removeListener("add remove tap mouseover mouseout viewport resize cxttap");
    cy.on("viewport", () => linking || !pane() || turn(pane(), { zoom: cy.zoom(), pan: cy.pan() }));
    // Cytoscape remembers where its box is, and misses clicks once something above has moved it.
    cy.container().addEventListener("pointerenter", () => cy.renderer().invalidateContainerClientCoordsCache());
    new ResizeObserver(() => cy.container().clientWidth && measure({ cy }) && scene && draw(true)).observe(cy.container());
    const layer = glassgraph.shape("svg", { "aria-hidden": true });
    layer.append(glassgraph.shape("g", {}));
    part({ root }, "under").append(layer);
    glassgraph.listen(cy, root, pane);
  }

  // Tells Cytoscape of a new size, and says whether there was one.
  function measure({ cy }) {
    const size = `${cy.container().clientWidth} ${cy.container().clientHeight}`;
    if (size === cy.scratch("size")) return false;
    cy.scratch("size", size);
    cy.resize();
    return true;
  }

  function turn(pane, { zoom, pan }) {
    linking = true;
    for (const other of companions(pane)) {
      other.cy.viewport({ zoom, pan: { ...pan } });
      const transform = `translate(${pan.x} ${pan.y}) scale(${other.stretch.map((factor) => factor * zoom)})`;
      part(other, "under").querySelector("g").setAttribute("transform", transform);
    }
    linking = false;
    glassgraph.hover(null);
  }

  function spans(nodes) {
    return ["x", "y"].map((axis) => {
      const [low, high] = [Math.min, Math.max].map((end) => end(...nodes.map((node) => node[axis])));
      return { middle: (low + high) / 2, size: high - low };
    });
  }

  // A network's distances mean little, so it may lean towards the pane's shape. A molecule's angles may not.
  function stretchOf(drawing, cy) {
    const [x, y] = spans(drawing.nodes);
    if (drawing.molecule || !x.size || !y.size) return [1, 1];
    const wider = (cy.width() - MARGIN) / cy.height() / (x.size / y.size);
    return [wider, 1 / wider].map((factor) => Math.min(Math.max(factor, 1), MOST_STRETCH));
  }

  function wholeView(pane) {
    const { cy, drawing } = pane;
    const [x, y] = spans(companions(pane).flatMap((other) => other.drawing.nodes));
    const room = (pixels, size) => Math.max(pixels - 2 * MARGIN, MARGIN) / (size + (drawing.molecule ? 36 : 16));
    const zoom = Math.min(drawing.molecule ? 1.6 : 1.3, room(cy.width() - MARGIN, x.size), room(cy.height(), y.size));
    return { zoom, pan: { x: cy.width() / 2 - x.middle * zoom, y: cy.height() / 2 - y.middle * zoom } };
  }

  const fit = () => shown.forEach((pane) => turn(pane, wholeView(pane)));

  function describe(pane) {
    const { root, content } = pane;
    const { heat } = content;
    const edges = glassgraph.showsEdges(content, look) && glassgraph.edgeScores(heat, look.layer);
    Object.assign(root.dataset, { method: content.method, state: content.state, entry: content.entry, stage: content.stage, editable: content.editable });
    for (const name of ["title", "changed", "caption", "message", "meaning"]) part(pane, name).textContent = content[name] ?? "";
    part(pane, "caption").title = content.caption;
    part(pane, "stage").ariaLabel = `${content.title}: heat map. Arrow keys go through the nodes, Enter explains one, M opens its menu.`;
    root.querySelector('[data-action="pin"]').textContent = content.pinned ? "Unpin" : "Pin";
    part(pane, "bar").style.width = `${100 * content.fraction}%`;
    const nouns = scene.drawings[content.drawing].molecule ? ["atoms", "bonds"] : ["nodes", "edges"];
    const facts = [...(heat?.facts ?? []), ...(edges?.which ? [heat.gated ? edges.which : `${nouns[1]}: ${edges.which}`] : [])];
    const verdicts = (heat?.verdicts ?? []).map(([tone, text]) => glassgraph.element(`fact ${tone}`, text));
    part(pane, "facts").replaceChildren(...verdicts, ...facts.map((fact) => glassgraph.element("fact", fact)));
    const rows = [[nouns[0], heat?.nodes], [nouns[1], edges]];
    const colours = glassgraph.palette(scene, heat);
    const kept = scene.kept_key.map(([words, step]) => [words, step ? colours[step] : "var(--faint)"]);
    const legend = heat?.gated ? [glassgraph.element("swatches", ...glassgraph.swatches(kept))] : glassgraph.legend(colours, rows);
    part(pane, "legend").replaceChildren(...legend);
  }

  function caption() {
    const { nodes, types, hidden_nodes, hidden_edges } = scene.drawings[0];
    const keys = types.map((type, at) => `${SHAPE_SIGNS[at % SHAPE_SIGNS.length]} ${type}`);
    if (nodes.some((node) => node.focus)) keys.push("◉ explained");
    if (hidden_nodes) keys.push(`${nodes.length} nodes drawn, ${hidden_nodes.toLocaleString("en")} hidden`);
    else if (hidden_edges) keys.push(`${hidden_edges.toLocaleString("en")} weaker edges hidden`);
    const resize = (label, count) => glassgraph.button(label, () => glassgraph.change({ nodes: count }));
    document.getElementById("drawing-key").replaceChildren(
      ...keys.map((key) => glassgraph.element("", key)),
      ...(scene.more ? [resize("Show more", scene.more)] : []),
      ...(scene.view.nodes ? [resize("Show fewer", null)] : []),
    );
  }

  function decorate(pane, colours) {
    const { contours, walks } = pane.content;
    const filled = ({ path, step }) => glassgraph.shape("path", { d: path, fill: colours[step], class: "contour" });
    const line = ({ path, step, width }) => glassgraph.shape("path", { d: path, stroke: colours[step], "stroke-width": width, class: "walk" });
    part(pane, "under").querySelector("g").replaceChildren(...(look.top ? [] : contours.map(filled)), ...walks.slice(0, look.top ?? undefined).map(line));
  }

  function draw(refit) {
    for (const pane of shown) {
      const drawing = scene.drawings[pane.content.drawing];
      const [across, down] = (pane.stretch = stretchOf(drawing, pane.cy));
      pane.drawing = { ...drawing, nodes: drawing.nodes.map((node) => ({ ...node, x: node.x * across, y: node.y * down })) };
      pane.frame = drawing.molecule ? "molecule" : pane.content.drawing;
    }
    for (const pane of shown) {
      const { cy, content, drawing } = pane;
      const { zoom, pan } = wholeView(pane);
      const colours = glassgraph.palette(scene, content.heat);
      const sides = { left: -pan.x / zoom, right: (cy.width() - pan.x) / zoom };
      const elements = glassgraph.elements({ content, drawing, colours, look, zoom, sides });
      decorate(pane, colours);
      // While one pane waits for a slow method, the finished ones are left alone.
      const signature = JSON.stringify(elements);
      if (signature === cy.scratch("content")) continue;
      cy.scratch("content", signature);
      cy.batch(() => {
        cy.elements().remove();
        cy.add(elements);
      });
    }
    if (refit) fit();
    else glassgraph.hover(null);
  }

  const places = () => JSON.stringify(scene?.panes.map((pane) => scene.drawings[pane.drawing].nodes.map(({ id, x, y }) => [id, x, y])));

  // `next` is the scene, and `wanted` the part of the view that needs no server: the layer, top, bonds and group.
  function paint(next, wanted) {
    const before = places();
    [scene, look] = [next, wanted];
    shown = allPanes().slice(0, scene.panes.length).map((pane, at) => ({ ...pane, content: scene.panes[at] }));
    const paired = scene.panes.some((pane) => pane.stage);
    Object.assign(document.getElementById("panes").dataset, { count: shown.length, paired });
    shown.forEach(describe);
    caption();
    shown.forEach(adopt);
    draw(shown.map(measure).includes(true) || before !== places());
  }

  Object.assign(glassgraph, { paint, fit, part, panes: () => shown, mounted: () => allPanes().every((pane) => pane.cy) });
})((window.glassgraph ??= {}));
